"""Stochastic EM for the levels of one clique, and so for those of any graph, from its last clique back.

Each row keeps one completion of its blanks and intervals. An iteration weighs the levels for the completed
rows, draws a level for each, redraws its unknown cells by a Gibbs sweep, and fits the levels in closed form.
Where cells are drawn, the moments of the later half of the iterations are averaged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.fitting.base import ComponentFit, Problem
from fmog_cli.fitting.em.expectation import Unknown, expect, redraw
from fmog_cli.fitting.em.levels import Levels, Moments, Shape, Size, maximise
from fmog_cli.fitting.em.others import Others
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder

ROWS_A_COLUMN, _FEWEST_ROWS = 10, 20_000  # of the sample of one fit, for each level and in all
_FOR_SLOPES, _FOR_SEEDS = 3, 2  # iterations, before any cell is drawn


@dataclass(frozen=True)
class Clique:
    """The first columns of an encoded `batch`, given the mixture of the `rest`, or all if there is none.

    `tick` follows each iteration, and says whether to stop. No column has over `n_coefficients`.
    """

    batch: Batch
    adjacency: Mask
    floor: Vector
    tick: Callable[[], bool]
    n_coefficients: int
    rest: Mixture | None = None

    @classmethod
    def of(cls, fit: ComponentFit) -> Self:
        """All the rows of its data, even if it was fitted to a sample."""
        data = fit.data
        encoder = data.encoder(fit.candidate).reordered(data.graph.positions(fit.problem.graph.nodes))
        return cls.encoded(fit.problem, encoder, fit.transforms)

    @classmethod
    def encoded(cls, problem: Problem, encoder: Encoder, transforms: Matrix | None) -> Self:
        batch, n_coefficients = encoder.encoded(transforms), encoder.batch.regressors.shape[2]
        return cls(batch, problem.graph.adjacency(), problem.floor, problem.runtime.tick, n_coefficients)

    def columns(self, at: Sequence[int], rest: Mixture | None = None) -> Self:
        batch, adjacency = self.batch.columns(at), self.adjacency[np.ix_(at, at)]
        return replace(self, batch=batch, adjacency=adjacency, floor=self.floor[at], rest=rest)

    @property
    def size(self) -> int:
        return len(self.floor) - (self.rest.pool.layout.n_vars if self.rest else 0)

    def sketch(
        self,
        layout: Layout,
        ridge: float,
        n_iterations: int,
        rng: np.random.Generator,
        rest: Mixture | None = None,
    ) -> Mixture:
        """Each block of a `layout` before any `rest`, given those after it. Some levels may be lost."""
        n_blocks = len(layout.sizes) - (len(rest.pool.layout.sizes) if rest else 0)
        for block in reversed(range(n_blocks)):
            size, k = layout.sizes[block], layout.levels[block]
            clique = self.columns(range(sum(layout.sizes[:block]), layout.n_vars), rest)
            prior = Size(
                k, size / 2 + 4, ridge / (3 if k > 1 else 1), 2 + ridge, has_tails=not block and k > 1
            )
            rest = clique.fit(prior, np.arange(len(self.batch.rows)), n_iterations, rng)
        assert rest
        return rest

    def fit(self, size: Size, rows: Indices, n_iterations: int, rng: np.random.Generator) -> Mixture:
        """The mixture of all the columns, from seeds at what the regressors leave of random `rows`."""
        most = max(ROWS_A_COLUMN * len(self.floor) * size.n_levels, _FEWEST_ROWS)
        batch, n_near = self.batch.take(rng.permutation(rows)[:most]), len(self._others.near)
        z = np.column_stack([np.nan_to_num(batch.rows), np.ones(len(batch.rows))])
        unknown, slopes = Unknown.of(batch.cells), np.zeros((self.size, n_near))

        def iterate(levels: Levels, count: int, *, draws: bool = False) -> Levels:
            (completed, configs), mean = self._completed(z, rng), None
            for left in range(count, 0, -1):
                log_heights, quadratics = levels.quadratics()
                moments, drawn = expect(log_heights, quadratics, completed, batch.weights, rng.random(len(z)))
                if draws:
                    whole = self._others.whole(quadratics)
                    redraw(z, unknown, whole, configs * log_heights.size + drawn, rng)
                    completed, configs = self._completed(z, rng)
                    if left < count // 2 and mean and mean.mass.shape == moments.mass.shape:
                        pairs = zip(mean, moments, strict=True)
                        moments = Moments(
                            *(old + (new - old) / (count // 2 + 1 - left) for old, new in pairs)
                        )
                    mean = moments
                levels = maximise(levels, quadratics, moments, size, self._shape)
                if self.tick():
                    break
            return levels

        if n_near:
            one = Levels.seeded(np.zeros((1, self.size)), slopes, has_tails=False)
            (slopes,) = iterate(one, _FOR_SLOPES).slopes
        y, x = np.hsplit(self._completed(z[: size.n_levels], rng)[0][:, :-1], [self.size])
        levels, draws = (
            Levels.seeded(y - x @ slopes.T, slopes, has_tails=size.has_tails),
            bool(len(unknown.rows)),
        )
        if size.n_levels == 1:
            n_iterations = n_iterations // 2 if draws else _FOR_SLOPES
        levels = iterate(iterate(levels, _FOR_SEEDS), n_iterations, draws=draws)
        n_fitted = self.size + n_near + 2 * self.n_coefficients
        return self._others.led_by(levels, levels.predictive(self._shape.floor, batch.size, n_fitted))

    @cached_property
    def _others(self) -> Others:
        near = np.flatnonzero(self.adjacency[: self.size, self.size :].any(axis=0))
        return Others.of(self.rest, near, self.floor[self.size :])

    @cached_property
    def _shape(self) -> Shape:
        y = slice(self.size)
        return Shape(
            self.adjacency[y, self.size + self._others.near], self.floor[y], self.batch.cells.is_category[y]
        )

    def _completed(self, z: Matrix, rng: np.random.Generator) -> tuple[Matrix, Indices]:
        """From rows (z, 1): the rows (y, x, 1), and a draw of the configuration of the rest."""
        x, configs = self._others.regressors(z[:, self.size :], rng)
        return np.column_stack([z[:, : self.size], x, z[:, -1]]), configs
