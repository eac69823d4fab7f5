"""The ways in which a model comes from its rows, each of which the standard errors must follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.errors import InputError
from fmog_cli.fitting import full_information
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import with_fitted_types
from fmog_cli.inference.queries import sample
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.blank_parents import recorded_steps
from fmog_cli.spec.record import FittedModel
from fmog_cli.uncertainty.charts import Chart, ComponentChart, FullInformationChart, NoCurvatureError
from fmog_cli.uncertainty.refit import Refit, chosen_candidates, fitter_of, refits, with_types

_ROUNDS = 4  # of stochastic EM. Each leaves the missing share of the information still to be made up.
_TOL, _MAX_ITER = 1e-7, 200


class Estimator(Protocol):
    def charts(self) -> Sequence[Chart]:
        """Of all the parameters. Raises `NoCurvatureError` if the estimate is no maximum of theirs."""

    def to_rows(self, rows: Indices, rng: np.random.Generator) -> Density:
        """The estimate from these training rows, which may come more than once, with the same structure."""


def estimator_of(model: FittedModel, training: Rows) -> Estimator:
    density = model.density
    if not training.blank_parents.any():
        return _ByComponent(density, training.values, list(refits(model, training)))
    kinds = (density.types[name] for name in density.columns)
    if model.plan.kind == "gaussian" and all(
        isinstance(kind, Continuous) and kind.is_plain for kind in kinds
    ):
        return _FullInformation(density, training.values)
    return _StochasticEM(model, training)


@dataclass(frozen=True)
class _ByComponent:
    density: Density
    values: Matrix
    refits: Sequence[Refit]

    def charts(self) -> Sequence[Chart]:
        for problem in (refit.problem for refit in self.refits):
            if problem.encoder.batch.regressors[:, list(problem.held_coefficients)].any():
                raise NoCurvatureError("a column with many ties keeps its least squares coefficients")
        return [ComponentChart(refit, self.density) for refit in self.refits]

    def to_rows(self, rows: Indices, rng: np.random.Generator) -> Density:
        types, density = _thresholds(self.density, self.values, rows), self.density
        for refit in self.refits:
            density = (refit.with_thresholds(types) if types else refit).to_rows(rows, rng).within(density)
        return with_types(density, types) if types else density


@dataclass(frozen=True)
class _FullInformation:
    density: Density
    values: Matrix

    def charts(self) -> Sequence[Chart]:
        return [FullInformationChart(self.density, self.values)]

    def to_rows(self, rows: Indices, rng: np.random.Generator) -> Density:
        return full_information.maximise(self.density, self.values[rows], _TOL, _MAX_ITER, Runtime())[0]


@dataclass(frozen=True)
class _StochasticEM:
    model: FittedModel
    training: Rows

    def charts(self) -> Sequence[Chart]:
        raise NoCurvatureError("the fit drew the blank parents, and is no maximum of a likelihood")

    def to_rows(self, rows: Indices, rng: np.random.Generator) -> Density:
        model = replace(self.model, plan=self.model.plan.model_copy(update={"starts": 1}))
        density, chosen = model.density, list(chosen_candidates(model, self.training))
        taken = replace(self.training.take(rows), steps=recorded_steps(self.training))
        spare = self.training.guessed().values  # for any category that the rows lack
        for _ in range(_ROUNDS):
            drawn = np.where(taken.blank_parents, sample(density, 1, rng, taken.values), taken.values)
            if types := _thresholds(density, np.vstack([drawn, spare]), np.arange(len(drawn))):
                density = with_types(density, types)
            for part, candidate in chosen:
                fitter = fitter_of(replace(model, density=density), part, replace(taken, values=drawn))
                if not fitter.data.varies:
                    raise InputError("the rows leave a column with no error")
                density = Refit.afresh(fitter, candidate).within(density)
        return density


def _thresholds(density: Density, values: Matrix, rows: Indices) -> Types | None:
    """With the thresholds of these rows, if a column has more than the two that set its units."""
    types, columns = density.types, density.columns
    kinds = {
        name: kind
        for name in columns
        if isinstance(kind := types[name], Categorical) and len(kind.thresholds[-1]) > 2
    }
    if not kinds:
        return None
    for column in values[:, list(map(columns.index, kinds))].T:  # each category needs a row
        codes, firsts = np.unique(column, return_index=True)
        rows = np.append(rows, firsts[~np.isin(codes, column[rows]) & ~np.isnan(codes)])
    found, moved = with_fitted_types(density.arrows, values[rows]).types, {}
    for name, kind in kinds.items():
        new = found[name]
        assert isinstance(new, Categorical)
        if np.array_equal(new.order, kind.order) and new.n_coordinates == kind.n_coordinates:
            moved[name] = replace(kind, thresholds=new.thresholds)
    return replace(types, by_name={**types.by_name, **moved})
