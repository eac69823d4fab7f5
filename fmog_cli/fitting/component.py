"""The training rows of one connected component, made ready for any candidate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pandas import DataFrame, factorize
from pandas.util import hash_pandas_object

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.truncated import truncated
from fmog_cli.model.cells import Cells
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.identification import confounded
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.model.rows import Rows
from fmog_cli.objective.batch import Batch, representative_points
from fmog_cli.objective.encoding import Encoder
from fmog_cli.objective.floor import CATEGORY_STEP, recording_step, variance_floor
from fmog_cli.objective.least_squares import two_stage
from fmog_cli.objective.splines.pilot import Spline, fit_spline
from fmog_cli.spec.candidate import Candidate

_LINEAR = 2e-3  # of a column's variance
_MANY = 10  # coordinates of one column
_RIDGES = np.array([1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 2, 4, 8])  # rows
_STEEPER = 1.5  # than at its usual value, where a margin makes a cell wider than the floor allows for
_ALL_DIRECTIONS = 300  # of all the margins together, whose curvature is one dense matrix
_LEAST_DIRECTIONS, _MOST_DIRECTIONS = 6, 16  # of each


@dataclass(frozen=True)
class ComponentDensity:
    """A component's share of a model: the `density` of its errors, and the `regression` that gives them."""

    density: Density
    regression: Regression

    def log_density(self, values: Matrix) -> Vector:
        at = list(map(self.regression.arrows.coordinates.index, self.density.columns))
        errors = self.regression.errors(values).columns(at)
        return DensityEngines.of(self.density).latent_log_density(*self.density.to_latent(errors))


def joined(graph: Graph, fitted: Sequence[ComponentDensity]) -> Density:
    """The density of all the columns, from one for each component."""
    arrows, parts = fitted[0].regression.arrows, [part.density for part in fitted]
    order = np.argsort([arrows.coordinates.index(name) for part in parts for name in part.columns])
    centre, scale, floor = np.hstack([(p.scaling.centre, p.scaling.scale, p.floor) for p in parts])[:, order]
    coefficients = np.sum([part.regression.coefficients for part in fitted], axis=0)
    return Density(
        graph,
        Scaling(centre, scale),
        floor,
        {names: mixture for part in parts for names, mixture in part.components.items()},
        {name: margin for part in parts for name, margin in part.margins.items()},
        Regression(arrows, coefficients) if arrows.mask().any() else None,
        arrows.types,
    )


