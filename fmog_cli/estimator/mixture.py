"""The model as a scikit-learn estimator."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing, refusals_in
from fmog_cli.estimator import arguments
from fmog_cli.estimator.arguments import Design, Rows, Seed, check_names, numbers, seed_of, validated
from fmog_cli.estimator.graphs import IndependenceGraph, learnt_from
from fmog_cli.fitting.base import Runtime
from fmog_cli.fitting.planning import resolve
from fmog_cli.inference import prediction, queries
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.report.text.prediction_table import prediction_table
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.storage.model_file import load_model, save_model
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.structure.settings import IndependenceSettings


class FactorialMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A density under which columns that the graph does not join are exactly independent.

    The parameters from `kind` to `tol` are a model's keys in a config, and None leaves one out.
    `covariates`, `parents` and `steps` are a dataset's. `graph` is the result of `learn_graph`, the path of
    a graph.json, or a list of edges, and None learns one in `fit`. `random_state` is `--seed`.

    A frame's columns are matched by name, and an array's by position. NaN is a blank.
    A fit sets `graph_`, `status_`, `n_iter_`, `n_features_in_` and, for a frame, `feature_names_in_`.
    """

    def __init__(
        self,
        *,
        graph: IndependenceGraph | str | PathLike[str] | Sequence[Sequence[str]] | None = None,
        kind: str | None = None,
        k: int | Mapping[str, int] | str | None = None,
        indicators: str | None = None,
        classes: int | None = None,
        margins: str | None = None,
        estimator: str | None = None,
        prior: str | Mapping[str, Any] | None = None,
        effort: str | None = None,
        algorithm: str | None = None,
        inference: str | None = None,
        budget: int | None = None,
        init: str | None = None,
        starts: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        covariates: Sequence[str] | None = None,
        parents: Mapping[str, Sequence[str]] | None = None,
        steps: Mapping[str, float] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.graph = graph
        self.kind = kind
        self.k = k
        self.indicators = indicators
        self.classes = classes
        self.margins = margins
        self.estimator = estimator
        self.prior = prior
        self.effort = effort
        self.algorithm = algorithm
        self.inference = inference
        self.budget = budget
        self.init = init
        self.starts = starts
        self.max_iter = max_iter
        self.tol = tol
        self.covariates = covariates
        self.parents = parents
        self.steps = steps
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Rows, y: object = None) -> Self:
        """Fit every column of `X`, or those of a learnt `graph`. `y` is ignored."""
        plan = resolve(
            validated(ModelSettings, **{key: getattr(self, key) for key in ModelSettings.model_fields})
        )
        seed, learnt = seed_of(self.random_state), self._saved_graph()
        design = validated(
            Design,
            graph=None if learnt else self.graph,
            covariates=self.covariates,
            parents=self.parents,
            steps=self.steps,
        )
        frame, columns = arguments.as_frame(X, fewest_rows=2), learnt.graph.nodes if learnt else None
        if columns and not arguments.has_names(X) and {*columns, *design.covariates} != set(frame.columns):
            frame = self._by_position(frame, columns + design.covariates)
        observations = design.observations(frame, columns)
        check_names("k", plan.k if isinstance(plan.k, dict) else (), observations.columns)

        if design.graph is not None:
            learnt = LearntGraph(Graph.of(observations.columns, design.graph))
        learnt = learnt or learnt_from(observations, IndependenceSettings())
        model = fit_model(observations, learnt.graph, plan, seed, Runtime(self._threads))
        for warning in model.record.warnings:
            warnings.warn(warning, stacklevel=2)
        names = [name for name in frame.columns if name in model.density.inputs]
        return self._holding(model, learnt, names, is_named=arguments.has_names(X))

    def score_samples(self, X: Rows) -> Vector:
        """The log density (n_rows,) of each row's known cells given its covariates, in the units of `X`."""
        with self._asking(X) as (density, frame):
            return queries.log_density(density, numbers(frame, density.inputs), self._threads)

    def score(self, X: Rows, y: object = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    @overload
    def impute(self, X: pd.DataFrame) -> pd.DataFrame: ...
    @overload
    def impute(self, X: NDArray[Any] | Sequence[Sequence[float]]) -> Matrix: ...
    def impute(self, X: Rows) -> pd.DataFrame | Matrix:
        """A copy of `X` with each blank in the model's columns filled by its conditional mean."""
        with self._asking(X) as (density, frame):
            filled = prediction.impute(density, numbers(frame, density.inputs), self._threads)
        for name, column in zip(density.inputs, filled.T, strict=True):
            if frame[name].hasnans:
                frame[name] = column
        return frame.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) else frame.to_numpy(copy=True)

    @overload
    def predict_columns(self, X: pd.DataFrame, targets: str | Sequence[str]) -> pd.DataFrame: ...
    @overload
    def predict_columns(
        self, X: NDArray[Any] | Sequence[Sequence[float]], targets: str | Sequence[str]
    ) -> Matrix: ...
    def predict_columns(self, X: Rows, targets: str | Sequence[str]) -> pd.DataFrame | Matrix:
        """For each target `a`: a_mean, a_sd, a_q05, a_q50 and a_q95, given each row's other known cells."""
        targets = [str(targets)] if isinstance(targets, str | int) else list(dict.fromkeys(targets))
        with self._asking(X) as (density, frame):
            check_names("targets", targets or [""], density.inputs)
            table, _ = prediction_table(density, partial(numbers, frame), targets, self._threads)
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table.to_numpy(copy=True)

    def sample(
        self, n: int = 1, *, given: Mapping[str, float] | None = None, random_state: Seed = None
    ) -> pd.DataFrame | Matrix:
        """`n` independent rows with the `given` values: an array if the model was fitted to one.

        `random_state` defaults to the estimator's, so change it to get other rows.
        """
        check_is_fitted(self)
        density, asked = (
            self._model.density,
            validated(arguments.Draws, n=n, given=None if given is None else dict(given)),
        )
        check_names("given", asked.given, density.inputs)
        values = np.array([asked.given.get(name, np.nan) for name in density.inputs])
        rng = np.random.default_rng(seed_of(self.random_state if random_state is None else random_state))
        with refusals_in("given"):
            rows = pd.DataFrame(queries.sample(density, asked.n, rng, values), columns=density.inputs)
        return (
            rows[self._names] if hasattr(self, "feature_names_in_") else rows[self._names].to_numpy(copy=True)
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file that `fmog fit` would."""
        check_is_fitted(self)
        save_model(Path(path), self._model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _threads(self) -> int:
        return int(effective_n_jobs(self.n_jobs))

    def _saved_graph(self) -> LearntGraph | None:
        if isinstance(self.graph, str | PathLike):
            return load_graph(Path(self.graph))
        return self.graph._learnt if isinstance(self.graph, IndependenceGraph) else None

    def _holding(self, model: FittedModel, learnt: LearntGraph, names: list[str], *, is_named: bool) -> Self:
        """`names` are the model's inputs, in the order that an array has them."""
        graph = model.density.graph
        self._model, self._names = model, names
        self.graph_ = IndependenceGraph(learnt if learnt.graph == graph else LearntGraph(graph))
        self.status_, self.n_iter_ = model.record.status, len(model.record.trace) - 1
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        if not is_named:
            del self.feature_names_in_
        return self

    @contextmanager
    def _asking(self, X: Rows) -> Iterator[tuple[Density, pd.DataFrame]]:
        """The fitted density, and `X` under its names."""
        check_is_fitted(self)
        frame = arguments.as_frame(X)
        knows_names = hasattr(self, "feature_names_in_") or frame.columns.isin(self._names).any()
        if not (arguments.has_names(X) and knows_names):
            frame = self._by_position(frame, self._names)
        with threadpool_limits(1), arguments.rows_named(frame):
            yield self._model.density, frame

    def _by_position(self, frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        if frame.shape[1] != len(names):
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting {len(names)} "
                f"features as input. Give the columns {listing(names)}."
            )
        return frame.set_axis(list(names), axis=1)


def load(path: str | PathLike[str]) -> FactorialMixture:
    """The fitted model in a file that `save` or `fmog fit` wrote."""
    model = load_model(Path(path))
    graph, regression = model.density.graph, model.density.regression
    for warning in model.record.caveats():
        warnings.warn(warning, stacklevel=2)
    estimator = FactorialMixture(
        graph=IndependenceGraph(LearntGraph(graph)),
        covariates=regression.arrows.covariates if regression else None,
        parents=regression.arrows.parents if regression else None,
        random_state=model.record.seed,
        **model.plan.model_dump(),
    )
    return estimator._holding(model, LearntGraph(graph), list(model.density.inputs), is_named=True)
