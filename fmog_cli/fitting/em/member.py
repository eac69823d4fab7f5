"""One fit of many small levels, by EM from seeds at random rows.

Blanks and intervals start as draws from the plain fit. Those of the leading clique are then drawn again in
each iteration, by a Gibbs sweep given the row's level, which makes the EM a stochastic one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.base import Problem
from fmog_cli.fitting.em.expectation import expect
from fmog_cli.fitting.em.fixed_cliques import FixedCliques
from fmog_cli.fitting.em.levels import Levels, maximise
from fmog_cli.fitting.em.redrawing import Unknown, redraw
from fmog_cli.fitting.runtime import timed
from fmog_cli.inference.engines import engine_for
from fmog_cli.model.cells import Cells
from fmog_cli.model.mixture import Mixture
from fmog_cli.parallel import consecutive

_ITERATIONS, _LAST_ITERATIONS = 40, 5  # without the held-out rows, and then with them
_FIRST_ITERATIONS = 4  # of the one level whose slopes the seeds take
_ROWS_AT_ONCE = 2048


class Size(NamedTuple):
    """How many levels are seeded, and how many rows the prior is worth to each."""

    n_levels: int
    strength: float


class Member(NamedTuple):
    """`scores` are those of the held-out rows, before the fit saw them. One took `row_seconds`."""

    size: Size
    mixture: Mixture
    scores: Vector
    row_seconds: float


@dataclass(frozen=True)
class MemberFitter:
    """Each member is fitted to its own sample of `n_rows` of the `training` rows."""

    problem: Problem
    transforms: Matrix | None
    held: FixedCliques
    training: Indices
    held_out: Indices
    n_rows: int

    def fit(self, size: Size, rng: np.random.Generator) -> Member:
        sample = rng.choice(self.training, min(self.n_rows, len(self.training)), replace=False)
        cells, n_rows = self._encoded(np.append(sample, self.held_out)), len(sample)
        rows = self._completed(cells, rng)
        levels = self._seeded(cells[:n_rows], rows[:n_rows], size, rng)
        levels = self._iterate(levels, cells[:n_rows], rows[:n_rows], size, _ITERATIONS, rng)
        engine = engine_for(self.held.mixture(levels), self.problem.floor)
        scores, seconds = timed(lambda: engine.log_density(cells[n_rows:]))
        levels = self._iterate(levels, cells, rows, size, _LAST_ITERATIONS, rng)
        return Member(size, self.held.mixture(levels), scores, seconds / len(scores))

    def plain_scores(self) -> Vector:
        return engine_for(self.held.plain, self.problem.floor).log_density(self._encoded(self.held_out))

    def _encoded(self, rows: Indices) -> Cells:
        encoder = self.problem.encoder
        return replace(encoder, batch=encoder.batch.take(rows)).encoded(self.transforms).cells

    def _completed(self, cells: Cells, rng: np.random.Generator) -> Matrix:
        """Rows (y, x, 1), with draws in the cells that are no points."""
        rows, unknown = cells.lower.copy(), np.flatnonzero(~cells.is_point.all(axis=1))
        engine = engine_for(self.held.plain, self.problem.floor)
        for at in consecutive(len(unknown), _ROWS_AT_ONCE):
            self.problem.runtime.tick()
            rows[unknown[at]] = engine.sample(cells[unknown[at]], 1, rng)
        leading = rows[:, : len(self.held.joined)]
        return np.ascontiguousarray(
            np.column_stack([leading, self.held.regressors(rows), np.ones(len(rows))])
        )

    def _seeded(self, cells: Cells, rows: Matrix, size: Size, rng: np.random.Generator) -> Levels:
        """At what the regressors leave of the first rows, which are in random order."""
        shape = self.held.joined.shape
        slopes, (y, x) = np.zeros(shape), np.hsplit(rows[: size.n_levels, :-1], [shape[0]])
        if slopes.size:
            one = Levels.seeded(np.zeros((1, shape[0])), slopes)
            (slopes,) = self._iterate(one, cells, rows, size, _FIRST_ITERATIONS, rng).slopes
        return Levels.seeded(y - x @ slopes.T, slopes)

    def _iterate(
        self,
        levels: Levels,
        cells: Cells,
        rows: Matrix,
        size: Size,
        n_iterations: int,
        rng: np.random.Generator,
    ) -> Levels:
        """The unknown cells of `rows` are drawn again in place."""
        joined = self.held.joined
        unknown = Unknown.of(cells.columns(range(len(joined))))
        for iteration in range(n_iterations):
            self.problem.runtime.tick()
            log_heights, quadratics = levels.quadratics()
            moments, drawn = expect(log_heights, quadratics, rows, np.ones(len(rows)), rng.random(len(rows)))
            if iteration:  # seeds are no model to draw from
                redraw(rows, unknown, quadratics, drawn, rng)
            levels = maximise(levels, moments, size.strength, joined, self.problem.floor[: len(joined)])
        return levels
