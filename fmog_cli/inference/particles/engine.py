"""Scores and conditional distributions from particles, for a mixture that is too large to enumerate.

A row's random numbers are seeded by its own cells. So its answers depend neither on the rows around it nor
on the number of threads, and yet different rows have independent errors.
"""

import zlib

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference.base import Marginals, Visitor
from fmog_cli.inference.particles.filter import Band, Ensemble, Levels, Workspace, run_filter
from fmog_cli.inference.shares import alike, consecutive, in_order
from fmog_cli.model.indicators import choose
from fmog_cli.model.mixture import Mixture

MAX_CELLS = 2**26  # particles times the pool's entries squared, which bounds a thread's memory

_SHARE_ROWS = 64


class ParticleEngine:
    """An `Engine` whose answers are estimates."""

    def __init__(self, mixture: Mixture, n_particles: int) -> None:
        self._pool, self._indicators = mixture.pool, mixture.indicators
        self._band, self._n_particles = Band.of(mixture), n_particles

    def log_density(self, rows: Matrix, threads: int = 1, seed: int = 0) -> Vector:
        """The log of an unbiased estimate of the density of each row's known cells."""

        def score(at: slice) -> Vector:
            return self._run(rows[at], _uniforms(rows[at], seed)).log_density

        return np.concatenate([np.empty(0), *in_order(score, consecutive(len(rows), _SHARE_ROWS), threads)])

    def configurations(self, rows: Matrix, rng: np.random.Generator, threads: int) -> tuple[Vector, Indices]:
        """Each row's log density, and a draw of its blocks' levels, with -1 where a block is all blank."""
        uniforms, picks = rng.random(rows.shape), rng.random(len(rows))

        def draw(at: slice) -> tuple[Vector, Indices]:
            found = self._run(rows[at], uniforms[at])
            chosen = choose(found.weights, picks[at])
            return found.log_density, self._by_block(found.levels[np.arange(len(chosen)), chosen])

        scores, levels = zip(*in_order(draw, consecutive(len(rows), _SHARE_ROWS), threads), strict=True)
        return np.concatenate(scores), np.concatenate(levels)

    def conditionals(self, rows: Matrix, visit: Visitor, threads: int = 1) -> None:
        def answer(at: Indices) -> None:
            found = self._run(rows[at], _uniforms(rows[at], 0))
            parts = map(self._marginals, rows[at], found.weights, found.levels)
            visit(at, Marginals(*(np.stack(part, axis=1) for part in zip(*parts, strict=True))))

        list(in_order(answer, alike(rows, lambda _: _SHARE_ROWS), threads))

    def sample(self, row: Vector, n_rows: int, rng: np.random.Generator) -> Matrix:
        """Copies of `row` (n_vars,), with the blanks drawn given the rest.

        The whole pool is a Gaussian. A draw of it, moved by the regression on its misses of the known
        cells, is a draw given those cells.
        """
        pool, blank, rows = self._pool, np.isnan(row), np.tile(row, (n_rows, 1))
        _, (weights,), (levels,) = self._run(row[None], rng.random((1, len(row))))
        particles = rng.choice(len(weights), n_rows, p=weights / weights.sum())
        drawn = rng.multivariate_normal(pool.mean, pool.covariance, n_rows, method="cholesky")
        unknown = np.flatnonzero(blank[pool.layout.column])
        for particle in np.unique(particles):
            own = np.flatnonzero(particles == particle)
            (known,), _, (gains,) = self._regression(levels[[particle]], unknown)
            drawn[np.ix_(own, unknown)] += (row[~blank] - drawn[np.ix_(own, known)]) @ gains
        picked = pool.layout.picked(self._indicators.completed(self._by_block(levels)[particles], rng))
        rows[:, blank] = np.take_along_axis(drawn, picked[:, blank], axis=1)
        return rows

    def _run(self, rows: Matrix, uniforms: Matrix) -> Ensemble:
        shape = len(rows), self._n_particles, rows.shape[1]
        found = Ensemble(np.zeros(len(rows)), np.zeros(shape[:2]), np.zeros(shape, dtype=np.int16))
        run_filter(
            self._band,
            np.ascontiguousarray(rows),
            uniforms,
            Workspace.empty(self._band, self._n_particles),
            found,
        )
        return found

    def _marginals(self, row: Vector, weights: Vector, levels: Levels) -> tuple[Matrix, Matrix, Matrix]:
        """Weights, means and standard deviations (n_gaussians, m). A blank's own levels are all summed."""
        pool, layout, blank = self._pool, self._pool.layout, np.isnan(row)
        entries = np.maximum.accumulate(layout.entry[blank], axis=1)  # a lacking level repeats, unweighted
        unknown = entries.T.ravel()
        known, cross, gains = self._regression(levels, unknown)
        means = pool.mean[unknown] + np.einsum("bq,bqe->be", row[~blank] - pool.mean[known], gains)
        variances = np.diag(pool.covariance)[unknown] - np.einsum("bqe,bqe->be", cross, gains)
        chances = self._indicators.given(self._by_block(levels))[:, layout.block[blank]].mT
        shares = weights[:, None, None] / weights.sum() * chances
        shape = -1, blank.sum()
        return shares.reshape(shape), means.reshape(shape), np.sqrt(variances).reshape(shape)

    def _regression(self, levels: Levels, unknown: Indices) -> tuple[Indices, Stack, Stack]:
        """For each particle: its known entries, their covariances with the `unknown`, and their gains."""
        covariance, columns = self._pool.covariance, np.flatnonzero(levels[0] >= 0)
        known = self._pool.layout.entry[columns, levels[:, columns]]
        cross = covariance[:, unknown][known]
        gains = np.linalg.solve(covariance[known[:, :, None], known[:, None, :]], cross)
        return known, cross, np.asarray(gains, dtype=np.float64)

    def _by_block(self, levels: Levels) -> Indices:
        firsts = np.cumsum([0, *self._pool.layout.sizes[:-1]])
        return np.maximum.reduceat(levels, firsts, axis=1).astype(np.int64)


def _uniforms(rows: Matrix, seed: int) -> Matrix:
    """One for each cell. Only a row's leading digits seed them, since its last can vary with the batch."""
    keys = np.round(np.arcsinh(np.nan_to_num(rows)) * 2**16).astype("<i8")
    return np.array(
        [np.random.default_rng([seed, zlib.crc32(key.tobytes())]).random(len(key)) for key in keys]
    )
