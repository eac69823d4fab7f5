"""A fitted density: independent mixtures over groups of standardised columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.graph import Graph
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Regression


@dataclass(frozen=True)
class Scaling:
    """x = (y - centre) / scale, with both (n_vars,)."""

    centre: Vector
    scale: Vector

    @classmethod
    def of(cls, values: Matrix) -> Self:
        """The z-scores of the known `values` (n_rows, n_vars), each column summed alone wherever it is."""
        columns = np.ascontiguousarray(values.T)
        return cls(np.nanmean(columns, axis=1), np.nanstd(columns, axis=1))

    def log_jacobian(self, rows: Matrix) -> Vector:
        """log p(y) - log p(x) for each of `rows` (n_rows, n_vars). Blanks have no part in it."""
        log_scale: Vector = np.sum(np.log(self.scale) * ~np.isnan(rows), axis=1)
        return -log_scale

    def apply(self, values: Matrix) -> Matrix:
        return (values - self.centre) / self.scale

    def undo(self, standardised: Matrix) -> Matrix:
        return standardised * self.scale + self.centre


@dataclass(frozen=True)
class Density:
    """p(y) = prod over components of their mixture's density at z, times the Jacobian from y to z.

    A mixed graph's `regression` turns the columns into errors, and otherwise the errors are the columns.
    They are scaled, and those with one of the `margins` are then transformed by it, which gives z.

    `components` maps the columns of each connected component, in its pool's order, to their mixture.
    `floor` (n_vars,) is the variance floor of z, in the order of `graph.nodes`.
    """

    graph: Graph
    scaling: Scaling
    floor: Vector
    components: dict[tuple[str, ...], Mixture]
    margins: Mapping[str, Margin] = field(default_factory=dict)
    regression: Regression | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.graph.nodes

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a table must supply: the modelled ones, then any covariates."""
        return self.regression.arrows.inputs if self.regression else self.columns

    def marginal(self, names: Sequence[str]) -> Self:
        """The density of a few columns' errors."""
        at = self.graph.positions(names)
        components = {
            tuple(own[column] for column in columns): mixture.marginal(columns)
            for own, mixture in self.components.items()
            if (columns := [column for column, name in enumerate(own) if name in names])
        }
        scaling = Scaling(self.scaling.centre[at], self.scaling.scale[at])
        margins = {name: margin for name, margin in self.margins.items() if name in names}
        return type(self)(self.graph.subgraph(names), scaling, self.floor[at], components, margins)

    def to_latent(self, values: Matrix) -> tuple[Matrix, Vector]:
        """z (n_rows, n_vars) for `values` (n_rows, n_inputs), and the log Jacobian of each row's known z."""
        rows = self.scaling.apply(self.regression.errors(values) if self.regression else values)
        log_jacobian = self.scaling.log_jacobian(rows)
        for at, margin in zip(self.graph.positions(self.margins), self.margins.values(), strict=True):
            log_jacobian += np.nan_to_num(np.log(margin.slope(rows[:, at])))
            rows[:, at] = margin.apply(rows[:, at])
        return rows, log_jacobian

    def to_errors(self, latent: Matrix) -> Matrix:
        """The errors (n_rows, n_vars), in the table's own units, that have these z."""
        rows = latent.copy()
        for at, margin in zip(self.graph.positions(self.margins), self.margins.values(), strict=True):
            rows[:, at] = margin.undo(rows[:, at])
        return self.scaling.undo(rows)

    def completed(self, values: Matrix, errors: Matrix) -> Matrix:
        """`values` (n_rows, n_inputs) with each blank made from its error in `errors` (n_rows, n_vars)."""
        if self.regression:
            return self.regression.completed(values, errors)
        return np.where(np.isnan(values), errors, values)
