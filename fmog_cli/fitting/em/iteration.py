"""EM for many small levels of the leading clique, beside the other cliques of a first fit.

Blanks and intervals start as draws from that fit. Those of the leading clique are then drawn again in each
iteration, by a Gibbs sweep given the row's level, which makes the EM a stochastic one.
"""

import numpy as np

from fmog_cli.fitting.base import Problem
from fmog_cli.fitting.em.expectation import Unknown, expect, redraw
from fmog_cli.fitting.em.fixed_cliques import FixedCliques
from fmog_cli.fitting.em.levels import Levels, maximise
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.batch import Batch
from fmog_cli.parallel import consecutive

_FIRST_ITERATIONS = 4  # of the one level whose slopes the seeds take
_ROWS_AT_ONCE = 2048


class FastEM:
    """For an encoded `batch` in random order. `strength` and `ridge` are as `levels.maximise` has them."""

    def __init__(
        self,
        problem: Problem,
        first: Mixture,
        batch: Batch,
        strength: float,
        ridge: float,
        rng: np.random.Generator,
    ) -> None:
        self.fixed = FixedCliques.of(first, problem.graph.adjacency(), problem.floor)
        self._tick, self._batch, self._prior, self._rng = problem.runtime.tick, batch, (strength, ridge), rng
        self._floor = problem.floor[: len(self.fixed.joined)]

        cells, engine = batch.cells, engine_for(first, problem.floor)
        points, unknown = cells.lower.copy(), np.flatnonzero(~cells.is_point.all(axis=1))
        for at in consecutive(len(unknown), _ROWS_AT_ONCE):
            self._tick()
            points[unknown[at]] = engine.sample(cells[unknown[at]], 1, rng)
        parts = points[:, : len(self._floor)], self.fixed.regressors(points), np.ones(len(points))
        self._rows = np.ascontiguousarray(np.column_stack(parts))  # (y, x, 1)

    def seeded(self, n_levels: int, n_rows: int) -> Levels:
        """At what the regressors leave of the first rows."""
        shape = self.fixed.joined.shape
        slopes, (y, x) = np.zeros(shape), np.hsplit(self._rows[:n_levels, :-1], [shape[0]])
        if slopes.size:
            (slopes,) = self.iterate(
                Levels.seeded(np.zeros((1, shape[0])), slopes), n_rows, _FIRST_ITERATIONS
            ).slopes
        return Levels.seeded(y - x @ slopes.T, slopes)

    def iterate(self, levels: Levels, n_rows: int, n_iterations: int) -> Levels:
        """On the first `n_rows`, whose unknown cells are drawn again in place."""
        rows, weights = self._rows[:n_rows], self._batch.weights[:n_rows]
        unknown = Unknown.of(self._batch.cells[:n_rows].columns(range(len(self._floor))))
        for iteration in range(n_iterations):
            self._tick()
            log_heights, quadratics = levels.quadratics()
            moments, drawn = expect(log_heights, quadratics, rows, weights, self._rng.random(n_rows))
            if iteration:  # seeds are no model to draw from
                redraw(rows, unknown, quadratics, drawn, self._rng)
            levels = maximise(levels, moments, *self._prior, self.fixed.joined, self._floor)
        return levels
