"""The complete-data Fisher information and the barrier's curvature, which precondition a fit.

With W = inv(Sigma^c), V = inv(Sigma^c - D), N_c rows in configuration c, and changes m in its mean and
E in its covariance, configuration c contributes

    N_c (m' W m + tr(W E W E) / 2)  +  nu tr(V E V V E) / n_configs

The last term is what tells the optimiser about configurations that have no rows but sit at the boundary.
"""

from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Unsigned, Vector
from fmog_cli.compiled import inlined, kernel
from fmog_cli.fitting.coordinates import Coordinates
from fmog_cli.model.pool import Pool

_MOST_CONFIGS = 512
_LEAST_SHARE = 1e-3


class _Terms(NamedTuple):
    """The configurations in the sum."""

    picked: Indices  # (n_terms, n_vars)
    mass: Vector  # (n_terms,) N_c
    barrier: Vector  # (n_terms,) nu / n_configs


def information(
    coordinates: Coordinates, pool: Pool, floor: Vector, mass: Vector, strain: Vector, nu: float
) -> Matrix:
    """(size, size), zero for the logits. `mass` is N_c, and `strain` grows as c nears the boundary."""
    layout = pool.layout
    configs, stands_for = _representatives(mass / mass.sum() + (strain + 1) / (strain + 1).sum())
    picked = layout.picked(layout.config_levels(configs))
    terms = _Terms(picked, mass[configs] * stands_for, stands_for * nu / layout.n_configs)

    lower = np.zeros((coordinates.size, coordinates.size))
    pairs = coordinates.pairs.astype(np.uint32)
    places = coordinates.place[picked[:, pairs[:, 0]], picked[:, pairs[:, 1]]].astype(np.uint32, order="C")
    _accumulate(
        pool.covariance, floor, terms, pairs, places, np.empty((4, layout.n_vars, layout.n_vars)), lower
    )
    halved = np.ones(coordinates.size)
    halved[coordinates.covariances][coordinates.is_variance] = 0.5  # a variance has no mirror image
    matrix = (lower + lower.T - np.diag(np.diag(lower))) * np.outer(halved, halved)

    # Even a parameter that no term touched gets a little of what independent columns would give it.
    precision = (layout.level_totals(mass) + nu) / np.diag(pool.covariance)
    of_pairs = precision[coordinates.first] * precision[coordinates.second] / mass.sum()
    least = np.concatenate([precision, of_pairs / 2, np.zeros_like(precision)])
    np.fill_diagonal(matrix, np.maximum(np.diag(matrix), _LEAST_SHARE * least))
    return matrix


def _representatives(importance: Vector) -> tuple[Indices, Vector]:
    """A systematic sample with all the important configurations, and how many each one stands for."""
    if len(importance) <= _MOST_CONFIGS:
        return np.arange(len(importance)), np.ones(len(importance))
    chance = np.zeros_like(importance)
    for _ in range(8):  # hand what the certain ones cannot use to the rest
        certain = chance == 1
        chance = np.minimum(importance * (_MOST_CONFIGS - certain.sum()) / importance[~certain].sum(), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))
    return chosen, 1 / chance[chosen]


@kernel
def _accumulate(
    covariance: Matrix,
    floor: Vector,
    terms: _Terms,
    pairs: Unsigned,
    places: Unsigned,
    work: Stack,
    lower: Matrix,
) -> None:
    """Add every term to one side of the diagonal. `places` (n_terms, n_pairs) locates the parameters."""
    w, v, vv, product = work[0], work[1], work[2], work[3]
    for term in range(len(terms.mass)):
        picked, mass, barrier = terms.picked[term], terms.mass[term], terms.barrier[term]
        _load_inverses(covariance, floor, picked, w, v, vv)
        for i in range(len(picked)):
            for j in range(i + 1):
                lower[picked[i], picked[j]] += mass * w[i, j]
        for a in range(len(pairs)):
            i, j = pairs[a, 0], pairs[a, 1]
            for m in range(i + 1):  # the terms' traces, for an E that is 1 at (i, j) and another at (m, n)
                of_w, of_v, of_vv = mass * w[i, m], barrier * v[i, m], barrier * vv[i, m]
                for n in range(i + 1):
                    product[m, n] = of_w * w[j, n] + of_v * vv[j, n] + of_vv * v[j, n]
            row = lower[places[term, a]]
            for b in range(a + 1):
                row[places[term, b]] += product[pairs[b, 0], pairs[b, 1]] + product[pairs[b, 1], pairs[b, 0]]


@inlined
def _load_inverses(
    covariance: Matrix, floor: Vector, picked: Indices, w: Matrix, v: Matrix, vv: Matrix
) -> None:
    n_vars = len(picked)
    for i in range(n_vars):
        for j in range(n_vars):
            w[i, j] = v[i, j] = covariance[picked[i], picked[j]]
        v[i, i] -= floor[i]
    _invert(w)
    _invert(v)
    for i in range(n_vars):
        for j in range(n_vars):
            total = 0.0
            for k in range(n_vars):
                total += v[i, k] * v[j, k]
            vv[i, j] = total


@inlined
def _invert(matrix: Matrix) -> None:
    """Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting."""
    size = len(matrix)
    for k in range(size):
        reciprocal, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(size):
            matrix[k, j] *= reciprocal
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
