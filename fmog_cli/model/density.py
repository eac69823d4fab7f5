"""A fitted density: independent mixtures over groups of standardised columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.types import Types
from fmog_cli.model.draws import Draws
from fmog_cli.model.graph import Graph
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Arrows, Regression


@dataclass(frozen=True)
class Scaling:
    """x = (y - centre) / scale, with both (n_vars,)."""

    centre: Vector
    scale: Vector

    @classmethod
    def of(cls, values: Matrix, weights: Vector | float = 1.0) -> Self:
        """The z-scores of the known `values` (n_rows, n_vars), each column summed alone wherever it is."""
        columns = np.ascontiguousarray(values.T)
        totals = np.sum(~np.isnan(columns) * weights, axis=1)
        centre = np.nansum(columns * weights, axis=1) / totals
        return cls(centre, np.sqrt(np.nansum((columns - centre[:, None]) ** 2 * weights, axis=1) / totals))

    @classmethod
    def of_design(cls, design: Matrix) -> Self:
        """The same for regressors, some of which may be constant."""
        z_scores = cls.of(design)
        return cls(z_scores.centre, np.where(z_scores.scale > 0, z_scores.scale, 1))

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

    By its type, each cell stands for a point or an interval of its column's latent coordinates. A continuous
    column is its own coordinate. A mixed graph's `regression` turns the coordinates into errors. These are
    scaled, and those with one of the `margins` are then transformed by it, which gives z.

    `components` maps the coordinates of each connected component, in its pool's order, to their mixture.
    `scaling` and the variance `floor` of z are in the order of `coordinates`.

    With the `draws` of a posterior, these parameters are its mode, and answers average over the draws.
    """

    graph: Graph
    scaling: Scaling
    floor: Vector
    components: dict[tuple[str, ...], Mixture]
    margins: Mapping[str, Margin] = field(default_factory=dict)
    regression: Regression | None = None
    types: Types = field(default_factory=Types)
    draws: Draws | None = None
    keeps_slivers: bool = False  # in its means and standard deviations, as in files of formats 1 and 2

    @property
    def columns(self) -> tuple[str, ...]:
        return self.graph.nodes

    @property
    def arrows(self) -> Arrows:
        return self.regression.arrows if self.regression else Arrows(self.columns, (), {}, self.types)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a table must supply: the modelled ones, then any covariates."""
        return self.arrows.inputs

    @cached_property
    def coordinates(self) -> tuple[str, ...]:
        return self.types.coordinates(self.columns)

    def positions(self, coordinates: Iterable[str]) -> list[int]:
        return [self.coordinates.index(name) for name in coordinates]

    def coordinates_of(self, column: str) -> list[int]:
        return self.positions(self.types.coordinates([column]))

    def with_arrows(self, arrows: Arrows) -> Self:
        """For arrows that differ from its own only in their thresholds and curves."""
        regression = self.regression and replace(self.regression, arrows=arrows)
        return replace(self, types=arrows.types, regression=regression)

    def of_errors(self) -> Self:
        """The density of the coordinates' errors, as continuous columns."""
        graph = self.types.latent_graph(self.graph)
        return replace(self, graph=graph, regression=None, types=Types(), draws=None)

    def intervened(self, names: Iterable[str]) -> Self:
        """The density when these inputs are set, by the values that each row then gives them.

        That cuts a column's incoming arrows, and its edges, since its error is then unseen and acts on
        nothing. A covariate has neither, so setting it is the same as knowing it. Covariates that pointed
        only to the set columns are no longer inputs.
        """
        columns = tuple(name for name in names if name in self.columns)
        if not columns:
            return self
        none = Regression(self.arrows, np.zeros(self.arrows.term_mask().shape))
        draws = self.draws and replace(self.draws, intervened=self.draws.intervened + columns)
        return replace(self, regression=(self.regression or none).intervened(columns), draws=draws)

    def marginal(self, names: Sequence[str]) -> Self:
        """The density of a few columns, as they would be with every regressor at zero."""
        kept = self.types.coordinates(names)
        components = {
            tuple(in_component[column] for column in columns): mixture.marginal(columns)
            for in_component, mixture in self.components.items()
            if (columns := [column for column, name in enumerate(in_component) if name in kept])
        }
        at = self.positions(kept)
        scaling = Scaling(self.scaling.centre[at], self.scaling.scale[at])
        margins = {name: margin for name, margin in self.margins.items() if name in kept}
        graph = self.graph.subgraph(names)
        return type(self)(graph, scaling, self.floor[at], components, margins, types=self.types)

    def offsets(self, values: Matrix) -> Matrix:
        """What the regressors add to each coordinate, for `values` (n_rows, n_inputs)."""
        return (
            self.regression.offsets(values) if self.regression else np.zeros((len(values), len(self.floor)))
        )

    def spreads(self, values: Matrix) -> Matrix:
        return self.regression.spreads(values) if self.regression else np.ones((len(values), len(self.floor)))

    def errors(self, values: Matrix) -> Cells:
        return self.regression.errors(values) if self.regression else self.arrows.cells(values)

    def to_latent(self, errors: Cells, values: Matrix | None = None) -> tuple[Cells, Vector]:
        """z, and the log Jacobian of each row's points: from the errors, or from their rows' `values`."""
        scaled = errors.map(self.scaling.apply)
        points = np.where(scaled.is_point, scaled.lower, np.nan)
        log_jacobian = self.scaling.log_jacobian(points)
        if values is not None and self.arrows.curves:
            log_jacobian -= np.log(self.spreads(values)).sum(axis=1, where=scaled.is_point)
        for at, margin in zip(self.positions(self.margins), self.margins.values(), strict=True):
            log_jacobian += np.nan_to_num(np.log(margin.slope(points[:, at])))
        return scaled.map(lambda ends: self._through_margins(ends, Margin.apply)), log_jacobian

    def to_errors(self, latent: Matrix) -> Matrix:
        """The errors (n_rows, n_coordinates), in the table's own units, that have these z."""
        return self.scaling.undo(self._through_margins(latent, Margin.undo))

    def completed(self, values: Matrix, errors: Matrix) -> Matrix:
        """`values` (n_rows, n_inputs) with each blank made from its regressors and its `errors`."""
        values, offsets, arrows = values.copy(), self.offsets(values), self.arrows
        errors = errors * self.spreads(values) if arrows.curves else errors  # no parent moves a spread
        for column in arrows.order():
            name, blank = self.columns[column], np.isnan(values[:, column])
            if arrows.parents.get(name):
                offsets = self.offsets(values)
            at = self.coordinates_of(name)
            values[blank, column] = self.types[name].decode((offsets[:, at] + errors[:, at])[blank])
        return values

    def _through_margins(self, rows: Matrix, way: Callable[[Margin, Vector], Vector]) -> Matrix:
        rows = rows.copy()
        for at, margin in zip(self.positions(self.margins), self.margins.values(), strict=True):
            rows[:, at] = way(margin, rows[:, at])
        return rows
