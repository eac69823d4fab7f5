"""The directed part of a mixed graph: Y_i = m_i(V) + s_i(V) E_i, for covariates and parents V."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.types import Types
from fmog_cli.model.curves import MEAN, Curves, Regressors


@dataclass(frozen=True)
class Arrows:
    """Each of `parents[child]` points to that child. A covariate that is no parent points to every column.

    Tables of values have the `inputs` as their columns: the modelled ones, then the covariates. By their
    `types`, the inputs give the regressors, or `terms`, and the modelled ones give latent `coordinates`.

    A column that is `intervened` on has its values set from outside. They act on its children, and say
    nothing of its own error or its parents. A coordinate with `curves` has those in place of straight lines.
    """

    columns: tuple[str, ...]
    covariates: tuple[str, ...]
    parents: Mapping[str, tuple[str, ...]]
    types: Types = field(default_factory=Types)
    intervened: tuple[str, ...] = ()
    curves: Mapping[str, Curves] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.columns + self.covariates

    @property
    def shared_covariates(self) -> tuple[str, ...]:
        """Those in every equation, which `parents` does not name."""
        named = {name for inputs in self.parents.values() for name in inputs}
        return tuple(name for name in self.covariates if name not in named)

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.types.coordinates(self.columns)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.types.terms(self.inputs))

    @property
    def sources(self) -> Indices:
        """For each term, the position of its input."""
        inputs = self.inputs
        return np.repeat(np.arange(len(inputs)), [len(self.types[name].terms(name)) for name in inputs])

    def joins(self, pair: tuple[str, str]) -> bool:
        """Whether one of two columns is a parent of the other."""
        a, b = pair
        return a in self.parents.get(b, ()) or b in self.parents.get(a, ())

    def descendants(self, names: Iterable[str]) -> list[str]:
        """The columns that arrows lead to from any of the inputs `names`."""
        mask, is_start = self.mask(), np.isin(self.inputs, list(names))
        is_reached = np.zeros_like(is_start)
        for column in self.order():
            is_reached[column] = (mask[:, column] & (is_start | is_reached)).any()
        return [self.inputs[at] for at in np.flatnonzero(is_reached)]

    def cells(self, values: Matrix) -> Cells:
        modelled = values[:, : len(self.columns)]
        return self.types.encode(
            self.columns, np.where(self.observed(values), modelled, np.nan) if self.intervened else modelled
        )

    def observed(self, values: Matrix) -> Mask:
        """(n_rows, n_vars), the modelled cells that are evidence: neither blank nor set."""
        return ~np.isnan(values[:, : len(self.columns)]) & ~np.isin(self.columns, self.intervened)

    def needed(self, values: Matrix, wanted: Mask | None = None) -> Mask:
        """(n_rows, n_inputs), the blanks from which arrows lead, through blanks, to an observed cell.

        The `wanted` cells, which are broadcast to (n_rows, n_vars), count as observed ones do.
        """
        needed, is_blank = np.zeros(values.shape, dtype=np.bool_), np.isnan(values)
        if (self.parents or self.covariates) and is_blank.any():
            mask, matters = self.mask(), self.observed(values) | (False if wanted is None else wanted)
            for column in self.order()[::-1]:
                inputs = np.flatnonzero(mask[:, column])
                needed[:, inputs] |= is_blank[:, inputs] & (matters[:, [column]] | needed[:, [column]])
        return needed

    def design(self, values: Matrix) -> Matrix:
        """(n_rows, n_terms)."""
        return self.types.design(self.inputs, values)

    def term_mask(self) -> Mask:
        """`mask` for the terms and the coordinates."""
        return self.mask()[self.sources][:, self.types.owners(self.columns)]

    def free_mask(self) -> Mask:
        """`term_mask` for the coefficients that are fitted with the errors' density: those of no curves."""
        return self.term_mask() & ~np.isin(self.coordinates, list(self.curves))

    def slopes(self) -> Matrix:
        """(n_terms, n_coordinates), the average slopes of the curves, and zero elsewhere."""
        slopes, terms = np.zeros((len(self.terms), len(self.coordinates))), self.terms
        for name, curves in self.curves.items():
            slopes[:, self.coordinates.index(name)] = [curves.slopes.get(term, 0) for term in terms]
        return slopes

    def kept_mask(self) -> Mask:
        """`term_mask` without the terms that curves leave out of their mean."""
        return np.logical_or(self.free_mask(), self.slopes())

    def regressors(self, values: Matrix) -> Regressors:
        return dict(zip(self.terms, self.design(values).T, strict=True))

    def beyond(self, values: Matrix) -> dict[str, Mask]:
        """For each term of some curves, the rows in which it is outside their knots."""
        regressors, beyond = self.regressors(values), dict[str, Mask]()
        smooths = (
            one for curves in self.curves.values() for one in curves.mean.smooths + curves.spread.smooths
        )
        for name, knots in (side for smooth in smooths for side in smooth.knots.items() if side[0] != MEAN):
            beyond[name] = (
                beyond.get(name, False) | (regressors[name] < knots[0]) | (regressors[name] > knots[-1])
            )
        return beyond

    def without_curves(self, coordinates: Collection[str]) -> Self:
        return replace(
            self, curves={name: one for name, one in self.curves.items() if name not in coordinates}
        )

    def mask(self) -> Mask:
        """(n_inputs, n_vars), true where the input is a regressor of the column."""
        shared = self.shared_covariates
        regressors = [{*shared, *self.parents.get(column, ())} for column in self.columns]
        mask: Mask = np.array([[name in inputs for inputs in regressors] for name in self.inputs])
        mask[:, np.isin(self.columns, self.intervened)] = False
        return mask

    def order(self) -> list[int]:
        """The columns' positions, parents first. A cycle raises `graphlib.CycleError`."""
        sorter = TopologicalSorter({column: self.parents.get(column, ()) for column in self.columns})
        return [self.columns.index(name) for name in sorter.static_order() if name in self.columns]


