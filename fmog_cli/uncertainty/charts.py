"""The parameters of a fitted model as vectors, with the exact gradient of what the fit maximised."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.combinations import Feature, against, features_of
from fmog_cli.fitting.full_information import GaussianLikelihood, is_exact
from fmog_cli.fitting.gradient import target_of
from fmog_cli.fitting.refit import warm_fits
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.tree.engine import is_definite
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density
from fmog_cli.model.rows import Rows
from fmog_cli.objective.target import Target
from fmog_cli.spec.record import FittedModel

_SAME_END = 1e-7  # the rounding of standardised cells is finer
_ON_FLOOR = 1.01  # times the floor
_AT_BOUNDARY = "the fit is at the boundary of the valid covariances"


class NoCurvatureError(Exception):
    """The message says why the curvature gives no standard errors."""


class Chart(Protocol):
    """Parameters that share no term of the likelihood with any others. The fit moved the first `n_fitted`."""

    point: Vector
    n_fitted: int

    def density(self, point: Vector) -> Density: ...

    def gradient(self, point: Vector) -> Vector: ...

    def pins(self) -> Matrix:
        """A curvature along the directions that change no density, and along no others."""


def charts_of(model: FittedModel, rows: Rows) -> Sequence[Chart]:
    """Of all the parameters. Raises `NoCurvatureError` if the fit is no smooth maximum."""
    density, searches = model.density, model.record.searches or ()
    is_whole = rows.blank_parents.any()
    fits = [] if is_whole or searches or density.arrows.curves else list(warm_fits(model, rows, Runtime()))
    has: dict[Feature, object] = {
        "an ensemble": any(search.chosen.members for search in searches),
        "a search": searches,
        "curves": density.arrows.curves,
        "drawn parents": is_whole and not is_exact(model.plan, density.arrows),
    }
    features = {feature for feature, is_there in has.items() if is_there}
    features.update(*(features_of(model.plan, candidate=fit.candidate) | fit.holds for fit in fits))
    for reason in against("observed or sandwich errors", features):
        raise NoCurvatureError(reason)
    for names, mixture in density.components.items():
        if not is_definite(mixture.pool.minus_diagonal(_ON_FLOOR * density.floor[density.positions(names)])):
            columns = listing(names, 4)
            raise NoCurvatureError(f"the fit of {columns} is on the variance floor, which is a boundary")
    if is_whole:
        return [FullInformationChart(density, rows)]
    return [ComponentChart(fit, density) for fit in fits]


class ComponentChart:
    """A component's parameters as one vector: the fit's own, and then its categories' inner thresholds.

    A fit holds the thresholds, but they too are estimates. The outer two of a coordinate only set its units.
    """

    def __init__(self, fit: ComponentFit, density: Density) -> None:
        self._fit, self._density, self._target = fit, density, target_of(fit.problem)
        self._parameters, nodes = self._target.parameters, fit.problem.graph.nodes
        self._inner = {
            name: kind
            for name in density.columns
            if isinstance(kind := density.types[name], Categorical)
            and kind.coordinates(name)[-1] in nodes
            and len(kind.thresholds[-1]) > 2
        }
        self._columns = [
            nodes.index(kind.coordinates(name)[-1])
            for name, kind in self._inner.items()
            for _ in kind.thresholds[-1][1:-1]
        ]
        fitted = self._parameters.point(fit.solution.mixture, fit.transforms)
        self.n_fitted = len(fitted)
        self.point = np.concatenate([fitted, *(kind.thresholds[-1][1:-1] for kind in self._inner.values())])

    def density(self, point: Vector) -> Density:
        """The other components stay as they are."""
        part, whole = self._fit.at(self._target, point[: self.n_fitted]).density(), self._density
        at = whole.positions(part.density.columns)
        centre = whole.scaling.centre.copy()
        regression = whole.regression
        centre[at] = part.density.scaling.centre
        if regression:
            regression = replace(regression, coefficients=regression.coefficients.copy())
            regression.coefficients[:, at] = part.regression.coefficients[:, at]
        components = whole.components | part.density.components
        scaling = replace(whole.scaling, centre=centre)
        return replace(whole, scaling=scaling, components=components, regression=regression).with_arrows(
            replace(whole.arrows, types=self._types(point))
        )

    def gradient(self, point: Vector) -> Vector:
        fitted, thresholds = np.split(point, [self.n_fitted])
        target = self._target_with(thresholds) if self._inner else self._target
        if (at := target.evaluate(fitted)) is None:
            raise NoCurvatureError(_AT_BOUNDARY)
        if not self._inner:
            return at.gradient
        d_ends = at.d_rows[:, self._columns] * self._is_end.reshape(len(at.d_rows), -1)
        return np.append(at.gradient, d_ends.sum(axis=0))

    @cached_property
    def _is_end(self) -> Mask:
        """(2, n_rows, n_thresholds), where each threshold is a cell's lower end, and its upper."""
        batch = self._target.likelihood.encoder.batch
        ends = np.array([batch.cells.lower, batch.cells.upper])[:, :, self._columns]
        centres = self._fit.data.scaling.centre[self._columns]
        is_end: Mask = np.abs(ends + centres - self.point[self.n_fitted :]) < _SAME_END
        return is_end

    def _target_with(self, thresholds: Vector) -> Target:
        encoder = self._target.likelihood.encoder
        cells = encoder.batch.cells
        changes = self._is_end * (thresholds - self.point[self.n_fitted :])
        moves = changes @ np.eye(len(cells.is_category))[self._columns]
        cells = replace(cells, lower=cells.lower + moves[0], upper=cells.upper + moves[1])
        encoder = replace(encoder, batch=replace(encoder.batch, cells=cells))
        return replace(self._target, likelihood=replace(self._target.likelihood, encoder=encoder))

    def pins(self) -> Matrix:
        """A simplex's logits may all rise together."""
        pins, at, logits = np.zeros((len(self.point),) * 2), self._parameters.weights, self._parameters.logits
        pins[at, at] = [logits.totals(unit) for unit in np.eye(logits.size)]
        return pins

    def _types(self, point: Vector) -> Types:
        types, left = self._density.types, iter(point[self.n_fitted :].tolist())
        moved = {}
        for name, kind in self._inner.items():
            first, *inner, last = kind.thresholds[-1]
            moved[name] = replace(
                kind, thresholds=(*kind.thresholds[:-1], (first, *(next(left) for _ in inner), last))
            )
        return replace(types, by_name={**types.by_name, **moved})


class FullInformationChart:
    """A whole Gaussian model, whose components are joined by blank parents."""

    def __init__(self, density: Density, rows: Rows) -> None:
        self._likelihood = GaussianLikelihood(density, rows)
        self.point = self._likelihood.origin()
        self.n_fitted = len(self.point)

    def density(self, point: Vector) -> Density:
        return self._likelihood.density(point)

    def gradient(self, point: Vector) -> Vector:
        if (at := self._likelihood.evaluate(point)) is None:
            raise NoCurvatureError(_AT_BOUNDARY)
        return at.gradient

    def pins(self) -> Matrix:
        return np.zeros((self.n_fitted, self.n_fitted))
