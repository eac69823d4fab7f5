"""The training rows of one connected component, made ready for any candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.objective.encoding import Batch, Encoder
from fmog_cli.objective.floor import recording_steps, variance_floor
from fmog_cli.objective.least_squares import least_squares
from fmog_cli.objective.splines.pilot import Spline, fit_spline
from fmog_cli.spec.candidate import Candidate

_LINEAR = 2e-3  # of a column's variance
_FEWEST_TIES, _TIES_GAIN = 6, 0.02  # the gain is in nats a row
_ALL_DIRECTIONS = 300  # of all the margins together, whose curvature is one dense matrix
_LEAST_DIRECTIONS, _MOST_DIRECTIONS = 6, 16  # of each


@dataclass(frozen=True)
class ComponentDensity:
    """A component's share of a model: the `density` of its errors, and the `regression` that gives them."""

    density: Density
    regression: Regression

    def log_density(self, values: Matrix) -> Vector:
        own = [self.regression.arrows.columns.index(name) for name in self.density.columns]
        return log_density(self.density, self.regression.errors(values)[:, own])


@dataclass(frozen=True)
class ComponentData:
    """`values` (n_rows, n_inputs) are the whole table's, since a regressor may be in another component.

    Rows with the same number in `units` must not be parted between training and testing.
    """

    graph: Graph
    arrows: Arrows
    values: Matrix
    steps: Mapping[str, float]
    units: Indices

    def part(self, rows: Indices) -> Self:
        return replace(self, values=self.values[rows], units=self.units[rows])

    @property
    def varies(self) -> bool:
        """Whether each column has two different known values, and regressors that leave it a residual."""
        own = self.values[:, self._own]
        try:
            return bool(
                np.all(np.fmax.reduce(own, initial=-np.inf) > np.fmin.reduce(own, initial=np.inf))
                and self._ordinary
            )
        except InputError:
            return False

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self._errors)

    def nearly_linear(self) -> tuple[str, ...]:
        """The columns that the others all but determine. Margins would bend those relations."""
        rows = np.nan_to_num(self.plain.batch.rows)
        unexplained = 1 / np.diag(np.linalg.inv(rows.T @ rows / len(rows) + 1e-9 * np.eye(rows.shape[1])))
        return tuple(
            name for name, share in zip(self.graph.nodes, unexplained, strict=True) if share < _LINEAR
        )

    @cached_property
    def is_tied(self) -> Mask:
        """(n_vars,), where a narrow level on the commonest value would gain more than chance gives.

        Such a column's ties line up only if its coefficients are zero, so they would pull them there.
        """
        columns = [column[~np.isnan(column)] for column in self.values[:, self._own].T]
        counts = np.array([np.unique(column, return_counts=True)[1].max() for column in columns])
        shares, widths = counts / list(map(len, columns)), np.sqrt(variance_floor(self._steps))
        tied: Mask = (counts >= _FEWEST_TIES) & (shares * np.log(shares / widths) > _TIES_GAIN)
        return tied

    def encoder(self, candidate: Candidate) -> Encoder:
        if candidate.margins == "none":
            return self.plain
        identity, own = Spline.identity(self._n_directions), self._splines.items()
        return replace(
            self.plain,
            splines=tuple(identity if name in (candidate.straight or ()) else spline for name, spline in own),
        )

    def floor(self, encoder: Encoder) -> Vector:
        """That of z. A margin widens a rounding bin by at most its greatest slope."""
        caps = [np.exp(spline.log_cap) for spline in encoder.splines]
        return variance_floor(self._steps * (caps or 1)).astype(np.float32).astype(np.float64)

    def density(
        self, candidate: Candidate, names: tuple[str, ...], mixture: Mixture, transforms: Matrix
    ) -> ComponentDensity:
        """For a mixture over `names`, and transforms in the order of this component's own columns."""
        encoder, scale, own = self.encoder(candidate), self.scaling.scale, self._own
        theta, delta = np.hsplit(transforms, [encoder.n_theta])
        errors = encoder.batch.errors(delta)
        curves = {
            name: replace(spline.margin(row), bounds=_plausible(x))
            for name, spline, row, x in zip(self.graph.nodes, encoder.splines, theta, errors.T, strict=False)
            if name not in (candidate.straight or ())
        }

        coefficients, centre = np.zeros_like(self._ordinary.coefficients), self.scaling.centre.copy()
        for column, (at, of_regressors) in enumerate(self._regressor_scalings):
            change = scale[column] * delta[column, : len(at)] / of_regressors.scale
            coefficients[at, own[column]] = self._ordinary.coefficients[at, own[column]] + change
            centre[column] -= change @ of_regressors.centre
        density = Density(self.graph, Scaling(centre, scale), self.floor(encoder), {names: mixture}, curves)
        return ComponentDensity(density, Regression(self.arrows, coefficients))

    @cached_property
    def _own(self) -> list[int]:
        return [self.arrows.columns.index(name) for name in self.graph.nodes]

    @cached_property
    def _ordinary(self) -> Regression:
        return least_squares(self.arrows, self.values)

    @cached_property
    def _errors(self) -> Matrix:
        return self._ordinary.errors(self.values)[:, self._own]

    @cached_property
    def _steps(self) -> Vector:
        """In standard deviations."""
        return recording_steps(self.values[:, self._own], self.graph.nodes, self.steps) / self.scaling.scale

    @cached_property
    def _regressor_scalings(self) -> list[tuple[Indices, Scaling]]:
        places = [np.flatnonzero(own) for own in self.arrows.mask().T[self._own]]
        return [(at, Scaling.of(self.values[:, at])) for at in places]

    @cached_property
    def plain(self) -> Encoder:
        """The encoder with no margins."""
        # Which maximum a fit reaches can turn on the last bits of its input, and those change with a
        # column's units. This rounding, and the floor's, are far finer than the floor.
        rows = np.round(self.scaling.apply(self._errors) * 2**26) / 2**26
        regressors: Stack = np.zeros((*rows.shape, max(len(at) for at, _ in self._regressor_scalings)))
        for column, (at, scaling) in enumerate(self._regressor_scalings):
            regressors[:, column, : len(at)] = np.nan_to_num(scaling.apply(self.values[:, at]))
        return Encoder(Batch(np.ascontiguousarray(rows), regressors))

    @cached_property
    def _splines(self) -> dict[str, Spline]:
        columns = zip(
            self.graph.nodes, self.plain.batch.rows.T, self._steps.astype(np.float32).tolist(), strict=True
        )
        return {name: fit_spline(x[~np.isnan(x)], step, self._n_directions) for name, x, step in columns}

    @property
    def _n_directions(self) -> int:
        return min(max(_ALL_DIRECTIONS // len(self.graph.nodes), _LEAST_DIRECTIONS), _MOST_DIRECTIONS)


def _plausible(values: Vector) -> tuple[float, float]:
    """Twice as far from the middle as the least and the greatest of the known `values`."""
    distinct = np.unique(values[~np.isnan(values)])
    low, high = 2 * distinct[[0, -1]] - np.median(distinct)
    return float(low), float(high)