@dataclass(frozen=True)
class Regression:
    """`coefficients` (n_terms, n_coordinates) are in the table's own units, and zero where there is no arrow.

    Under curves they are only the average slopes. The arrows have no cycle, so the Jacobian from columns to
    errors is 1 over the `spreads`.
    """

    arrows: Arrows
    coefficients: Matrix

    def of_column(self, coordinate: int) -> dict[str, float]:
        """The coordinate's coefficients, by the names of its regressors."""
        terms, own = self.arrows.terms, np.flatnonzero(self.arrows.term_mask()[:, coordinate])
        return {terms[at]: float(self.coefficients[at, coordinate]) for at in own}

    def intervened(self, columns: tuple[str, ...]) -> Self:
        """Without the arrows into `columns`, or the covariates that had no others."""
        old = self.arrows.without_curves(self.arrows.types.coordinates(columns))
        parents = {child: inputs for child, inputs in old.parents.items() if child not in columns}
        used = {*old.columns, *old.shared_covariates}.union(*parents.values())
        covariates = tuple(name for name in old.covariates if name in used)
        arrows = replace(old, covariates=covariates, parents=parents, intervened=old.intervened + columns)
        is_kept = np.isin(old.inputs, arrows.inputs)[old.sources]
        return type(self)(arrows, self.coefficients[is_kept] * arrows.term_mask())

    def offsets(self, values: Matrix) -> Matrix:
        """What the regressors add to each coordinate. It is NaN if it needs a value that is."""
        design = self.arrows.design(values)
        blank = np.isnan(design)
        offsets = np.where(blank, 0, design) @ self.coefficients
        for name, curves in self.arrows.curves.items():
            offsets[:, self.arrows.coordinates.index(name)] = curves.means(self.arrows.regressors(values))
        return np.where(blank @ self.arrows.term_mask(), np.nan, offsets)

    def spreads(self, values: Matrix) -> Matrix:
        """What each coordinate's error is multiplied by."""
        spreads = np.ones((len(values), self.coefficients.shape[1]))
        for name, curves in self.arrows.curves.items():
            spreads[:, self.arrows.coordinates.index(name)] = curves.spreads(self.arrows.regressors(values))
        return spreads

    def errors(self, values: Matrix) -> Cells:
        offsets, spreads = self.offsets(values), self.spreads(values)
        return self.arrows.cells(values).map(lambda ends: (ends - offsets) / spreads)
