"""Answers from a list of configurations, each swept over a row's cells by itself.

It is slower than the tree. But it takes intervals, it keeps every configuration's answer, and it serves a
budgeted mixture's projected covariances.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self, cast

import numpy as np

from fmog_cli._numba.simd import aligned_zeros
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference import truncated
from fmog_cli.inference.base import Gradient, Marginals
from fmog_cli.inference.dense import budgeted, sweep
from fmog_cli.inference.dense.sweep import Sites, State
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators, choose
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Budgeted, Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.parallel import alike, consecutive, in_order

_CELLS_AT_ONCE = 2**22
_SHARE_ROWS = 512
_CONDITIONAL_ROWS = 2048  # more, since their user makes calls for each column
_KEPT_BATCHES = 8  # of configurations, at 32 MB each
_NEGLIGIBLE = 1e-9  # a posterior weight that is not worth its gradient


class _Gaussians(NamedTuple):
    log_prior: Vector
    means: Matrix
    covariances: Stack


class DenseEngine:
    """An `Engine`. A budgeted mixture's covariances are projected above its `floor`."""

    def __init__(self, mixture: Mixture, floor: Vector) -> None:
        self._mixture, self._floor = mixture, floor
        self._batches = lru_cache(1)(lambda: budgeted.scored(mixture))
        self._batch = lru_cache(_KEPT_BATCHES)(lambda number: self._gaussians(self._batches()[number]))

    @classmethod
    def of_gaussians(cls, log_prior: Vector, means: Matrix, covariances: Stack) -> Self:
        """For any list of Gaussians, which are then the levels of one indicator."""
        n_levels, n_vars = means.shape
        blocks = Arrowhead(covariances, np.empty((means.size, 0)), np.empty((0, 0)))
        pool = Pool(Layout((n_vars,), (n_levels,)), means.ravel(), cast(Matrix, blocks))
        return cls(Mixture(pool, Indicators.independent([log_prior])), np.zeros(n_vars))

    def log_density(self, cells: Cells, threads: int = 1) -> Vector:
        """It is a lower bound if `budgeted.is_bound`."""
        shares = consecutive(len(cells), self._share_rows(1))
        scores = in_order(lambda at: _normalise(self._sweep(cells[at])[0]), shares, threads)
        return np.where(cells.is_blank.all(axis=1), 0.0, np.concatenate([np.empty(0), *scores]))

    def conditionals(self, cells: Cells) -> Iterator[tuple[Indices, Marginals]]:
        for at in alike(cells.lower, lambda m: self._share_rows(2 * m + 1, _CONDITIONAL_ROWS)):
            weights, (means, sds) = self._sweep(cells[at], keep_blanks=True)
            _normalise(weights)
            weights = np.broadcast_to(np.ascontiguousarray(weights.T)[:, None], means.shape)
            yield at, Marginals(*(np.moveaxis(part, 2, 0) for part in (weights, means, sds)))

    def sample(self, cells: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        if cells.is_blank.all():
            return self._draw_afresh(len(cells) * n_draws, rng)
        shares = consecutive(len(cells), self._share_rows(1))
        levels = np.concatenate([self._draw_configs(cells[at], n_draws, rng) for at in shares])
        means, covariances, config = self._distinct(levels)
        repeated = cells[np.arange(len(config)) // n_draws]
        return truncated.draw(repeated, means[config], covariances[config], rng)

    def _draw_configs(self, cells: Cells, n_draws: int, rng: np.random.Generator) -> Indices:
        posterior, levels = self._sweep(cells)[0].T, np.concatenate(self._batches())
        _normalise(posterior.T)
        if n_draws == 1:
            return levels[choose(posterior, rng.random(len(cells)))]
        configs: Indices = np.concatenate([rng.choice(len(levels), n_draws, p=row) for row in posterior])
        return levels[configs]

    def _draw_afresh(self, n_rows: int, rng: np.random.Generator) -> Matrix:
        """c ~ Pi, then mu^c + chol(Sigma^c) e, which needs no list of the configurations."""
        unknown = np.full((n_rows, len(self._mixture.pool.layout.levels)), -1)
        means, covariances, config = self._distinct(self._mixture.indicators.completed(unknown, rng))
        noise = rng.standard_normal((n_rows, means.shape[1]))
        spread: Matrix = np.einsum("rij,rj->ri", np.linalg.cholesky(covariances)[config], noise)
        return means[config] + spread

    def _distinct(self, levels: Indices) -> tuple[Matrix, Stack, Indices]:
        """The means and covariances of the distinct rows of `levels`, and which of them each row has."""
        distinct, config = np.unique(levels, axis=0, return_inverse=True)
        return *self._gaussians(distinct)[1:], config.ravel()  # NumPy 2.0.0 gives it a second axis

    def _sweep(self, cells: Cells, *, keep_blanks: bool = False) -> tuple[Matrix, Stack]:
        order = Sites.of(cells, keep_blanks=keep_blanks)
        parts = [_score(order, self._batch(number)) for number in range(len(self._batches()))]
        if len(parts) == 1:
            return parts[0]
        log_joints, moments = zip(*parts, strict=True)
        return np.concatenate(log_joints), np.concatenate(moments, axis=-1)

    def _gaussians(self, levels: Indices) -> _Gaussians:
        means, covariances = self._mixture.pool.gaussians(levels)
        if isinstance(self._mixture.inference, Budgeted):
            covariances = budgeted.project(covariances, self._floor)
        log_prior = self._mixture.indicators.log_prior_of(levels)
        return _Gaussians(log_prior, np.ascontiguousarray(means), np.ascontiguousarray(covariances))

    def _share_rows(self, cells_each: int, most: int = _SHARE_ROWS) -> int:
        return min(max(_CELLS_AT_ONCE // (sum(map(len, self._batches())) * cells_each), 1), most)


def log_likelihood(
    mixture: Mixture, cells: Cells, threads: int = 1, weights: Vector | None = None
) -> Gradient:
    """The weighted sum of the log densities, and its gradient. `rows` has the lower ends', then the upper."""
    row_weights = np.ones(len(cells)) if weights is None else weights
    pool, levels = mixture.pool, mixture.pool.layout.all_levels()
    means, covariances = map(np.ascontiguousarray, pool.gaussians(levels))
    gaussians = _Gaussians(mixture.indicators.log_prior(), means, covariances)
    d_cells = np.zeros((2, *cells.lower.shape))

    def differentiate(at: slice) -> tuple[float, Vector, Matrix, Stack]:
        order = Sites.of(cells[at])
        posterior = _score(order, gaussians)[0]
        scores, n_sites = _normalise(posterior), len(order.coordinate)
        sums = np.zeros_like(means), np.zeros_like(covariances), np.zeros((len(scores), n_sites, 2))
        block = aligned_zeros(n_sites, 3), aligned_zeros(1), np.empty(len(scores), dtype=np.int64)
        room = State.empty(order), State.empty(order), *block
        mass = posterior * row_weights[at]
        sweep.differentiate(order, means, covariances, mass * (posterior > _NEGLIGIBLE), room, sums)
        for sites in slice(order.n_points), slice(order.n_points, None):  # a column may have one of each
            d_cells[:, at, order.column[order.coordinate[sites]]] += sums[2][:, sites].transpose(2, 0, 1)
        return float((scores * row_weights[at]).sum()), mass.sum(axis=1), *sums[:2]

    shares = in_order(differentiate, consecutive(len(cells), _SHARE_ROWS), threads)
    value, mass, d_means, halves = next(shares)
    for more in shares:
        value, mass, d_means, halves = value + more[0], mass + more[1], d_means + more[2], halves + more[3]
    d_mean, d_covariance = pool.gathered(levels, d_means, (halves + halves.mT) / 2)
    return Gradient(value, d_mean, d_covariance, mass, d_cells.reshape(-1, means.shape[1]))


def _score(order: Sites, gaussians: _Gaussians) -> tuple[Matrix, Stack]:
    """log Pi(c) p(cells | c), (n_configs, n_rows), and the `moments` of `sweep.score`."""
    log_prior, means, covariances = gaussians
    lines = aligned_zeros(len(means) * len(order.ends))
    moments = np.empty((2, *order.blanks.shape, len(means)))
    sweep.score(order, means, covariances, State.empty(order), lines, moments)
    return lines.reshape(len(means), -1)[:, : len(order.blanks)] + log_prior[:, None], moments


def _normalise(log_joint: Matrix) -> Vector:
    """Turn `log_joint` into the posterior, in place, and return the rows' scores."""
    peak = log_joint.max(axis=0)
    log_joint -= peak
    np.exp(log_joint, out=log_joint)
    total = log_joint.sum(axis=0)
    log_joint /= total
    scores: Vector = peak + np.log(total)
    return scores
