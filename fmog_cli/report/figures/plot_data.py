"""The numbers behind a model's plots: its densities in one and two columns, and its calibration.

For a mixed graph they are those of the errors, since the covariates have no distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.prediction import predict
from fmog_cli.inference.queries import checked_latent, log_density, sample
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Edge
from fmog_cli.objective.floor import recording_step

MASSES = (0.95, 0.8, 0.5)  # inside the contours

_N_DRAWS, _MOST_ROWS = 4000, 600
_MOST_WORK = 4e7  # of conditioning: a few seconds


@dataclass(frozen=True)
class Curve:
    """A column's density `heights` at `grid`, both (n_points,), and the table's known `values` of it."""

    name: str
    grid: Vector
    heights: Vector
    values: Vector

    @property
    def n_outside(self) -> int:
        return int(np.sum((self.values < self.grid[0]) | (self.values > self.grid[-1])))


@dataclass(frozen=True)
class Surface:
    """A pair's log density (n_y, n_x), its `levels` that enclose `MASSES`, and some rows (n_rows, 2)."""

    names: Edge
    x: Vector
    y: Vector
    log_heights: Matrix
    levels: Vector
    points: Matrix


class PlotData:
    """`values` (n_rows, n_inputs) are a table's, and may have no rows. `rows` are a seeded few of them."""

    def __init__(self, density: Density, values: Matrix) -> None:
        self.density, rng = replace(density, regression=None), np.random.default_rng(0)
        self.errors = density.regression.errors(values).lower if density.regression else values
        checked_latent(self.density, self.errors)
        self._draws = sample(self.density, _N_DRAWS, rng)
        chosen = rng.permutation(len(values))[:_MOST_ROWS]
        self.rows = self.errors[chosen]
        self._steps = np.column_stack(
            [_steps_of_ties(values[:, at])[chosen] for at in range(len(density.columns))]
        )
        self._places = rng.random(self.rows.shape)

    def curve(self, name: str) -> Curve:
        grid = self._grid(name, 200)
        heights = np.exp(log_density(self.density.marginal([name]), grid[:, None]))
        return Curve(name, grid, heights, self._known(name))

    def surface(self, a: str, b: str) -> Surface:
        pair, own = self.density.marginal([a, b]), self.density.graph.positions([a, b])
        x, y = self._grid(a, 40), self._grid(b, 40)
        log_heights = log_density(pair, np.dstack(np.meshgrid(x, y)).reshape(-1, 2)).reshape(len(y), len(x))
        levels = np.quantile(log_density(pair, self._draws[:, own]), 1 - np.array(MASSES))
        return Surface((a, b), x, y, log_heights, levels, self.rows[:, own])

    def pairs(self, most: int) -> list[Edge]:
        """The edges by falling rank correlation under the model, and then the other pairs."""
        graph, ranks = self.density.graph, rankdata(self._draws, axis=0)
        strength = np.where(graph.adjacency(), np.abs(np.corrcoef(ranks.T)), -1)
        a, b = np.triu_indices(len(graph.nodes), 1)
        order = np.argsort(-strength[a, b], kind="stable")
        return [(graph.nodes[a[at]], graph.nodes[b[at]]) for at in order[:most]]

    def ranks_alone(self, names: Sequence[str]) -> list[Vector]:
        """For each column, its distribution function at its known cells. A true model makes them uniform."""
        return [self._spread_ranks(self.density.marginal([name]), name) for name in names]

    def ranks_given_the_rest(self, names: Sequence[str]) -> list[Vector] | None:
        """The same given each row's other cells, or None if that would take long."""
        sizes = {
            name: mixture.pool.layout.n_configs * len(own)
            for own, mixture in self.density.components.items()
            for name in own
        }
        if sum(sizes[name] for name in names) * len(self.rows) > _MOST_WORK:
            return None
        return [self._spread_ranks(self.density, name) for name in names]

    def _spread_ranks(self, density: Density, name: str) -> Vector:
        """A tied value stands for its whole step, so its rank is drawn between those of the step's ends."""
        own, at = self.density.graph.positions(density.columns), self.density.columns.index(name)
        known = ~np.isnan(self.rows[:, at])
        rows, steps = self.rows[known][:, own], self._steps[known, at]
        reach, is_tied = np.outer(steps / 2, np.equal(own, at)), steps > 0
        ranks = _ranks(density, rows - reach, name)
        highest = _ranks(density, (rows + reach)[is_tied], name)
        ranks[is_tied] += self._places[known, at][is_tied] * (highest - ranks[is_tied])
        return ranks

    def _known(self, name: str) -> Vector:
        column = self.errors[:, self.density.columns.index(name)]
        return column[~np.isnan(column)]

    def _grid(self, name: str, n_points: int) -> Vector:
        """Even steps over the model's bulk and the rows near it, with more where the model has its mass.

        If several rows lie further out, as in a column that is mostly 0, it spans the distinct values' bulk.
        """
        draws = _bulk(self._draws[:, self.density.columns.index(name)])
        quantiles = np.quantile(draws, np.linspace(0.005, 0.995, n_points))
        known, reach = self._known(name), np.ptp(quantiles) / 2
        shown = known[(known > quantiles[0] - reach) & (known < quantiles[-1] + reach)]
        if len(known) - len(shown) > 1:
            shown = np.append(shown, _bulk(np.unique(known)))
        low, high = shown.min(initial=quantiles[0]), shown.max(initial=quantiles[-1])
        span = high - low
        return np.union1d(np.linspace(low - span / 15, high + span / 15, n_points), quantiles)


def _bulk(values: Vector) -> Vector:
    """Without the few that are far from the rest, such as a wild cell, or draws from a level on one."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    near: Vector = values[np.abs(values - (low + high) / 2) <= 3 * (high - low)]
    return near


def _steps_of_ties(column: Vector) -> Vector:
    """(n_rows,): the column's recording step where a cell's value comes again, and else 0."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    step = recording_step(distinct) if len(distinct) > 1 else 0.0
    return np.where(np.isin(column, distinct[counts > 1]), step, 0.0)


def _ranks(density: Density, rows: Matrix, name: str) -> Vector:
    """Taken on z, where they are the same and no margin has to be integrated."""
    latent = density.to_latent(density.errors(rows))[0].lower
    of_z = replace(density, scaling=Scaling(np.zeros(rows.shape[1]), np.ones(rows.shape[1])), margins={})
    return predict(of_z, latent, [name], ()).cdf[:, 0] if len(latent) else np.empty(0)
