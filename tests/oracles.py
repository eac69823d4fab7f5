"""Slow and obvious versions of the engine, and random models to try them on."""

from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from fmog_cli.model.density import Mixture
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.pool import Pool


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


def with_blanks(rows, share, rng):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def finite_differences(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in steps])
