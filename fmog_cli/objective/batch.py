"""The rows that a likelihood is taken over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack
from fmog_cli.model.cells import Cells


@dataclass(frozen=True)
class Batch:
    """Standardised `cells`, and `rows` (n_rows, n_vars) with a typical point of each, to start from.

    `regressors` (n_rows, n_vars, most) are each column's own, standardised, and padded with zeros.
    """

    cells: Cells
    rows: Matrix
    regressors: Stack

    @classmethod
    def of(cls, rows: Matrix, cells: Cells | None = None) -> Self:
        return cls(Cells.of(rows) if cells is None else cells, rows, np.empty((*rows.shape, 0)))

    @cached_property
    def known(self) -> Mask:
        return ~np.isnan(self.rows)

    @cached_property
    def is_point(self) -> Mask:
        return np.ascontiguousarray(self.cells.is_point)

    def errors(self, delta: Matrix) -> Matrix:
        return self.rows - np.einsum("riq,iq->ri", self.regressors, delta) if delta.size else self.rows

    def take(self, rows: Indices) -> Self:
        return type(self)(self.cells[rows], self.rows[rows], self.regressors[rows])

    def columns(self, positions: Sequence[int]) -> Self:
        cells = self.cells.columns(positions)
        rows = cells.lower if self.rows is self.cells.lower else np.ascontiguousarray(self.rows[:, positions])
        return type(self)(cells, rows, self.regressors[:, positions])

    def ends(self) -> Self:
        """With the finite ends as its rows: all the lower ends, and under them the intervals' upper."""
        rows = np.vstack([self.cells.lower, np.where(self.is_point, np.nan, self.cells.upper)])
        cells = self.cells.map(lambda ends: np.vstack([ends, np.full_like(ends, np.nan)]))
        return type(self)(cells, np.where(np.isinf(rows), np.nan, rows), np.vstack([self.regressors] * 2))

    def between(self, ends: Matrix) -> Cells:
        """`ends` backwards: the cells, if their finite ends were moved to these."""
        lower, upper = np.split(ends, 2)
        upper = np.where(self.is_point, lower, np.where(np.isinf(self.cells.upper), np.inf, upper))
        return Cells(np.where(np.isinf(self.cells.lower), -np.inf, lower), upper, self.cells.is_category)
