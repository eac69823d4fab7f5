"""The parameters of a fitted model as vectors, with the exact gradient of what the fit maximised."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.full_information import GaussianLikelihood
from fmog_cli.fitting.gradient import target_of
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density
from fmog_cli.objective.logits import Weights
from fmog_cli.uncertainty.refit import Refit, with_types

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


class ComponentChart:
    """A component's parameters as one vector: the fit's own, and then its categories' inner thresholds.

    A fit holds the thresholds, but they too are estimates. The outer two of a coordinate only set its units.
    """

    def __init__(self, refit: Refit, density: Density) -> None:
        self._refit, self._density, self._target = refit, density, target_of(refit.problem)
        self._parameters, nodes = self._target.parameters, refit.problem.graph.nodes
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
        own = self._parameters.point(refit.mixture, refit.transforms)
        self.n_fitted = len(own)
        self.point = np.concatenate([own, *(kind.thresholds[-1][1:-1] for kind in self._inner.values())])

    def density(self, point: Vector) -> Density:
        own = point[: self.n_fitted]
        mixture, transforms = self._parameters.mixture(own), self._parameters.transforms_of(own)
        moved = replace(self._refit, mixture=mixture, transforms=transforms)
        return with_types(moved.within(self._density), self._types(point))

    def gradient(self, point: Vector) -> Vector:
        own, thresholds = np.split(point, [self.n_fitted])
        problem = self._refit.with_thresholds(self._types(point)).problem if self._inner else None
        target = target_of(problem) if problem else self._target
        if (at := target.evaluate(own)) is None:
            raise NoCurvatureError(_AT_BOUNDARY)
        if problem is None:
            return at.gradient
        parameters, logits = self._parameters, self._parameters.logits
        weights = Weights(logits, logits.normalised(own[parameters.weights]))
        found = target.likelihood.evaluate(parameters.pool(own), weights, parameters.transforms_of(own))
        cells = problem.encoder.batch.cells
        is_there = np.vstack([cells.lower, cells.upper])[:, self._columns] == thresholds
        return np.append(at.gradient, np.sum(found.of_z.rows[:, self._columns] * is_there, axis=0))

    def pins(self) -> Matrix:
        """A simplex's logits may all rise together."""
        pins, own, logits = (
            np.zeros((len(self.point),) * 2),
            self._parameters.weights,
            self._parameters.logits,
        )
        pins[own, own] = [logits.totals(unit) for unit in np.eye(logits.size)]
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

    def __init__(self, density: Density, values: Matrix) -> None:
        self._likelihood = GaussianLikelihood(density, values)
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