@dataclass(frozen=True)
class ComponentData:
    """The `rows` have all the columns, since a regressor may be in another component, and fitted arrows.

    `graph` is over latent coordinates. `whole` is that of all the columns, which says what is an instrument.
    """

    graph: Graph
    rows: Rows
    whole: Graph

    def part(self, rows: Indices) -> Self:
        return replace(self, rows=self.rows.take(rows))

    @property
    def arrows(self) -> Arrows:
        return self.rows.arrows

    @cached_property
    def cells(self) -> Cells:
        return self.arrows.cells(self.rows.values).columns(self._coordinates)

    @property
    def varies(self) -> bool:
        """Whether each number has two different values, and regressors that leave it a residual."""
        try:
            numbers_vary = all(len(known) and np.ptp(known) for known in self._numbers.values())
            return bool(
                numbers_vary and not np.isnan(self._points).all(axis=0).any() and self._first_regression
            )
        except InputError:
            return False

    @cached_property
    def scaling(self) -> Scaling:
        """The coordinates of categories are standard as they are."""
        z_scores, is_category = Scaling.of(self._errors, self.rows.weights), self.cells.is_category
        return Scaling(np.where(is_category, 0, z_scores.centre), np.where(is_category, 1, z_scores.scale))

    @property
    def columns(self) -> list[str]:
        return columns_of(self.arrows, self.graph)

    @cached_property
    def wide_owners(self) -> Indices:
        """Numbers the columns with many categories from 1, at each of their coordinates but the last."""
        coordinates = [self.arrows.types.coordinates([name])[:-1] for name in self.columns]
        owners = {name: at for at, some in enumerate(coordinates, 1) if len(some) >= _MANY for name in some}
        return np.array([owners.get(name, 0) for name in self.graph.nodes])

    @property
    def has_regressors(self) -> bool:
        return bool(self.plain.batch.regressors.size)

    @property
    def ridge(self) -> float:
        """The rows with no correlation that a prior should add, by generalised cross-validation."""
        batch = self.plain.batch
        rows = np.nan_to_num(batch.rows)
        scatter = rows.T * batch.weights @ rows + 1e-12 * np.eye(rows.shape[1])
        variances = np.linalg.eigvalsh(scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter))))
        kept = batch.size / (batch.size + _RIDGES)
        shrunk = kept[:, None] * variances.clip(0) + 1 - kept[:, None] + 1e-15
        distances = np.sum(variances.clip(0) / shrunk, axis=1)
        of_new_rows = distances / np.maximum(1 - kept * distances / batch.size, 1e-9)
        return float(_RIDGES[np.argmin(np.log(shrunk).mean(axis=1) + np.log(of_new_rows))])

    @cached_property
    def is_instrumented(self) -> Mask:
        """The numbers with a confounded parent, whose slope a shape that is a little wrong would bias."""
        children = [child for _, child in confounded(self.arrows, self.whole)] if self.arrows.parents else []
        return np.isin(self.graph.nodes, children) & ~self.cells.is_category

    @property
    def is_held(self) -> Mask:
        """Those whose coefficients a fit with levels or margins leaves as least squares finds them."""
        return self.is_instrumented

    def nearly_linear(self) -> tuple[str, ...]:
        """The columns that the others all but determine. Margins would bend those relations."""
        rows = np.nan_to_num(self.plain.batch.rows)
        unexplained = 1 / np.diag(np.linalg.inv(rows.T @ rows / len(rows) + 1e-9 * np.eye(rows.shape[1])))
        is_linear = (unexplained < _LINEAR) & ~self.cells.is_category
        return tuple(np.array(self.graph.nodes)[is_linear].tolist())

    def encoder(self, candidate: Candidate) -> Encoder:
        if not (curved := self._curved(candidate)):
            return self.plain
        identity = Spline.identity(self._n_directions)
        return Encoder(self._untied, tuple(curved.get(name, identity) for name in self.graph.nodes))

    def floor(self, encoder: Encoder) -> Vector:
        """That of z, for a step as wide as a margin makes it at a usual value.

        An interval's chance is bounded anyway, and a floor that high would blur it where the margin is flat.
        """
        is_curved = np.isin(np.arange(len(self._steps)), encoder.curved)
        slopes = np.ones(len(is_curved))
        slopes[is_curved] = [self._usual_slopes[name] for name in np.array(self.graph.nodes)[is_curved]]
        slopes = np.where(self.cells.is_point.any(axis=0), slopes, np.minimum(slopes, 1))
        return variance_floor(self._steps * slopes).astype(np.float32).astype(np.float64)

    def density(
        self, candidate: Candidate, names: tuple[str, ...], mixture: Mixture, transforms: Matrix
    ) -> ComponentDensity:
        """For a mixture over `names`, and transforms in the order of this component's own columns."""
        encoder, scale, places = self.encoder(candidate), self.scaling.scale, self._coordinates
        theta, delta = np.hsplit(transforms, [encoder.n_theta])
        errors = encoder.batch.errors(delta)
        curves = {
            name: replace(spline.margin(row), bounds=_plausible(x))
            for name, spline, row, x in zip(self.graph.nodes, encoder.splines, theta, errors.T, strict=False)
            if name in self._curved(candidate)
        }

        coefficients = self.arrows.slopes() * np.isin(self.arrows.coordinates, self.graph.nodes)
        centre = self.scaling.centre.copy()
        for column, (at, of_regressors) in enumerate(self._regressor_scalings):
            change = scale[column] * delta[column, : len(at)] / of_regressors.scale
            coefficients[at, places[column]] = (
                self._first_regression.coefficients[at, places[column]] + change
            )
            centre[column] -= change @ of_regressors.centre
        density = Density(self.graph, Scaling(centre, scale), self.floor(encoder), {names: mixture}, curves)
        return ComponentDensity(density, Regression(self.arrows, coefficients))

    @cached_property
    def plain(self) -> Encoder:
        """The encoder with no margins."""
        # Which maximum a fit reaches can turn on the last bits of its input, and those change with a
        # column's units. This rounding, and the floor's, are far finer than the floor.
        rows = np.ascontiguousarray(np.round(self.scaling.apply(self._errors) * 2**26) / 2**26)
        cells = Cells.of(rows)
        if self.cells.has_intervals:
            cells = self.cells.map(
                lambda ends: rows + (ends - self._points) / self._error_scales / self.scaling.scale
            )
        regressors: Stack = np.zeros((*rows.shape, max(len(at) for at, _ in self._regressor_scalings)))
        for column, (at, scaling) in enumerate(self._regressor_scalings):
            regressors[:, column, : len(at)] = np.nan_to_num(scaling.apply(self._design[:, at]))
        used = self._design[:, self.arrows.term_mask()[:, self._coordinates].any(axis=1)]
        hashes = hash_pandas_object(DataFrame(np.hstack([self.cells.lower, used])), index=False)
        return Encoder(Batch(cells, rows, regressors, self.rows.weights, factorize(hashes)[0]))

    def _curved(self, candidate: Candidate) -> dict[str, Spline]:
        splines = self._splines if candidate.margins == "flexible" else {}
        return {name: spline for name, spline in splines.items() if name not in (candidate.straight or ())}

    @cached_property
    def _coordinates(self) -> list[int]:
        return list(map(self.arrows.coordinates.index, self.graph.nodes))

    @cached_property
    def _numbers(self) -> dict[str, Vector]:
        """The known values of each column of numbers, whose coordinate has its name."""
        names = np.array(self.graph.nodes)[~self.cells.is_category].tolist()
        columns = {name: self.rows.values[:, self.arrows.columns.index(name)] for name in names}
        return {name: column[~np.isnan(column)] for name, column in columns.items()}

    @cached_property
    def _points(self) -> Matrix:
        """Under curves, a category or a bound stands for a draw of the errors that would give it."""
        points = representative_points(self.cells)
        for at, name in enumerate(self.graph.nodes if self.cells.has_intervals else ()):
            if curves := self.arrows.curves.get(name):
                regressors, cells = self.arrows.regressors(self.rows.values), self.cells.columns([at])
                is_open = (np.isinf(cells.lower) | np.isinf(cells.upper))[:, 0] & ~cells.is_blank[:, 0]
                means, sds = curves.means(regressors), curves.scale * curves.spreads(regressors)
                low, high = (
                    (ends[:, 0] - means)[is_open] / sds[is_open] for ends in (cells.lower, cells.upper)
                )
                points[is_open, at] = (
                    means[is_open] + sds[is_open] * truncated(low, high, np.random.default_rng(0))[0]
                )
        return points

    @cached_property
    def _error_scales(self) -> Matrix:
        """Less by the curves' optimism, so that the errors are as large as those of new rows."""
        curves, spreads = self.arrows.curves, self._first_regression.spreads(self.rows.values)
        optimism = [curves[name].optimism if name in curves else 1 for name in self.graph.nodes]
        return np.asarray(spreads[:, self._coordinates] / optimism)

    @cached_property
    def _design(self) -> Matrix:
        return self.arrows.design(self.rows.values)

    @cached_property
    def _first_regression(self) -> Regression:
        """Where the coefficients start. Some fits hold them there, so it must be consistent."""
        return two_stage(self.arrows, self.rows.values, self.whole, self.rows.weights)[0]

    @cached_property
    def _errors(self) -> Matrix:
        errors: Matrix = self._points - self._first_regression.offsets(self.rows.values)[:, self._coordinates]
        return errors / self._error_scales

    @cached_property
    def _steps(self) -> Vector:
        """In standard deviations."""
        return self._recorded_steps / self.scaling.scale

    @property
    def _recorded_steps(self) -> Vector:
        steps = {
            name: self.rows.steps.get(name) or recording_step(known) for name, known in self._numbers.items()
        }
        return np.array([steps.get(name, CATEGORY_STEP) for name in self.graph.nodes])

    @cached_property
    def _regressor_scalings(self) -> list[tuple[Indices, Scaling]]:
        """Each coordinate's regressors, less the indicators of categories that these rows lack."""
        design = self._design[self.rows.weights > 0]
        varies = np.fmax.reduce(design) > np.fmin.reduce(design)
        places = [
            np.flatnonzero(is_used & varies) for is_used in self.arrows.free_mask().T[self._coordinates]
        ]
        return [(at, Scaling.of(self._design[:, at], self.rows.weights)) for at in places]

    @cached_property
    def _splines(self) -> dict[str, Spline]:
        columns = zip(
            self.graph.nodes, self.plain.batch.rows.T, self._steps.astype(np.float32).tolist(), strict=True
        )
        return {
            name: spline
            for name, x, step in columns
            if name in self._numbers and (spline := self._spline(name, x, step))
        }

    @cached_property
    def _usual_slopes(self) -> dict[str, float]:
        """Each pilot margin's, at the median one of the distinct values, with room for a joint fit."""
        rows = dict(zip(self.graph.nodes, self.plain.batch.rows.T, strict=True))
        return {
            name: _STEEPER * float(np.nanmedian(spline.pilot_slopes(np.unique(rows[name]))))
            for name, spline in self._splines.items()
        }

    @cached_property
    def _untied(self) -> Batch:
        """A recorded value is anywhere in its step. Where a margin is steep, ties are dealt out over that."""
        batch, rng = self.plain.batch, np.random.default_rng(0)
        shifts = np.zeros(batch.rows.shape)
        for name, spline in self._splines.items():
            x = batch.rows[:, (at := self.graph.nodes.index(name))]
            _, tie, counts = np.unique(x, return_inverse=True, return_counts=True)
            is_wide = (
                batch.is_point[:, at]
                & (counts[tie] > 1)
                & (spline.pilot_slopes(x) > self._usual_slopes[name])
            )
            shifts[:, at] = is_wide * self._steps[at].astype(np.float32) * (rng.random(len(x)) - 0.5)
        if not shifts.any():
            return batch
        patterns = np.where(shifts.any(axis=1), len(shifts) + np.arange(len(shifts)), batch.patterns)
        return replace(
            batch,
            cells=batch.cells.map(lambda ends: ends + shifts),
            rows=batch.rows + shifts,
            patterns=patterns,
        )

    def _spline(self, name: str, x: Vector, step: float) -> Spline | None:
        return fit_spline(x[~np.isnan(x)], self.rows.weights[~np.isnan(x)], step, self._n_directions)

    @property
    def _n_directions(self) -> int:
        return min(max(_ALL_DIRECTIONS // len(self._numbers), _LEAST_DIRECTIONS), _MOST_DIRECTIONS)


def columns_of(arrows: Arrows, component: Graph) -> list[str]:
    """Those whose latent coordinates it has."""
    return [name for name in arrows.columns if arrows.types.coordinates([name])[0] in component.nodes]


def _plausible(values: Vector) -> tuple[float, float]:
    """Twice as far from the middle as the extremes of the known `values`, but little beyond a wild one."""
    least, low, middle, high, most = np.quantile(np.unique(values[~np.isnan(values)]), np.linspace(0, 1, 5))
    below, above = (min(reach, reach / 10 + 10 * (high - low)) for reach in (middle - least, most - middle))
    return float(np.floor(least - below)), float(np.ceil(most + above))  # rounded, to give no cell away
