"""The complete-data Fisher information and the barriers' curvature, which precondition a fit.

With W = inv(Sigma^c), V = inv(Sigma^c - D), N_c rows in configuration c, and changes m in its mean and
E in its covariance, configuration c contributes

    N_c (m' W m + tr(W E W E) / 2)  +  (log_det tr(V E V E) / 2 + trace tr(V E V U V E)) / n_configs

The last terms are what tell the optimiser about configurations that have no rows but sit at the boundary.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Indices, Matrix, Stack, Unsigned, Vector
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights

_MOST_CONFIGS = 512
_LEAST_SHARE = 1e-3


class _Terms(NamedTuple):
    """The configurations in the sum, and where their parameters are in the matrix."""

    picked: Indices  # (n_terms, n_vars)
    mass: Vector  # (n_terms,) N_c
    share: Vector  # (n_terms,) of all configurations
    mean_places: Unsigned  # (n_terms, n_vars)
    places: Unsigned  # (n_terms, n_pairs)


@dataclass(frozen=True)
class Information:
    """The matrix over the pool's means and covariances, in parts.

    Two levels of one indicator never meet. So when the first block has several columns, and with them most
    of the parameters, there is a part for each of its levels. Otherwise one part is the whole.
    """

    parameters: Parameters
    pool: Pool
    floor: Vector
    mass: Vector  # (n_configs,) N_c
    closeness: Vector  # (n_configs,), which grows as c nears the boundary
    barrier: BarrierWeights
    extra: Vector  # for the means and covariances, added to the diagonal

    @property
    def common(self) -> Indices:
        return np.flatnonzero(self._part < 0)

    def parts(self) -> Iterator[tuple[Indices, Matrix]]:
        """Each part's own parameters, and its matrix over those and then the common ones."""
        parameters, n_parts = self.parameters, self._part.max() + 1
        halved = np.append(np.ones(len(self.pool.mean)), 1 - parameters.is_variance / 2)  # it has no mirror
        least, extra = self._least(), self.extra
        importance = self.mass / self.mass.sum() + (self.closeness + 1) / (self.closeness + 1).sum()
        for part, configs in enumerate(np.split(np.arange(len(self.mass)), n_parts)):
            own = np.flatnonzero(self._part == part)
            local = np.append(own, self.common)
            chosen, stands_for = _representatives(importance[configs])
            lower = self._sum(configs[chosen], stands_for, local)
            matrix = lower + lower.T
            matrix *= halved[local]
            matrix *= halved[local, None]
            share = np.where(self._part[local] < 0, 1 / n_parts, 1)
            np.fill_diagonal(
                matrix, np.maximum(np.diag(matrix) / 2, share * least[local]) + share * extra[local]
            )
            yield own, matrix

    @cached_property
    def _part(self) -> Indices:
        levels = self.parameters.leading_levels()
        return levels if self.pool.layout.sizes[0] > 1 and levels.max() > 0 else np.zeros_like(levels)

    def _sum(self, configs: Indices, stands_for: Vector, local: Indices) -> Matrix:
        layout, pairs = self.pool.layout, self.parameters.pairs.astype(np.uint32)
        position = np.zeros(len(self._part), dtype=np.uint32)
        position[local] = np.arange(len(local))
        picked = np.ascontiguousarray(layout.picked(layout.config_levels(configs)))
        places = np.ascontiguousarray(
            position[self.parameters.place[picked[:, pairs[:, 0]], picked[:, pairs[:, 1]]]]
        )
        terms = _Terms(
            picked, self.mass[configs] * stands_for, stands_for / layout.n_configs, position[picked], places
        )
        lower, work = np.zeros((len(local), len(local))), np.empty((4, layout.n_vars, layout.n_vars))
        _accumulate(self.pool.covariance, self.floor, self.barrier, terms, pairs, work, lower)
        return lower

    def _least(self) -> Vector:
        """Even a parameter that no term touched gets a little of what independent columns would give it."""
        layout, parameters = self.pool.layout, self.parameters
        level_mass = np.repeat(layout.level_totals(self.mass), np.repeat(layout.sizes, layout.levels))
        precision = (level_mass + self.barrier.trace) / np.diag(self.pool.covariance)
        of_pairs = precision[parameters.first] * precision[parameters.second] / self.mass.sum()
        return _LEAST_SHARE * np.append(precision, of_pairs / 2)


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
    barrier: BarrierWeights,
    terms: _Terms,
    pairs: Unsigned,
    work: Stack,
    lower: Matrix,
) -> None:
    """Add every term to one side of the diagonal."""
    w, v, vv, product = work[0], work[1], work[2], work[3]
    for term in range(len(terms.mass)):
        picked, mass, share = terms.picked[term], terms.mass[term], terms.share[term]
        mean_places, places = terms.mean_places[term], terms.places[term]
        _load_inverses(covariance, floor, barrier, picked, w, v, vv)
        for i in range(len(picked)):
            for j in range(i + 1):
                lower[mean_places[i], mean_places[j]] += mass * w[i, j]
        for a in range(len(pairs)):
            i, j = pairs[a, 0], pairs[a, 1]
            for m in range(i + 1):  # the terms' traces, for an E that is 1 at (i, j) and another at (m, n)
                of_w, of_v, of_vv = mass * w[i, m], share * v[i, m], share * vv[i, m]
                for n in range(i + 1):
                    product[m, n] = of_w * w[j, n] + of_v * vv[j, n] + of_vv * v[j, n]
            row = lower[places[a]]
            for b in range(a + 1):
                row[places[b]] += product[pairs[b, 0], pairs[b, 1]] + product[pairs[b, 1], pairs[b, 0]]


@inlined
def _load_inverses(
    covariance: Matrix,
    floor: Vector,
    barrier: BarrierWeights,
    picked: Indices,
    w: Matrix,
    v: Matrix,
    vv: Matrix,
) -> None:
    """W, V, and log_det V / 2 + trace V U V."""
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
                total += v[i, k] * barrier.units[picked[k]] * v[j, k]
            vv[i, j] = barrier.log_det * v[i, j] / 2 + barrier.trace * total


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
