"""Scores and conditional distributions from particles, for a mixture that is too large to enumerate.

A row's random numbers are seeded by its own cells. So its answers depend neither on the rows around it nor
on the number of threads, and yet different rows have independent errors.
"""

import zlib
from collections.abc import Iterator

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference import truncated
from fmog_cli.inference.base import Marginals
from fmog_cli.inference.particles.ancestry import Band, Levels
from fmog_cli.inference.particles.filter import Ensemble, Workspace, run_filter
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import choose
from fmog_cli.model.mixture import Mixture
from fmog_cli.parallel import alike, consecutive, in_order

MAX_CELLS = 2**26  # particles times the pool's entries squared, which bounds a thread's memory

_SHARE_ROWS = 64
_PROPOSALS = 8  # for a draw within a row's intervals


class ParticleEngine:
    """An `Engine` whose answers are estimates."""

    def __init__(self, mixture: Mixture, n_particles: int) -> None:
        self._pool, self._indicators = mixture.pool, mixture.indicators
        self._band, self._n_particles = Band.of(mixture), n_particles

    def log_density(self, cells: Cells, threads: int = 1, seed: int = 0) -> Vector:
        """The log of an estimate, which for points is unbiased."""

        def score(at: slice) -> Vector:
            return self._run(cells[at], _uniforms(cells[at], seed)).log_density

        return np.concatenate([np.empty(0), *in_order(score, consecutive(len(cells), _SHARE_ROWS), threads)])

    def configurations(self, cells: Cells, rng: np.random.Generator, threads: int) -> tuple[Vector, Indices]:
        """Each row's log density, and a draw of its blocks' levels, with -1 where a block is all blank."""
        uniforms, picks = rng.random(cells.lower.shape), rng.random(len(cells))

        def draw(at: slice) -> tuple[Vector, Indices]:
            ensemble = self._run(cells[at], uniforms[at])
            chosen = choose(ensemble.weights, picks[at])
            return ensemble.log_density, self._by_block(ensemble.levels[np.arange(len(chosen)), chosen])

        scores, levels = zip(*in_order(draw, consecutive(len(cells), _SHARE_ROWS), threads), strict=True)
        return np.concatenate(scores), np.concatenate(levels)

    def as_points(self, cells: Cells, levels: Indices, rng: np.random.Generator) -> Matrix:
        """The rows with each interval replaced by a draw, given each row's `levels` (n_rows, n_blocks)."""
        if not cells.has_intervals:
            return cells.lower
        shares = consecutive(len(cells), _SHARE_ROWS)
        drawn = [
            truncated.draw(cells[at], *self._pool.gaussians(np.maximum(levels[at], 0)), rng, _PROPOSALS)
            for at in shares
        ]
        return np.where(cells.is_interval, np.concatenate(drawn), cells.lower)

    def conditionals(self, cells: Cells) -> Iterator[tuple[Indices, Marginals]]:
        for at in alike(cells.lower, lambda _: _SHARE_ROWS):
            _, weights, levels = self._run(cells[at], _uniforms(cells[at], 0))
            parts = map(self._marginals, (cells[row : row + 1] for row in at), weights, levels)
            yield at, Marginals(*(np.stack(part, axis=1) for part in zip(*parts, strict=True)))

    def sample(self, cells: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        return np.concatenate([self._sample(cells[at], n_draws, rng) for at in consecutive(len(cells), 1)])

    def _sample(self, row: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        """Draw the whole pool, and move the draw by its regression on the misses of the known cells."""
        pool, (blank,) = self._pool, row.is_blank
        _, (weights,), (levels,) = self._run(row, rng.random(row.lower.shape))
        particles = rng.choice(len(weights), n_draws, p=weights / weights.sum())
        by_block = self._by_block(levels)[particles]
        rows = self.as_points(row[np.zeros_like(particles)], by_block, rng)
        drawn = rng.multivariate_normal(pool.mean, pool.covariance, n_draws, method="cholesky")
        unknown = np.flatnonzero(blank[pool.layout.column])
        for particle in np.unique(particles):
            at = np.flatnonzero(particles == particle)
            (known,), _, (gains,) = self._regression(levels[[particle]], unknown)
            drawn[np.ix_(at, unknown)] += (rows[at][:, ~blank] - drawn[np.ix_(at, known)]) @ gains
        picked = pool.layout.picked(self._indicators.completed(by_block, rng))
        rows[:, blank] = np.take_along_axis(drawn, picked[:, blank], axis=1)
        return rows

    def _run(self, cells: Cells, uniforms: Matrix) -> Ensemble:
        shape = len(cells), self._n_particles, len(cells.is_category)
        ensemble = Ensemble(np.zeros(len(cells)), np.zeros(shape[:2]), np.zeros(shape, dtype=np.int16))
        lower, upper = np.ascontiguousarray(cells.lower), np.ascontiguousarray(cells.upper)
        workspace = Workspace.empty(self._band, self._n_particles)
        run_filter(self._band, lower, upper, uniforms, workspace, ensemble)
        return ensemble

    def _marginals(self, row: Cells, weights: Vector, levels: Levels) -> tuple[Matrix, Matrix, Matrix]:
        """Weights, means and standard deviations (n_gaussians, m). A blank's own levels are all summed."""
        layout, (blank,) = self._pool.layout, row.is_blank
        entries = np.maximum.accumulate(layout.entry[blank], axis=1)  # a lacking level repeats, unweighted
        means, variances = self._moments(row.columns(np.flatnonzero(~blank)), levels, entries.T.ravel())
        chances = self._indicators.given(self._by_block(levels))[:, layout.block[blank]].mT
        shares = weights[:, None, None] / weights.sum() * chances
        shape = -1, blank.sum()
        return shares.reshape(shape), means.reshape(shape), np.sqrt(variances).reshape(shape)

    def _moments(self, cells: Cells, levels: Levels, unknown: Indices) -> tuple[Matrix, Matrix]:
        """For each particle, the means and variances of the `unknown` entries, given a row's known cells."""
        mean, covariance = self._pool.mean, self._pool.covariance
        if not cells.has_intervals:
            known, cross, gains = self._regression(levels, unknown)
            means = mean[unknown] + np.einsum("bq,bqe->be", cells.lower - mean[known], gains)
            return means, np.diag(covariance)[unknown] - np.einsum("bqe,bqe->be", cross, gains)
        known = self._known(levels)
        both = np.hstack([known, np.tile(unknown, (len(known), 1))])
        cross = covariance[known[:, :, None], both[:, None, :]]
        means, variances = truncated.moments(cells, mean[both], np.diag(covariance)[both], cross)
        return means[:, -len(unknown) :], variances[:, -len(unknown) :]

    def _known(self, levels: Levels) -> Indices:
        columns = np.flatnonzero(levels[0] >= 0)
        return self._pool.layout.entry[columns, levels[:, columns]]

    def _regression(self, levels: Levels, unknown: Indices) -> tuple[Indices, Stack, Stack]:
        """For each particle: its known entries, their covariances with the `unknown`, and their gains."""
        covariance, known = self._pool.covariance, self._known(levels)
        cross = covariance[:, unknown][known]
        gains = np.linalg.solve(covariance[known[:, :, None], known[:, None, :]], cross)
        return known, cross, np.asarray(gains, dtype=np.float64)

    def _by_block(self, levels: Levels) -> Indices:
        firsts = np.cumsum([0, *self._pool.layout.sizes[:-1]])
        return np.maximum.reduceat(levels, firsts, axis=1).astype(np.int64)


def _uniforms(cells: Cells, seed: int) -> Matrix:
    """One for each cell. Only a row's leading digits seed them, since its last can vary with the batch."""
    keys = np.round(np.arcsinh(np.nan_to_num(cells.lower, neginf=-1e9)) * 2**16).astype("<i8")
    return np.array(
        [np.random.default_rng([seed, zlib.crc32(key.tobytes())]).random(len(key)) for key in keys]
    )
