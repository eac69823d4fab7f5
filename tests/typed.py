"""Densities, tables and fits with a column of every type."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.regression import Arrows, Regression
from tests import fits, oracles

KINDS = {
    "binary": Nominal(("no", "yes")),
    "ordinal": Ordinal(("1", "2", "5")),
    "nominal": Nominal(("red", "green", "blue")),
    "integer": Integer(0, 4),
    "bounded": Continuous(0, 3),
    "plain": Continuous(),
}
DISCRETE = ("binary", "ordinal", "nominal", "integer")


def density(names, seed=0, covariate=False):
    """A random mixture of four Gaussians over columns of `KINDS`, with margins on the numbers."""
    rng, graph = np.random.default_rng(seed), Graph.complete(names)
    rows = np.column_stack([rng.integers(len(KINDS[name].categories) or 3, size=100) for name in names])
    types = Types({name: KINDS[name] for name in names}).fitted(names, rows.astype(float))
    coordinates = types.coordinates(names)
    n_vars = len(coordinates)
    mixture = oracles.random_mixture(Layout((n_vars - 1, 1), (2, 2)), rng)
    mixture = replace(mixture, pool=replace(mixture.pool, mean=mixture.pool.mean / 2))
    numbers = [name for name in names if not KINDS[name].categories]
    arrows = Arrows(tuple(names), ("x",), {}, types)
    return Density(
        graph,
        Scaling(1.5 * np.isin(coordinates, numbers), np.ones(n_vars)),
        np.full(n_vars, 1e-3),
        {coordinates: mixture},
        {name: replace(oracles.random_margin(rng), bounds=(-9, 9)) for name in numbers},
        Regression(arrows, arrows.term_mask() * rng.uniform(0.3, 0.8, n_vars)) if covariate else None,
        types,
    )


def support(name):
    """Values of a column and their weights, such that a weighted sum of scores' exponentials integrates."""
    if name != "bounded":
        values = np.arange(len(KINDS[name].categories) or 5.0, dtype=float)
        return values, np.ones(len(values))
    return np.r_[0, (np.arange(600) + 0.5) / 200, 3], np.r_[1, np.full(600, 1 / 200), 1]


def grid(names):
    """Every row of the columns' `support`, and its weight."""
    values, weights = zip(*map(support, names), strict=True)
    return np.array(list(product(*values))), np.prod(list(product(*weights)), axis=1)


def cut(latent):
    """A table with a column of each of `KINDS`, from six of about standard normal ones."""
    a, b, c, d, e, f = latent.T
    nominal = np.array([1, 0, 2])[np.digitize(c, [-0.4, 0.6])]
    columns = (
        a > 0.2,
        np.digitize(b, [-0.5, 0.7]),
        nominal,
        np.round(1.5 + d).clip(0, 4),
        (1 + e).clip(0, 3),
        f,
    )
    return pd.DataFrame(dict(zip(KINDS, columns, strict=True)), dtype=float)


def table(n_rows, seed=0):
    """Every column depends on every other, through two clusters."""
    rng = np.random.default_rng(seed)
    common = rng.choice([-0.6, 0.6], (n_rows, 1)) + rng.normal(0, 0.4, (n_rows, 1))
    return cut(common + rng.normal(0, 0.7, (n_rows, len(KINDS))))


def arrows(frame, covariates=(), kinds=KINDS):
    columns = tuple(name for name in frame if name not in covariates)
    assert list(frame) == [*columns, *covariates]
    typed = {name: kinds[name] for name in frame if kinds.get(name, Continuous()) != Continuous()}
    return Arrows(columns, tuple(covariates), {}, Types(typed))


def fit(frame, edges=None, covariates=(), kinds=KINDS, **settings):
    return fits.auto(frame, edges, arrows=arrows(frame, covariates, kinds), **settings)
