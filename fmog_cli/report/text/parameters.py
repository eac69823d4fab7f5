"""A density's parameters as tables, in the table's own units."""

from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.report.text.column_types import bounds, columns_of, has_regressors, thresholds, type_sheets
from fmog_cli.report.text.sheet import Sheet
from fmog_cli.report.text.wording import counted, figure


def parameter_sheets(density: Density, most_levels: int) -> list[Sheet]:
    """Those that have rows. A column with over `most_levels` levels shows only their range."""
    sheets = [*type_sheets(density), _coefficients(density), thresholds(density)]
    sheets += [_levels(density, most_levels), _classes(density), _edges(density)]
    return [sheet for sheet in sheets if sheet.rows]


def _coefficients(density: Density) -> Sheet:
    regression, width = density.regression, 4 if density.types.by_name else 3
    rows = [
        (density.coordinates[at], term, figure(coefficient), _scale(density.types[name]))[:width]
        for name in density.columns
        for at in density.coordinates_of(name)
        for term, coefficient in (regression.of_column(at) if regression else {}).items()
    ]
    note = "A column is the sum of its regressors times these, and of an error, which the rest describes."
    if density.types.by_name:
        note += (
            " That sum is then rounded, held within bounds or cut at thresholds, as its type has it. A "
            "category's term is its difference from the first category."
        )
    header = ("column", "regressor", "coefficient", "scale")
    return Sheet("Coefficients", note, header[:width], "<<><"[:width], rows)


def _scale(kind: ColumnType) -> str:
    if not isinstance(kind, Continuous):
        return "latent (probit)"
    return "own units, before bounds" if len(bounds(kind)) else "own units"


def _levels(density: Density, most: int) -> Sheet:
    shown = [
        name
        for name in density.columns
        if has_regressors(density, name) or not density.types[name].categories
    ]
    rows = [row for name in density.types.coordinates(shown) for row in _levels_of(density, name, most)]
    note = (
        "Each column is a mixture of its levels, in the table's own units. The spread is half the width of a "
        "level's central 68%: without a margin, its standard deviation."
    )
    if density.types.by_name:
        note += " All are before any rounding, bounds or thresholds."
    title = "Levels of the errors" if density.regression else "Levels"
    return Sheet(title, note, ("column", "level", "weight", "median", "spread"), "<>>>>", rows)


def _levels_of(density: Density, name: str, most: int) -> Iterator[tuple[str, ...]]:
    at = density.coordinates.index(name)
    weights, means, variances = _gaussians(density, name)
    z = means.ravel() + np.outer([-1, 0, 1], np.sqrt(variances))
    x = density.margins[name].undo(z) if name in density.margins else z
    low, median, high = density.scaling.centre[at] + density.scaling.scale[at] * x
    spread = (high - low) / 2
    in_spreads = np.abs(median[spread > 0]) / spread[spread > 0]  # a margin can squeeze a level to a point
    digits = int(np.clip(3 + np.log10(in_spreads.max(initial=0) + 1), 4, 15))
    numbers = (weights, "{:.3f}".format), (median, partial(figure, digits=digits)), (spread, figure)
    if len(weights) > most:
        yield name, f"all {len(weights)}", *(f"{show(x.min())} to {show(x.max())}" for x, show in numbers)
        return
    for level in range(len(weights)):
        yield "" if level else name, str(level + 1), *(show(x[level]) for x, show in numbers)


def _classes(density: Density) -> Sheet:
    """The indicators that are not each a column's own and independent of all others."""
    rows = []
    for names, mixture in density.components.items():
        layout = mixture.pool.layout
        for coupling in mixture.indicators.couplings:
            members = columns_of(density, compress(names, np.isin(layout.block, coupling.blocks)))
            n_levels = layout.levels[coupling.blocks[0]]
            if len(coupling.log_shares) > 1:
                shares = ", ".join(f"{share:.2f}" for share in np.exp(coupling.log_shares))
                rows.append((f"a hidden class, with weights {shares}", ", ".join(members)))
            elif len(members) > 1 and n_levels > 1:
                rows.append((f"one indicator of {counted(n_levels, 'level')}", ", ".join(members)))
    note = "These columns take their levels together. Any other column takes its level independently."
    return Sheet("Shared levels", note, ("tied by", "columns"), "<<", rows)


def _edges(density: Density) -> Sheet:
    owners = dict(zip(density.coordinates, density.types.owners(density.columns), strict=True))
    edges = density.types.latent_graph(density.graph).edges
    correlations = {(a, b): _correlations(density, a, b) for a, b in edges if owners[a] != owners[b]}
    strongest = sorted(correlations, key=lambda pair: -abs(correlations[pair][0]))
    rows = [(*pair, *(f"{number:+z.2f}" for number in correlations[pair])) for pair in strongest]
    note = (
        "The correlation of an edge's columns once their levels are known, after any margins. Its mean is "
        "weighted by the levels' probabilities. Levels that go together add dependence of their own."
    )
    if any(density.types[name].categories for name in density.columns):
        note += (
            " Categories stand as latent coordinates, which rise towards the later category, or for a=b "
            "towards b from the rarer ones."
        )
    return Sheet("Correlations within levels", note, ("a", "b", "mean", "least", "most"), "<<>>>", rows)


def _correlations(density: Density, a: str, b: str) -> tuple[float, float, float]:
    """The mean, least and most over the levels of two coordinates."""
    weights, _, covariances = _gaussians(density, a, b)
    correlations = covariances[:, 0, 1] / np.sqrt(covariances[:, 0, 0] * covariances[:, 1, 1])
    return float(weights @ correlations), float(correlations.min()), float(correlations.max())


def _gaussians(density: Density, *coordinates: str) -> tuple[Vector, Matrix, Stack]:
    """The weights, means and covariances of the mixture of a few coordinates of one component."""
    names = next(names for names in density.components if coordinates[0] in names)
    mixture = density.components[names].marginal(sorted(map(names.index, coordinates)))
    return np.exp(mixture.indicators.log_prior()), *mixture.pool.gaussians(mixture.pool.layout.all_levels())
