"""The directed part of a mixed graph: Y_i = sum_j b_ji V_j + E_i, over covariates and parents V_j."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from fmog_cli.arrays import Mask, Matrix


@dataclass(frozen=True)
class Arrows:
    """Every one of `covariates` points to every column, and each of `parents[child]` to that child.

    Tables of values have the `inputs` as their columns: the modelled ones, then the covariates.
    """

    columns: tuple[str, ...]
    covariates: tuple[str, ...]
    parents: Mapping[str, tuple[str, ...]]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.columns + self.covariates

    def mask(self) -> Mask:
        """(n_inputs, n_vars), true where the input is a regressor of the column."""
        regressors = [(*self.covariates, *self.parents.get(column, ())) for column in self.columns]
        return np.array([[name in own for own in regressors] for name in self.inputs])

    def order(self) -> list[int]:
        """The columns' positions, parents first. A cycle raises `graphlib.CycleError`."""
        sorter = TopologicalSorter({column: self.parents.get(column, ()) for column in self.columns})
        return [self.columns.index(name) for name in sorter.static_order()]


@dataclass(frozen=True)
class Regression:
    """`coefficients` (n_inputs, n_vars) are in the table's own units, and zero where there is no arrow.

    The arrows have no cycle, so the Jacobian from columns to errors is 1.
    """

    arrows: Arrows
    coefficients: Matrix

    def of_column(self, column: int) -> dict[str, float]:
        """The column's coefficients, by the names of its regressors."""
        regressors = np.flatnonzero(self.arrows.mask()[:, column])
        return {self.arrows.inputs[at]: float(self.coefficients[at, column]) for at in regressors}

    def errors(self, values: Matrix) -> Matrix:
        """E (n_rows, n_vars) from `values` (n_rows, n_inputs). It is NaN if it needs a value that is."""
        blank = np.isnan(values)
        errors = values[:, : len(self.arrows.columns)] - np.where(blank, 0, values) @ self.coefficients
        return np.where(blank @ self.arrows.mask(), np.nan, errors)

    def completed(self, values: Matrix, errors: Matrix) -> Matrix:
        """`values` (n_rows, n_inputs) with each blank column made from its regressors and its error."""
        values, mask = values.copy(), self.arrows.mask()
        for column in self.arrows.order():
            own, blank = mask[:, column], np.isnan(values[:, column])
            values[blank, column] = (
                values[blank][:, own] @ self.coefficients[own, column] + errors[blank, column]
            )
        return values
