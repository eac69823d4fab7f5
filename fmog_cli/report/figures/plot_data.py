"""The numbers behind a model's plots: rows drawn from it, and its densities in one and two columns.

For a mixed graph the densities are those of the errors, since the covariates have no distribution.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.queries import check_declared, check_rows, log_density, sample
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Edge
from fmog_cli.report.predictions import sampled
from fmog_cli.report.text.parameters import has_regressors

MASSES = (0.95, 0.8, 0.5)  # inside the contours

_N_DRAWS, _N_TYPED_DRAWS, _MOST_ROWS = 4000, 20_000, 600


class Curve(NamedTuple):
    """A column's density `heights` at `grid`, both (n_points,), and the table's `values` of it.

    Those leave out the cells at a bound. Each has one of the `shares` of all the known cells' weight.
    """

    grid: Vector
    heights: Vector
    values: Vector
    shares: Vector

    @property
    def n_outside(self) -> int:
        return int(np.sum((self.values < self.grid[0]) | (self.values > self.grid[-1])))


class Surface(NamedTuple):
    """A pair's log density (n_y, n_x), its `levels` that enclose `MASSES`, and some rows (n_rows, 2)."""

    x: Vector
    y: Vector
    log_heights: Matrix
    levels: Vector
    points: Matrix


class PlotData:
    """`values` (n_rows, n_inputs) are a table's, and may have no rows. `chosen` draws a few by their weights.

    `draws` are rows from the `density`, with the covariates of the table's rows. If there are none to take,
    the `density` is that of the errors, with a continuous column for each latent coordinate.
    """

    def __init__(self, density: Density, values: Matrix, weights: Vector | None = None) -> None:
        # What a score would refuse is refused. But a blank regressor only hides the errors that need it.
        check_declared(density.arrows, values)
        errors = values[:, density.types.owners(density.columns)] - density.offsets(values)
        check_rows(density.of_errors(), errors / density.spreads(values))
        weights, n_columns = np.ones(len(values)) if weights is None else weights, len(density.columns)
        is_usable = ~np.isnan(values[:, n_columns:]).any(axis=1)
        if density.arrows.covariates and not is_usable.any():
            density = density.of_errors()
            values, weights = np.empty((0, len(density.columns))), np.empty(0)
        self.density, self.values, self.weights = density, values, weights
        self.chosen = sampled(weights, _MOST_ROWS)
        self._of_errors, self._offsets = density.of_errors(), density.offsets(values)
        self._spreads = density.spreads(values)

        n_draws = _N_TYPED_DRAWS if density.types.by_name else _N_DRAWS
        self._drawn_errors = sample(self._of_errors, n_draws, np.random.default_rng(0))
        given = np.full((n_draws, len(density.inputs)), np.nan)
        if density.arrows.covariates:
            sources = np.resize(sampled(weights[is_usable], n_draws), n_draws)
            given[:, n_columns:] = values[is_usable][sources, n_columns:]
        self.draws = density.completed(given, self._drawn_errors)

    def curve(self, name: str) -> Curve:
        """Of a column of numbers, between its bounds."""
        (low, high), errors = self._limits(name), self._errors(name)
        grid = np.unique(self._grid(name, 200).clip(low, high))
        heights = np.exp(log_density(self._of_errors.marginal([name]), grid[:, None]))
        is_inside = (errors > low) & (errors < high)
        shares = self.weights[is_inside] / self.weights[~np.isnan(errors)].sum()
        return Curve(grid, heights, errors[is_inside], shares)

    def surface(self, a: str, b: str) -> Surface:
        """Of two columns of numbers, before any rounding or bounds."""
        pair = self._of_errors.marginal([a, b])
        drawn = self._drawn_errors[:_N_DRAWS, self.density.positions([a, b])]
        x, y = self._grid(a, 40), self._grid(b, 40)
        log_heights = log_density(pair, np.dstack(np.meshgrid(x, y)).reshape(-1, 2)).reshape(len(y), len(x))
        levels = np.quantile(log_density(pair, drawn), 1 - np.array(MASSES))
        points = np.column_stack([self._errors(a), self._errors(b)])[self.chosen]
        return Surface(x, y, log_heights, levels, points)

    def pairs(self, most: int) -> list[Edge]:
        """The edges by falling rank correlation of their errors under the model, and then the other pairs."""
        graph, ranks = self.density.graph, rankdata(self._drawn_errors, axis=0)
        firsts = np.unique(self.density.types.owners(graph.nodes), return_index=True)[1]
        strength = np.abs(np.atleast_2d(np.corrcoef(ranks.T)))
        strength = np.maximum.reduceat(np.maximum.reduceat(strength, firsts), firsts, axis=1)
        a, b = np.triu_indices(len(graph.nodes), 1)
        order = np.argsort(-np.where(graph.adjacency(), strength, -1)[a, b], kind="stable")
        return [(graph.nodes[a[at]], graph.nodes[b[at]]) for at in order[:most]]

    def _limits(self, name: str) -> tuple[float, float]:
        """Between which a column's errors are not at a bound."""
        kind = self.density.types[name]
        if not isinstance(kind, Continuous) or has_regressors(self.density, name):
            return -np.inf, np.inf
        return kind.lower + kind.half_width, kind.upper - kind.half_width

    def _errors(self, name: str) -> Vector:
        """The table's. With regressors, that of a cell at a bound is drawn from those that would give it."""
        (at,) = self.density.positions([name])
        column, offsets = self.values[:, self.density.columns.index(name)], self._offsets[:, at]
        errors: Vector = (column - offsets) / self._spreads[:, at]
        if has_regressors(self.density, name):
            cells = self.density.types.encode([name], column[:, None])
            low, high = ((ends[:, 0] - offsets) / self._spreads[:, at] for ends in (cells.lower, cells.upper))
            first, last = np.searchsorted(drawn := np.sort(self._drawn_errors[:, at]), [low, high])
            is_censored = np.isinf(high - low) & (first < last)
            picks = np.random.default_rng(at).integers(first[is_censored], last[is_censored])
            errors[is_censored] = drawn[picks]
        return errors

    def _grid(self, name: str, n_points: int) -> Vector:
        """Even steps over the model's bulk and the rows near it, with more where the model has its mass.

        If several rows lie further out, as in a column that is mostly 0, it spans the distinct values' bulk.
        """
        (least, most), drawn = self._limits(name), self._drawn_errors[:, self.density.coordinates.index(name)]
        inside, known = drawn[(drawn > least) & (drawn < most)], self._errors(name)
        bulk = _bulk(inside if len(inside) > 2 else drawn)
        quantiles = np.quantile(bulk, np.linspace(0.005, 0.995, n_points))
        known, reach = known[~np.isnan(known)], np.ptp(quantiles) / 2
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
