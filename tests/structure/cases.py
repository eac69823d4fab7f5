"""Random tables with known dependence, for the tests and for the study of level and power."""

from collections import defaultdict

import numpy as np
from scipy.signal import lfilter

from fmog_cli.structure.columns import tally
from fmog_cli.structure.kernel import in_median_distances
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from fmog_cli.structure.lowrank import gaussian, hsic_tests

# Each draws independent values of a given shape.
NULLS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(),
    "80% zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2),
    "95% zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.05),
}


def dependent_pairs(rng, n_rows):
    """Two weakly dependent columns (n_rows, 2) of each kind."""
    x, noise = rng.normal(size=(2, n_rows))
    uniform = rng.uniform(-np.pi, np.pi, n_rows)
    heavy, heavy_noise = rng.standard_t(2, (2, n_rows))
    scale = np.sqrt(3 / rng.chisquare(3, n_rows))
    sparse = rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2)
    rare = rng.random(n_rows) < 0.1
    pairs = {
        "line": (x, 0.25 * x + noise),
        "parabola": (x, 0.3 * x**2 + noise),
        "sine": (uniform, 0.7 * np.sin(2 * uniform) + noise),
        "ring": (np.cos(uniform) + 0.25 * x, np.sin(uniform) + 0.25 * noise),
        "fan": (x, np.exp(0.35 * x) * noise),
        "shared scale": (scale * x, scale * noise),
        "heavy-tailed line": (heavy, 0.2 * heavy + heavy_noise),
        "log-normal": (np.exp(1.5 * x), np.exp(1.5 * (0.25 * x + noise))),
        "80% zeros": (sparse, 0.5 * sparse + noise),
        "rare cluster": (x + 3 * rare, noise + 1.5 * rare),
    }
    return {name: np.column_stack(pair) for name, pair in pairs.items()}


# Each draws independent cells of a given shape. The names of those that are category codes say so.
TYPES = {
    "continuous": NULLS["normal"],
    "binary": lambda rng, shape: rng.random(shape) < 0.4,
    "rare binary": lambda rng, shape: rng.random(shape) < 0.03,
    "ordinal": lambda rng, shape: rng.choice(5, shape, p=[0.5, 0.3, 0.1, 0.08, 0.02]),
    "count": lambda rng, shape: rng.negative_binomial(1, 0.3, shape),
    "zero-inflated": NULLS["80% zeros"],
    "nominal, 3": lambda rng, shape: rng.integers(3, size=shape),
    "nominal, 30": lambda rng, shape: rng.integers(30, size=shape),
    "nominal, 30 rare": lambda rng, shape: rng.zipf(1.8, shape).clip(max=30),
    "nominal, 95% one": lambda rng, shape: rng.integers(6, size=shape) * (rng.random(shape) < 0.06),
}


def typed_table(rng, n_rows, n_each):
    """Independent columns of every type, their names (type/number), and the names of the nominal ones."""
    values = np.hstack([draw(rng, (n_rows, n_each)) for draw in TYPES.values()]).astype(float)
    names = [f"{kind}/{at}" for kind in TYPES for at in range(n_each)]
    return values, names, [name for name in names if name.startswith("nominal")]


DESIGNS = (
    "alike",
    "unlike",
    "unequal sizes",
    "unequal and unlike",
    "blanks",
    "constant within",
    "serial",
    "rare binary",
    "few subjects",
)


def repeated_measures(rng, design, n_vars):
    """Independent columns of 30 subjects' six visits, but for what `design` changes, and the subjects."""
    sizes = np.full(8, 25) if design == "few subjects" else np.full(30, 6)
    if design.startswith("unequal"):
        sizes = rng.choice([1, 1, 2, 3, 8, 30], 30)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    level, noise = rng.normal(size=(len(sizes), n_vars))[groups], rng.normal(size=(len(groups), n_vars))
    if design in ("serial", "few subjects"):
        for row in np.flatnonzero(groups[1:] == groups[:-1]) + 1:
            noise[row] = 0.9 * noise[row - 1] + np.sqrt(1 - 0.9**2) * noise[row]
    if design == "constant within":
        noise[:, ::2] = 0
    values = noise if design.endswith("unlike") else level + 0.5 * noise
    if design == "blanks":
        values[rng.random(values.shape) < 0.3] = np.nan
    return (1.0 * (values > 1.8) if design == "rare binary" else values), groups


def three_way(rng, n_rows):
    """Six columns that are independent in pairs, where the third has the sign of the first two's product."""
    values = rng.normal(size=(n_rows, 6))
    values[:, 2] = np.abs(values[:, 2]) * np.sign(values[:, 0] * values[:, 1])
    return values


def series(rng, shape, memory):
    """Independent AR(1) series along the last axis but one, or random walks if `memory` is 1."""
    steps = rng.normal(size=shape)
    steps[..., 1:, :] *= np.sqrt(1 - memory**2) or 1
    return lfilter([1], [1, -memory], steps, axis=-2)


def selected(rng, n_rows, correlation=0):
    """Two columns of the rows that were drawn by their sum, and those rows' sampling weights."""
    values = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n_rows)
    chances = 0.1 + 0.9 / (1 + np.exp(-2 * values.sum(axis=1)))
    is_drawn = rng.random(n_rows) < chances
    return values[is_drawn], 1 / chances[is_drawn]


def counted(column):
    return tally(column, np.ones(len(column)))


def in_bandwidths(column):
    values, counts, places = counted(column)
    return in_median_distances(values, counts)[places]


def plain_hsic(columns):
    """The evidence of Gaussian kernels of bandwidth 1 on the columns as they are."""
    return hsic_tests(columns, [gaussian(*counted(x)[:2]) for x in columns], np.ones(len(columns[0])))


def p_values(values, test="lowrank", **options):
    names = list(map(str, range(values.shape[1])))
    learnt = learn_graph(values, names, IndependenceSettings(test=test), **options)
    return np.array([pair.p_value for pair in learnt.tests])


def p_values_by_types(rng, test, n_rows, n_each, n_tables=1):
    found = defaultdict(list)
    for _ in range(n_tables):
        values, names, nominal = typed_table(rng, n_rows, n_each)
        for pair in learn_graph(values, names, IndependenceSettings(test=test), nominal=nominal).tests:
            found[pair.a.partition("/")[0], pair.b.partition("/")[0]].append(pair.p_value)
    return {kinds: np.array(each) for kinds, each in found.items()}


def dependent_visits(rng, between, within):
    """Two columns of 30 subjects' six visits, with these correlations of their levels and of their noise."""
    subjects = np.repeat(np.arange(30), 6)
    level, noise = (rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 180) for r in (between, within))
    return level[subjects] + 0.5 * noise, subjects
