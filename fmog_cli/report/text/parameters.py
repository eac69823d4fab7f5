"""A density's types and parameters as tables, in the table's own units."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress

import numpy as np

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.errors import listing
from fmog_cli.inference.queries import log_density
from fmog_cli.model.columns.categorical import Categorical, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Sourced
from fmog_cli.report.text.formatting import Sheet, counted, figure

LEAST_ATOM = 0.001  # the probability at which a bound is worth showing


def parameter_sheets(density: Density, most_levels: int, most_categories: int) -> list[Sheet]:
    """Those that have rows. A column with more levels shows only their range."""
    sheets = [_types(density), _probabilities(density, most_categories), _coefficients(density)]
    sheets += [_thresholds(density), _levels(density, most_levels), _classes(density), _edges(density)]
    return [sheet for sheet in sheets if sheet.rows]


def has_regressors(density: Density, name: str) -> bool:
    return bool(density.arrows.mask()[:, density.columns.index(name)].any())


def columns_of(density: Density, coordinates: Iterable[str]) -> list[str]:
    """The columns that some latent coordinates belong to, each once."""
    owners = {part: name for name in density.columns for part in density.types[name].coordinates(name)}
    return list(dict.fromkeys(owners.get(part, part) for part in coordinates))


def chances(density: Density, name: str, values: Vector) -> Vector:
    """Of some categories, whole numbers or bounds of a column that has no regressors."""
    return np.exp(log_density(density.marginal([name]), values[:, None]))


def bounds(kind: ColumnType) -> Vector:
    """Those of a number that a draw can be at."""
    if not isinstance(kind, Continuous):
        return np.empty(0)
    ends = np.array([kind.lower, kind.upper], dtype=np.float64)
    return ends[np.isfinite(ends) & np.equal(ends, kind.reach)]


def commonest(kind: ColumnType, most: int) -> tuple[Vector, list[str]]:
    """The codes and names of a column's commonest categories, in their own order."""
    assert isinstance(kind, Categorical)
    codes = np.sort(np.argsort(np.negative(kind.counts), kind="stable")[: min(most, len(kind.seen))])
    return codes.astype(np.float64), [kind.categories[code] for code in codes]


def _types(density: Density) -> Sheet:
    rows = []
    for name in density.inputs if density.types.by_name else ():
        kind, role = density.types[name], " covariate" if name in density.arrows.covariates else ""
        labels = commonest(kind, len(kind.categories))[1] if kind.categories else ()
        named = listing((repr(label) if "," in label else label for label in labels), 6)
        rows.append(
            (name, kind.word + role, kind.wording or "any" if isinstance(kind, Continuous) else named)
        )
    note = "No draw, fill or quantile lies outside these values."
    return Sheet("Types", note, ("column", "type", "values"), "<<<", rows)


def _probabilities(density: Density, most: int) -> Sheet:
    lines = ((name, enumerate(_values(density, name, most))) for name in density.columns)
    rows = [("" if at else name, *row) for name, of_column in lines for at, row in of_column]
    note = f"Of a column's categories (up to {most}, the commonest), and of a number's being at its bound."
    if density.regression:
        note += " A column with regressors has a different probability in each row."
    return Sheet("Probabilities", note, ("column", "value", "model", "training rows"), "<<>>", rows)


def _values(density: Density, name: str, most: int) -> Iterator[tuple[str, str, str]]:
    kind, varies = density.types[name], has_regressors(density, name)
    if isinstance(kind, Categorical):
        codes, labels = commonest(kind, most)
        for code, label, chance in zip(codes, labels, chances(density, name, codes), strict=True):
            share = kind.counts[int(code)] / sum(kind.counts)
            yield label, "varies" if varies else f"{chance:.3f}", f"{share:.3f}"
    elif len(ends := bounds(kind)) and not varies:
        atoms = zip(ends, chances(density, name, ends), strict=True)
        yield from ((f"at {end:.15g}", f"{atom:.3f}", "") for end, atom in atoms if atom >= LEAST_ATOM)


