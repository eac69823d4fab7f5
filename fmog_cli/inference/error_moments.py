"""The mean and the covariance of a density's errors over all levels, in the table's own units.

At one level an error is f(u), for a standard normal u. Write f = sum_k a_k He_k / sqrt(k!), in Hermite
polynomials. By Mehler's formula, two errors whose u have the correlation r then have the covariance
sum_k a_k b_k r^k, from k = 1. With no margin f is a straight line, and the sum has one term.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial, softmax

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Mixture

_DEGREE = 40
_GRID = np.linspace(-8, 8, 801)  # even, since Gaussian quadrature steps over a margin's steep parts
_WEIGHTS = softmax(-(_GRID**2) / 2)
_HERMITE = _WEIGHTS[:, None] * hermevander(_GRID, _DEGREE) / np.sqrt(factorial(np.arange(_DEGREE + 1)))


class _Levels(NamedTuple):
    """One error at each level of its indicator. All are (n_levels,), but `series` (n_levels, n_terms)."""

    block: int
    entries: Indices
    latent_sds: Vector
    means: Vector
    variances: Vector
    series: Matrix  # a_1, a_2, ...


def error_moments(density: Density) -> tuple[Vector, Matrix]:
    """In the order of `density.coordinates`. The covariance is zero where there is no edge."""
    n_vars, graph = len(density.coordinates), density.types.latent_graph(density.graph)
    mean, covariance = np.zeros(n_vars), np.zeros((n_vars, n_vars))
    for names, mixture in density.components.items():
        at = density.positions(names)
        levels = [_levels(density, name, mixture, column) for column, name in enumerate(names)]
        edges = [(names.index(a), names.index(b)) for a, b in graph.edges if a in names]
        mean[at], covariance[np.ix_(at, at)] = _over_levels(mixture, levels, edges)
    scale = density.scaling.scale
    return density.scaling.undo(mean), covariance * np.outer(scale, scale)


def _levels(density: Density, name: str, mixture: Mixture, column: int) -> _Levels:
    pool = mixture.pool
    block, entries = int(pool.layout.block[column]), pool.layout.entries_of(column)
    means, sds = pool.mean[entries], np.sqrt(pool.covariance[entries, entries])
    if name not in density.margins:
        return _Levels(block, entries, sds, means, sds**2, sds[:, None])
    errors = density.margins[name].undo((means[:, None] + sds[:, None] * _GRID).ravel()).reshape(len(sds), -1)
    series = errors @ _HERMITE
    return _Levels(block, entries, sds, series[:, 0], (errors - series[:, :1]) ** 2 @ _WEIGHTS, series[:, 1:])


def _over_levels(
    mixture: Mixture, columns: list[_Levels], edges: list[tuple[int, int]]
) -> tuple[Vector, Matrix]:
    """By the law of total covariance."""
    weights = list(map(np.exp, mixture.indicators.log_weights))

    @cache
    def together(a: int, b: int) -> tuple[Indices, Indices, Vector]:
        """The pairs of levels that two blocks can have, and their probabilities."""
        if a == b:
            return np.arange(len(weights[a])), np.arange(len(weights[a])), weights[a]
        pairs = np.indices((len(weights[a]), len(weights[b]))).reshape(2, -1)
        return pairs[0], pairs[1], np.exp(mixture.indicators.marginal([a, b]).log_prior_of(pairs.T))

    mean = np.array([weights[one.block] @ one.means for one in columns])
    offsets = [one.means - centre for one, centre in zip(columns, mean, strict=True)]
    covariance = np.diag(
        [weights[one.block] @ (one.variances + off**2) for one, off in zip(columns, offsets, strict=True)]
    )
    for i, j in edges:
        first, second = columns[i], columns[j]
        k, m, chances = together(first.block, second.block)
        sds = first.latent_sds[k] * second.latent_sds[m]
        correlations = mixture.pool.covariance[first.entries[k], second.entries[m]] / sds
        n_terms = min(first.series.shape[1], second.series.shape[1])
        powers = np.clip(correlations, -1, 1)[:, None] ** np.arange(1, n_terms + 1)
        within = np.sum(first.series[k, :n_terms] * second.series[m, :n_terms] * powers, axis=1)
        covariance[i, j] = covariance[j, i] = chances @ (within + offsets[i][k] * offsets[j][m])
    return mean, covariance
