"""A density's parameters as tables, in the table's own units."""

from collections.abc import Iterator

import numpy as np

from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Mixture
from fmog_cli.report.text.sheet import Sheet
from fmog_cli.report.text.wording import counted


def parameter_sheets(density: Density, most_levels: int) -> list[Sheet]:
    """Those that have rows. A column with over `most_levels` levels shows only their range."""
    sheets = _coefficients(density), _levels(density, most_levels), _classes(density), _edges(density)
    return [sheet for sheet in sheets if sheet.rows]


def _coefficients(density: Density) -> Sheet:
    rows = [
        (name, regressor, f"{coefficient:z.4g}")
        for at, name in enumerate(density.columns)
        for regressor, coefficient in (density.regression.of_column(at) if density.regression else {}).items()
    ]
    note = "A column is the sum of its regressors times these, and of an error, which the rest describes."
    return Sheet("Coefficients", note, ("column", "regressor", "coefficient"), "<<>", rows)


def _levels(density: Density, most: int) -> Sheet:
    homes = {name: part for part in density.components.items() for name in part[0]}
    rows = [row for name in density.columns for row in _levels_of(density, name, *homes[name], most)]
    note = (
        "Each column is a mixture of its levels, in the table's own units. The spread is half the width of a "
        "level's central 68%: without a margin, its standard deviation."
    )
    title = "Levels of the errors" if density.regression else "Levels"
    return Sheet(title, note, ("column", "level", "weight", "median", "spread"), "<>>>>", rows)


def _levels_of(
    density: Density, name: str, names: tuple[str, ...], mixture: Mixture, most: int
) -> Iterator[tuple[str, ...]]:
    pool, column, at = mixture.pool, names.index(name), density.columns.index(name)
    own = pool.layout.entries_of(column)
    weights = np.exp(mixture.indicators.log_weights[pool.layout.block[column]])
    z = pool.mean[own] + np.outer([-1, 0, 1], np.sqrt(pool.covariance[own, own]))
    x = density.margins[name].undo(z) if name in density.margins else z
    low, median, high = density.scaling.centre[at] + density.scaling.scale[at] * x
    spread = (high - low) / 2
    in_spreads = np.abs(median[spread > 0]) / spread[spread > 0]  # a margin can squeeze a level to a point
    digits = int(np.clip(3 + np.log10(in_spreads.max(initial=0) + 1), 4, 15))
    numbers = (weights, ".3f"), (median, f"z.{digits}g"), (spread, ".4g")
    if len(weights) > most:
        yield name, f"all {len(weights)}", *(f"{x.min():{form}} to {x.max():{form}}" for x, form in numbers)
        return
    for level in range(len(weights)):
        yield "" if level else name, str(level + 1), *(format(x[level], form) for x, form in numbers)


def _classes(density: Density) -> Sheet:
    """The indicators that are not each a column's own and independent of all others."""
    rows = []
    for names, mixture in density.components.items():
        layout = mixture.pool.layout
        for coupling in mixture.indicators.couplings:
            members = [name for name, b in zip(names, layout.block, strict=True) if b in coupling.blocks]
            n_levels = layout.levels[coupling.blocks[0]]
            if len(coupling.log_shares) > 1:
                shares = ", ".join(f"{share:.2f}" for share in np.exp(coupling.log_shares))
                rows.append((f"a hidden class, with weights {shares}", ", ".join(members)))
            elif len(members) > 1 and n_levels > 1:
                rows.append((f"one indicator of {counted(n_levels, 'level')}", ", ".join(members)))
    note = "These columns take their levels together. Any other column takes its level independently."
    return Sheet("Groups", note, ("tied by", "columns"), "<<", rows)


def _edges(density: Density) -> Sheet:
    found = [
        (a, b, *_correlations(mixture, names.index(a), names.index(b)))
        for names, mixture in density.components.items()
        for a, b in density.graph.subgraph(names).edges
    ]
    found.sort(key=lambda edge: -abs(edge[2]))
    rows = [(a, b, *(f"{number:+z.2f}" for number in numbers)) for a, b, *numbers in found]
    note = (
        "The correlation of an edge's columns once their levels are known, after any margins. Its mean is "
        "weighted by the levels' probabilities. Levels that go together add dependence of their own."
    )
    return Sheet("Correlations within levels", note, ("a", "b", "mean", "least", "most"), "<<>>>", rows)


def _correlations(mixture: Mixture, a: int, b: int) -> tuple[float, float, float]:
    """The mean, least and most over the levels of columns `a` and `b`."""
    pool, (a, b) = mixture.pool, sorted((a, b))
    blocks = sorted(set(pool.layout.block[[a, b]].tolist()))
    rows, columns = pool.layout.entries_of(a), pool.layout.entries_of(b)
    rows = rows if len(blocks) == 1 else rows[:, None]
    variances = pool.covariance[rows, rows] * pool.covariance[columns, columns]
    found = (pool.covariance[rows, columns] / np.sqrt(variances)).ravel()
    weights = np.exp(mixture.indicators.marginal(blocks).log_prior())
    return float(weights @ found), float(found.min()), float(found.max())
