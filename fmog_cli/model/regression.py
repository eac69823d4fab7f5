"""The directed part of a mixed graph: Y_i = sum_j b_ji V_j + E_i, over covariates and parents V_j."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np

from fmog_cli.arrays import Mask, Matrix
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.types import Types


@dataclass(frozen=True)
class Arrows:
    """Every one of `covariates` points to every column, and each of `parents[child]` to that child.

    Tables of values have the `inputs` as their columns: the modelled ones, then the covariates. By their
    `types`, the inputs give the regressors, or `terms`, and the modelled ones give latent `coordinates`.
    """

    columns: tuple[str, ...]
    covariates: tuple[str, ...]
    parents: Mapping[str, tuple[str, ...]]
    types: Types = field(default_factory=Types)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.columns + self.covariates

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.types.coordinates(self.columns)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.types.terms(self.inputs))

    def cells(self, values: Matrix) -> Cells:
        return self.types.encode(self.columns, values[:, : len(self.columns)])

    def design(self, values: Matrix) -> Matrix:
        """(n_rows, n_terms)."""
        return self.types.design(self.inputs, values)

    def term_mask(self) -> Mask:
        """`mask` for the terms and the coordinates."""
        sources = [self.inputs.index(name) for name in self.types.terms(self.inputs).values()]
        return self.mask()[sources][:, self.types.owners(self.columns)]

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
    """`coefficients` (n_terms, n_coordinates) are in the table's own units, and zero where there is no arrow.

    The arrows have no cycle, so the Jacobian from columns to errors is 1.
    """

    arrows: Arrows
    coefficients: Matrix

    def of_column(self, coordinate: int) -> dict[str, float]:
        """The coordinate's coefficients, by the names of its regressors."""
        terms, own = self.arrows.terms, np.flatnonzero(self.arrows.term_mask()[:, coordinate])
        return {terms[at]: float(self.coefficients[at, coordinate]) for at in own}

    def offsets(self, values: Matrix) -> Matrix:
        """What the regressors add to each coordinate. It is NaN if it needs a value that is."""
        design = self.arrows.design(values)
        blank = np.isnan(design)
        return np.where(
            blank @ self.arrows.term_mask(), np.nan, np.where(blank, 0, design) @ self.coefficients
        )

    def errors(self, values: Matrix) -> Cells:
        offsets = self.offsets(values)
        return self.arrows.cells(values).map(lambda ends: ends - offsets)