def _coefficients(density: Density) -> Sheet:
    rows = [
        (density.coordinates[at], term, figure(coefficient), _scale(density.types[name]))
        for name in density.columns
        for at in density.coordinates_of(name)
        for term, coefficient in (density.regression.of_column(at) if density.regression else {}).items()
    ]
    note = (
        "Each is the slope of a column's mean, averaged over the rows, before it is rounded, bounded or cut "
        "at thresholds as its type has it. A category's term is its difference from the first category."
    )
    return Sheet("Coefficients", note, ("column", "regressor", "coefficient", "scale"), "<<><", rows)


def _scale(kind: ColumnType) -> str:
    if kind.categories:
        return "latent (probit)"
    return "own units, before bounds" if len(bounds(kind)) else "own units"


def _thresholds(density: Density) -> Sheet:
    """Of the categories that have regressors, whose coefficients are on this scale."""
    rows = []
    for name in density.columns:
        if isinstance(kind := density.types[name], Categorical) and has_regressors(density, name):
            cuts = zip(kind.coordinates(name), kind.thresholds, strict=True)
            places = [(coordinate, cut) for coordinate, rising in cuts for cut in rising[::-1]]
            lines = [
                (coordinate, kind.categories[code], figure(cut))
                for (coordinate, cut), code in zip(places, kind.order, strict=False)
            ]
            rows += lines[::-1] if isinstance(kind, Ordinal) else lines
    note = (
        "A category needs its latent coordinate above this, and below any higher threshold. A nominal column "
        "asks its coordinates in turn. The category that is not listed takes what is left."
    )
    return Sheet("Thresholds", note, ("coordinate", "category", "above"), "<<>", rows)


def _levels(density: Density, most: int) -> Sheet:
    types = density.types
    shown = [name for name in density.columns if has_regressors(density, name) or not types[name].categories]
    rows = [row for name in types.coordinates(shown) for row in _levels_of(density, name, most)]
    note = (
        "Each column is a mixture of its levels, in the table's own units. The spread is half the width of a "
        "level's central 68%: without a margin, its standard deviation. Rounding and bounds come after."
    )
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
            if isinstance(mixture.inference, Sourced):
                sources = columns_of(
                    density, (names[at] for part, _ in mixture.inference.parts for at in part)
                )
                driven = ", ".join(name for name in members if name not in sources)
                given = f"{driven}, given {', '.join(sources)}, which have mixtures of their own"
                rows.append((f"one indicator of {counted(n_levels, 'level')}", given))
            elif len(coupling.log_shares) > 1:
                shares = ", ".join(f"{share:.2f}" for share in np.exp(coupling.log_shares))
                rows.append((f"a hidden class, with weights {shares}", ", ".join(members)))
            elif len(members) > 1 and n_levels > 1:
                rows.append((f"one indicator of {counted(n_levels, 'level')}", ", ".join(members)))
    note = "These columns take their levels together. Any other column takes its level independently."
    return Sheet("Shared levels", note, ("tied by", "columns"), "<<", rows)


def _edges(density: Density) -> Sheet:
    owners = dict(zip(density.coordinates, density.types.owners(density.columns), strict=True))
    pairs = density.types.latent_graph(density.graph).edges
    correlations = {(a, b): _correlations(density, a, b) for a, b in pairs if owners[a] != owners[b]}
    rows: dict[tuple[int, int], tuple[str, ...]] = {}  # the strongest pair of coordinates for each edge
    for a, b in sorted(correlations, key=lambda pair: -abs(correlations[pair][0])):
        rows.setdefault((owners[a], owners[b]), (a, b, *map("{:+z.2f}".format, correlations[a, b])))
    note = (
        "Of an edge's columns once their levels are known, after any margins. Levels that go together add "
        "dependence of their own. Categories count as a scale that rises towards the later one. Of several "
        "unordered ones, a=b is the most correlated scale, which rises towards b from the rarer ones."
    )
    header = ("a", "b", "mean", "least", "most")
    return Sheet("Correlations within levels", note, header, "<<>>>", list(rows.values()))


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
