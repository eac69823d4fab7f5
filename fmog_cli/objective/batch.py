"""The rows that a likelihood is taken over, with a typical point for each of their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.cells import Cells

_NEAR_THE_BOUND = 0.2  # the share of the other rows whose spacing is carried on beyond it


@dataclass(frozen=True)
class Batch:
    """Standardised `cells`, and `rows` (n_rows, n_vars) with a typical point of each, to start from.

    `regressors` (n_rows, n_vars, most) are each column's own, standardised, and padded with zeros.
    Rows with the same number in `patterns` are equal.
    """

    cells: Cells
    rows: Matrix
    regressors: Stack
    weights: Vector
    patterns: Indices

    @classmethod
    def of(cls, rows: Matrix, cells: Cells | None = None) -> Self:
        cells = Cells.of(rows) if cells is None else cells
        return cls(cells, rows, np.empty((*rows.shape, 0)), np.ones(len(rows)), np.arange(len(rows)))

    @cached_property
    def size(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def known(self) -> Mask:
        return ~np.isnan(self.rows)

    @cached_property
    def is_point(self) -> Mask:
        return np.ascontiguousarray(self.cells.is_point)

    @cached_property
    def point_weights(self) -> Matrix:
        """(n_rows, n_vars), the row's weight at each point, and 0 elsewhere."""
        return self.is_point * self.weights[:, None]

    def errors(self, delta: Matrix) -> Matrix:
        return self.rows - np.einsum("riq,iq->ri", self.regressors, delta) if delta.size else self.rows

    def take(self, rows: Indices) -> Self:
        return type(self)(
            self.cells[rows], self.rows[rows], self.regressors[rows], self.weights[rows], self.patterns[rows]
        )

    def merged(self) -> Self:
        """The same likelihood from fewer rows, if a quarter of them are repeats or have no weight."""
        totals = np.bincount(self.patterns, self.weights)
        if np.count_nonzero(totals) > 0.75 * len(self.rows):
            return self
        patterns, firsts = np.unique(self.patterns, return_index=True)
        is_kept = totals[patterns] > 0
        return replace(self.take(firsts[is_kept]), weights=totals[patterns[is_kept]].astype(np.float64))

    def columns(self, positions: Sequence[int]) -> Self:
        cells = self.cells.columns(positions)
        rows = cells.lower if self.rows is self.cells.lower else np.ascontiguousarray(self.rows[:, positions])
        return replace(self, cells=cells, rows=rows, regressors=self.regressors[:, positions])

    def ends(self) -> Self:
        """With the finite ends as its rows: all the lower ends, and under them the intervals' upper."""
        rows = np.vstack([self.cells.lower, np.where(self.is_point, np.nan, self.cells.upper)])
        cells = self.cells.map(lambda ends: np.vstack([ends, np.full_like(ends, np.nan)]))
        twice = self.take(np.tile(np.arange(len(self.rows)), 2))
        return replace(twice, cells=cells, rows=np.where(np.isinf(rows), np.nan, rows))

    def between(self, ends: Matrix) -> Cells:
        """`ends` backwards: the cells, if their finite ends were moved to these."""
        lower, upper = np.split(ends, 2)
        upper = np.where(self.is_point, lower, np.where(np.isinf(self.cells.upper), np.inf, upper))
        return Cells(np.where(np.isinf(self.cells.lower), -np.inf, lower), upper, self.cells.is_category)


def representative_points(cells: Cells) -> Matrix:
    """A typical point of each interval, for what needs plain numbers: scaling, starts and pilot margins.

    A category's is the mean of a standard normal within its thresholds.
    """
    if not cells.has_intervals:
        return cells.lower
    ends = zip(cells.is_category, cells.lower.T, cells.upper.T, strict=True)
    return np.column_stack(
        [(_mean_within if is_category else _uncensored)(*column_ends) for is_category, *column_ends in ends]
    )


def _mean_within(lower: Vector, upper: Vector) -> Vector:
    if np.isnan(lower).all():  # a fold can lack all the rare categories that the coordinate tells apart
        return np.random.default_rng(0).normal(size=len(lower))
    heights = np.exp(-(lower**2) / 2) - np.exp(-(upper**2) / 2)
    means: Vector = heights / np.sqrt(2 * np.pi) / np.exp(log_mass(lower, upper))
    return means


def _uncensored(lower: Vector, upper: Vector) -> Vector:
    """Midpoints, with the cells at a bound spread beyond it at random, as a normal tail would have them."""
    points = (np.where(np.isinf(lower), upper, lower) + np.where(np.isinf(upper), lower, upper)) / 2
    return -_spread_below(-_spread_below(points, np.isinf(lower)), np.isinf(upper))


def _spread_below(points: Vector, is_censored: Mask) -> Vector:
    others, n_censored = np.sort(points[~is_censored & ~np.isnan(points)]), int(is_censored.sum())
    if not (n_censored and len(others)):
        return points
    n_known, n_near = n_censored + len(others), int(_NEAR_THE_BOUND * len(others))
    bound = points[is_censored][0]
    (at_bound, near) = ndtri(np.array([n_censored, n_censored + n_near + 0.5]) / n_known)
    scores = ndtri((np.random.default_rng(0).permutation(n_censored) + 0.5) / n_known)
    spread = points.copy()
    spread[is_censored] = bound + (scores - at_bound) * (others[n_near] - bound) / (near - at_bound)
    return spread
