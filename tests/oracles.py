"""Slow and obvious versions of the engine, and random models to try them on."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from fmog_cli.model.cells import Cells
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.model.regression import Arrows, Regression

FAMILIES = ["independent", "coupled", "shared"]


def random_mixture(layout, rng, edges=None):
    """A valid mixture whose covariances are zero off `edges` (pairs of positions; by default all pairs)."""
    covariance = np.diag(rng.uniform(0.2, 1.0, layout.n_entries))
    for edge in combinations(range(layout.n_vars), 2) if edges is None else edges:
        loadings = rng.normal(0, 0.5, layout.n_entries) * np.isin(layout.column, edge)
        covariance += np.outer(loadings, loadings)
    weights = tuple(np.log(rng.dirichlet(np.full(k, 5.0))) for k in layout.levels)
    return Mixture(
        Pool(layout, rng.normal(size=layout.n_entries), covariance), Indicators.independent(weights)
    )


def random_coupling(blocks, levels, n_classes, rng):
    log_weights = tuple(np.log(rng.dirichlet(np.ones(k), n_classes)) for k in levels)
    return Coupling(blocks, np.log(rng.dirichlet(np.full(n_classes, 5.0))), log_weights)


def random_margin(rng):
    knots = np.cumsum(rng.uniform(0.3, 1.5, 5)) - 2.7
    return Margin(knots, rng.uniform(0.5, 2, 5), -2.0, tuple(rng.uniform(2, 4, 2)))


def random_density(rng, family="independent", margins="", parents=None):
    """The chain a <-> b <-> c beside d, in mixed units. With `parents`, x is a covariate as well."""
    layout = Layout((2, 1), (3, 2)) if family == "shared" else Layout.factorial(2, 3, 2)
    chain = random_mixture(layout, rng, [(0, 1), (1, 2)] if family == "shared" else [(0, 1), (0, 2)])
    names = ("a", "b", "c") if family == "shared" else ("b", "c", "a")
    if family == "coupled":
        couplings = random_coupling((2, 0), (2, 2), 2, rng), random_coupling((1,), (3,), 1, rng)
        chain = replace(chain, indicators=Indicators(couplings))
    regression = None
    if parents is not None:
        arrows = Arrows(tuple("abcd"), ("x",), parents)
        regression = Regression(arrows, arrows.mask() * rng.uniform(0.5, 1, (5, 4)))
    return Density(
        Graph.of("abcd", [("a", "b"), ("b", "c")]),
        Scaling(rng.normal(0, 5, 4), rng.uniform(0.5, 3, 4)),
        np.full(4, 1e-3),
        {names: chain, ("d",): random_mixture(Layout.factorial(2), rng)},
        {name: random_margin(rng) for name in margins},
        regression,
    )


def gaussians(pool):
    """Every configuration's levels, mean and covariance, from the definition of the order of entries."""
    layout = pool.layout
    starts = np.cumsum([0] + [size * k for size, k in zip(layout.sizes, layout.levels, strict=True)])
    for levels in product(*map(range, layout.levels)):
        picked = [
            starts[block] + level * size + column
            for block, (size, level) in enumerate(zip(layout.sizes, levels, strict=True))
            for column in range(size)
        ]
        yield levels, pool.mean[picked], pool.covariance[np.ix_(picked, picked)]


def log_prior(indicators, levels):
    return sum(
        logsumexp(
            coupling.log_shares
            + sum(
                own[:, levels[block]]
                for block, own in zip(coupling.blocks, coupling.log_weights, strict=True)
            )
        )
        for coupling in indicators.couplings
    )


def log_normal(mean, covariance, rows):
    """The log density of each row's known cells."""
    found = np.zeros(len(rows))
    patterns, pattern = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    pattern = pattern.ravel()
    for index, known in enumerate(patterns):
        if known.any():
            marginal = multivariate_normal(mean[known], covariance[np.ix_(known, known)])
            found[pattern == index] = marginal.logpdf(rows[pattern == index][:, known])
    return found


def log_joint(mixture, rows):
    """log Pi(c) + log N(row; mu^c, Sigma^c), (n_configs, n_rows)."""
    return np.array(
        [
            log_prior(mixture.indicators, levels) + log_normal(mean, covariance, rows)
            for levels, mean, covariance in gaussians(mixture.pool)
        ]
    )


def log_density(mixture, rows):
    return logsumexp(log_joint(mixture, rows), axis=0)


def score(density, values):
    """The log density of rows in the table's own units."""
    cells, log_jacobian = density.to_latent(density.errors(values))
    rows = cells.lower
    parts = density.components.items()
    return log_jacobian + sum(
        log_density(own, rows[:, density.graph.positions(names)]) for names, own in parts
    )


def conditionals(mixture, row):
    """Each configuration's posterior weight, and its mean and covariance of the row's blanks."""
    blank, known = np.isnan(row), ~np.isnan(row)
    means, covariances = [], []
    for _, mean, covariance in gaussians(mixture.pool):
        gain = covariance[np.ix_(blank, known)] @ np.linalg.inv(covariance[np.ix_(known, known)])
        means.append(mean[blank] + gain @ (row - mean)[known])
        covariances.append(covariance[np.ix_(blank, blank)] - gain @ covariance[np.ix_(known, blank)])
    return softmax(log_joint(mixture, row[None])[:, 0]), np.array(means), np.array(covariances)


def with_blanks(rows, share, rng):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def with_intervals(rows, share, rng):
    """Cells, of which a share are intervals around their values, and some of those half-lines."""
    reach = rng.choice([0.2, 1, np.inf], (2, *rows.shape))
    reach[0, np.isinf(reach).all(axis=0)] = 0.5
    below, above = np.where(rng.random(rows.shape) < share, reach, 0)
    return Cells(rows - below, rows + above, rng.random(rows.shape[1]) < 0.5)


def finite_differences(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in steps])
