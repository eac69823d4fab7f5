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
from pandas import DataFrame

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.fitting.base import ComponentFit, Problem
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.em.expectation import Unknown, expect, redraw
from fmog_cli.fitting.em.levels import Levels, Moments, Shape, Size, maximise
from fmog_cli.fitting.em.others import Others
from fmog_cli.fitting.em.tallies import Tallies
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder

ROWS_A_COLUMN, _FEWEST_ROWS = 10, 20_000  # of the sample of one fit, for each level and in all
MOST_UNTALLIED = 60  # coordinates
_FOR_SLOPES, _FOR_SEEDS = 3, 2  # iterations, before any cell is drawn


@dataclass(frozen=True)
class Clique:
    """The first columns of an encoded `batch`, given the mixture of the `rest`, or all if there is none.

    `tick` follows each iteration, and says whether to stop. No column has over `n_coefficients`.
    `wide_owners` are not 0 at the coordinates that may be tallied.
    """

    batch: Batch
    adjacency: Mask
    floor: Vector
    tick: Callable[[], bool]
    n_coefficients: int
    wide_owners: Indices
    rest: Mixture | None = None

    @classmethod
    def of(cls, fit: ComponentFit) -> Self:
        """All the rows of its data, even if it was fitted to a sample."""
        data = fit.data
        encoder = data.encoder(fit.candidate).reordered(data.graph.positions(fit.problem.graph.nodes))
        return cls.encoded(data, fit.problem, encoder, fit.transforms)

    @classmethod
    def encoded(
        cls, data: ComponentData, problem: Problem, encoder: Encoder, transforms: Matrix | None
    ) -> Self:
        batch, n_coefficients = encoder.encoded(transforms), encoder.batch.regressors.shape[2]
        wide_owners = data.wide_owners[data.graph.positions(problem.graph.nodes)]
        return cls(
            batch, problem.graph.adjacency(), problem.floor, problem.runtime.tick, n_coefficients, wide_owners
        )

    def columns(self, at: Sequence[int], rest: Mixture | None = None) -> Self:
        batch, adjacency = self.batch.columns(at), self.adjacency[np.ix_(at, at)]
        return replace(
            self,
            batch=batch,
            adjacency=adjacency,
            floor=self.floor[at],
            wide_owners=self.wide_owners[at],
            rest=rest,
        )

    @property
    def size(self) -> int:
        return len(self.floor) - (self.rest.pool.layout.n_vars if self.rest else 0)

    @property
    def must_tally(self) -> bool:
        return self.size > MOST_UNTALLIED and bool(self.wide_owners[: self.size].any())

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
                k,
                size / 2 + 4,
                ridge / (3 if k > 1 else 1),
                2 + ridge,
                not block and k > 1,
                clique.must_tally,
            )
            rest = clique.fit(prior, np.arange(len(self.batch.rows)), n_iterations, rng)
        assert rest
        return rest

    def fit(self, size: Size, rows: Indices, n_iterations: int, rng: np.random.Generator) -> Mixture:
        """The mixture of all the columns, from seeds at what the regressors leave of random `rows`."""
        is_tallied = (self.wide_owners > 0) & (np.arange(len(self.floor)) < self.size) & size.tallies
        kept, tallied = np.flatnonzero(~is_tallied), np.flatnonzero(is_tallied)
        clique = self.columns(kept.tolist(), self.rest) if len(tallied) else self
        rows = rng.permutation(rows)[: max(ROWS_A_COLUMN * len(kept) * size.n_levels, _FEWEST_ROWS)]
        batch, y = clique.batch.take(rows), kept[: clique.size]
        tallied = tallied[np.argsort(self.wide_owners[tallied], kind="stable")]
        tallies = Tallies.of(
            self.batch.cells[rows].columns(tallied), self.wide_owners[tallied], batch.weights
        )
        size = size._replace(has_tails=size.has_tails and not len(tallied))
        levels = clique._levels(size, batch, tallies, n_iterations, rng)

        scale, level = np.nonzero(levels.weights)
        means = np.empty((len(level), self.size))
        slopes = np.zeros((len(level), self.size, len(self._others.near)))
        means[:, y], means[:, tallied] = levels.means[level], tallies.means(levels.counts[level])
        slopes[:, y] = levels.slopes[level]
        covariances = np.tile(np.eye(self.size), (len(level), 1, 1))
        n_fitted = len(y) + slopes.shape[2] + 2 * self.n_coefficients
        covariances[:, y[:, None], y] = levels.predictive(self.floor[y], batch.size, n_fitted)[scale, level]
        return self._others.led_by(np.log(levels.weights[scale, level]), means, slopes, covariances)

    def _levels(
        self, size: Size, batch: Batch, tallies: Tallies, n_iterations: int, rng: np.random.Generator
    ) -> Levels:
        z, own = np.column_stack([np.nan_to_num(batch.rows), np.ones(len(batch.rows))]), slice(self.size)
        shape = Shape(
            self.adjacency[own, self.size + self._others.near], self.floor[own], batch.cells.is_category[own]
        )
        unknown, slopes, flags = Unknown.of(batch.cells), np.zeros(shape.joined.shape), tallies.flags

        def iterate(levels: Levels, count: int, *, draws: bool = False) -> Levels:
            (rows, configs), mean = self._completed(z, rng), None
            for left in range(count, 0, -1):
                (heights, quadratics), costs = levels.quadratics(), -np.log(tallies.chances(levels.counts))
                moments, drawn = expect(
                    heights, quadratics, costs, rows, flags, batch.weights, rng.random(len(z))
                )
                if draws:
                    redraw(z, unknown, self._others.whole(quadratics), configs * heights.size + drawn, rng)
                    rows, configs = self._completed(z, rng)
                    if mean and mean.mass.shape == moments.mass.shape:
                        step, pairs = 1 / max(count // 2 + 1 - left, 1), zip(mean, moments, strict=True)
                        moments = Moments(*(old + step * (new - old) for old, new in pairs))
                    mean = moments
                levels = maximise(levels, quadratics, moments, size, shape)
                if self.tick():
                    break
            return levels

        if slopes.size:
            one = Levels.seeded(np.zeros((1, self.size)), slopes, flags[:1], has_tails=False)
            (slopes,) = iterate(one, _FOR_SLOPES).slopes
        kinds = DataFrame(flags).groupby(flags @ rng.random(flags.shape[1])).cumcount()
        first = np.argsort(kinds, kind="stable")[: size.n_levels]  # one of each combination of categories
        y, x = np.hsplit(self._completed(z[first], rng)[0][:, :-1], [self.size])
        seeds = Levels.seeded(y - x @ slopes.T, slopes, 1.4 * flags[first], has_tails=size.has_tails)
        if size.n_levels == 1:
            n_iterations = n_iterations // 2 if len(unknown.rows) else _FOR_SLOPES
        return iterate(iterate(seeds, _FOR_SEEDS), n_iterations, draws=bool(len(unknown.rows)))

    @cached_property
    def _others(self) -> Others:
        near = np.flatnonzero(self.adjacency[: self.size, self.size :].any(axis=0))
        return Others.of(self.rest, near, self.floor[self.size :])

    def _completed(self, z: Matrix, rng: np.random.Generator) -> tuple[Matrix, Indices]:
        """From rows (z, 1): the rows (y, x, 1), and a draw of the configuration of the rest."""
        x, configs = self._others.regressors(z[:, self.size :], rng)
        return np.column_stack([z[:, : self.size], x, z[:, -1]]), configs
