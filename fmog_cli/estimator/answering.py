"""What a fitted estimator answers, in the caller's kind of frame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from fmog_cli.answers.questions import COPY, Answers
from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing, refusals_in
from fmog_cli.estimator.arguments import Question, Seed, seed_of, warn, weight_column
from fmog_cli.estimator.frames import Container, Given, TableLike
from fmog_cli.inference.prediction import Fill
from fmog_cli.schema import validated
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.roles import TrainingRoles
from fmog_cli.tables.prepare import training_rows
from fmog_cli.tables.weights import weights_of
from fmog_cli.uncertainty.estimates import Request, estimates
from fmog_cli.uncertainty.summaries import named_traces


class AnswersMixin:
    """`transform` is here, outside scikit-learn's classes, which would give it the labels of `fit`."""

    groups: str | Literal[False] | None
    random_state: Seed
    n_jobs: int | None
    _model: FittedModel
    _names: list[str]  # the columns that an array must have, in order
    _container: Container  # that the training rows came in
    _sample_weight: Sequence[float] = ()  # that `fit` was given, which no model file holds

    def score_samples(self, X: TableLike) -> Vector:
        """Give an array with the log density of each row's known cells, given its covariates.

        It is a density in the continuous cells, in the units of `X`, and a probability in the others.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's columns. One with no known cell scores 0.
        """
        with self._answers() as answers:
            return answers.score(self._given(X).table).log_density.to_numpy(copy=True)

    def score_cells(self, X: TableLike) -> Any:
        """Give, as `a_p` for each column `a`, the chance of a cell so extreme, given the rest of its row.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's columns.
        """
        with self._answers() as answers:
            given = self._given(X)
            return given.answered(answers.score(given.table, rows=False, cells=True))

    def score(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Give the mean log density of the rows that have a known cell. Higher is better.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's columns.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            How many rows each stands for. None takes the model's column of weights, if `X` has it.
        """
        with self._answers() as answers:
            table, roles = self._given(X).table, self._model.roles or TrainingRoles()
            if sample_weight is not None or not table.match(roles.frequencies or roles.weights or ""):
                roles = TrainingRoles()
            return answers.mean_score(table, weights_of(table, roles, weight_column(sample_weight, table)))

    def impute(
        self,
        X: TableLike,
        *,
        fill: Fill | None = None,
        draws: int | None = None,
        sample_weight: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> Any:
        """Give a copy of `X` with the blanks in the model's columns filled, given the rest of each row.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's columns. A frame may have others, which are passed on as they are.
        fill : {"mean", "median", "draw"}, default="mean"
            Unless it is drawn, a category gets its mode and a whole number its median.
        draws : int, default=None
            So many drawn copies, one under another, with a first column `imputation` that numbers them.
            Of the rows that `fit` was given, each copy has parameters of its own, as pooling requires.
        sample_weight : array-like of shape (n_rows,), default=None
            For `draws`, the frequencies that `fit` was given, if the model was since loaded or `X` reordered.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws. None takes the estimator's, so change it to get other fills.
        """
        asked = validated(Question, fill=fill, draws=draws)
        rng = np.random.default_rng(self._seed(random_state) if draws or fill == "draw" else 0)
        with self._answers() as answers:
            given, arrows = self._given(X), answers.rules.table
            if draws and sample_weight is None and len(self._sample_weight) == given.table.n_rows:
                sample_weight = self._sample_weight
            weights = weight_column(sample_weight, given.table)
            copies = [
                given.filled(arrows.inputs, values, arrows.types, self._container)
                for _, _, values in answers.impute([given.table], asked.fill, asked.draws, rng, weights)
            ]
        return given.stacked(copies, COPY) if draws else copies[0]

    def transform(self, X: TableLike) -> Any:
        """Fill the blanks as `impute` does by default, so that the model can be a step of a `Pipeline`.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's columns. If they are those of `fit`, they come out in its order.
        """
        filled, names, fitted = self.impute(X), self._given(X).names, self.get_feature_names_out().tolist()
        frame = nw.from_native(pd.DataFrame(filled) if isinstance(filled, np.ndarray) else filled)
        if sorted(names) == sorted(fitted) and not isinstance(filled, np.ndarray):
            frame, names = frame.select(nw.nth(*map(names.index, fitted))), fitted
            filled = frame.to_native()
        chosen = getattr(self, "_sklearn_output_config", {})
        if (output := chosen.get("transform", get_config()["transform_output"])) == "default":
            return filled
        labelled = frame.to_pandas().set_axis(list(names), axis=1)
        return Container(nw.Implementation.from_string(output), {}).holding(labelled)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        """Give the names of the columns that `fit` was given, which `transform` keeps.

        Parameters
        ----------
        input_features : list of str, default=None
            The names that an earlier step of a `Pipeline` gave those columns.
        """
        check_is_fitted(self)
        names = list(self._container.labels or self._names)
        given = names if input_features is None else list(input_features)
        if len(given) != len(names):
            raise InputError(f"input_features should have length equal to the {len(names)} columns of X.")
        if hasattr(self, "feature_names_in_") and given != names:
            raise InputError(f"input_features is not equal to feature_names_in_. Give {listing(names)}.")
        return np.array(given, dtype=object)

    def predict_columns(
        self,
        X: TableLike,
        targets: str | Sequence[str] | None = None,
        *,
        quantiles: Sequence[float] | None = None,
        do: Mapping[str, Any] | None = None,
    ) -> Any:
        """Give `a_mean`, `a_sd` and quantiles of a target `a`, or `a_mode` and each `a_p_CATEGORY`.

        Parameters
        ----------
        X : DataFrame or array-like
            Rows with the model's other columns. A frame need not have the targets, whose cells are ignored.
        targets : str or list of str, default=None
            The columns to predict, which by default are the fit's `target`.
        quantiles : list of float, default=(0.05, 0.5, 0.95)
            Probabilities between 0 and 1.
        do : dict, default=None
            Numbers or categories to set, by column, so that they move only their descendants.
        """
        check_is_fitted(self)
        if targets is None and not (targets := (self._model.roles or TrainingRoles()).target):
            raise InputError("The model was fitted with no target. Name the columns to predict in targets.")
        asked = [targets] if isinstance(targets, str | Integral) else list(targets) or [""]
        with self._answers(targets=list(dict.fromkeys(asked)), do=do) as answers:
            given = self._given(X)
            table = answers.predict(given.table, validated(Question, quantiles=quantiles).quantiles)
        for name in self._container.examples.keys() & answers.targets:
            table[f"{name}_mode"] = self._container.cells(name, table[f"{name}_mode"])
        return given.answered(table)

    def sample(
        self,
        n: int = 1,
        *,
        given: Mapping[str, Any] | None = None,
        given_table: TableLike | None = None,
        do: Mapping[str, Any] | None = None,
        random_state: Seed = None,
    ) -> Any:
        """Draw independent rows, in the kind of frame that `fit` had, or in pandas for a loaded model.

        Parameters
        ----------
        n : int, default=1
            How many rows, or how many for each row of `given_table`.
        given : dict, default=None
            Numbers or categories to condition on, by column. A covariate needs one, here or in the table.
        given_table : DataFrame or array-like, default=None
            Draw for each of these rows in turn, given its known cells. A frame need not have every column.
        do : dict, default=None
            Numbers or categories to set, by column, so that they move only their descendants.
        random_state : int, NumPy generator or None, default=None
            The seed. None takes the estimator's, so change it to get other rows.
        """
        with self._answers(given=given, do=do) as answers:
            table = None if given_table is None else self._given(given_table).table
            rng = np.random.default_rng(self._seed(random_state))
            rows = answers.sample(validated(Question, n=n).n, rng, table)
        cells = {
            name: self._container.cells(name, rows[name].infer_objects())
            for name in self._names
            if name in rows
        }
        return self._container.holding(pd.DataFrame(cells).rename(columns=self._container.labels))

    def estimates(
        self,
        X: TableLike,
        *,
        level: float = 0.95,
        se: str | None = None,
        resamples: int = 200,
        sample_weight: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> Any:
        """Give coefficients, intercepts, error covariances and total effects, with their uncertainty.

        The frame is that of `fmog estimates`. In pandas, its `attrs["note"]` names the method and why.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows that the model was fitted to, with any column of groups, frequencies or weights.
        level : float, default=0.95
            That of the intervals.
        se : {"observed", "sandwich", "bootstrap"}, default=None
            How standard errors are found. None takes whichever is valid for the model.
        resamples : int, default=200
            How many the bootstrap fits.
        sample_weight : array-like of shape (n_rows,), default=None
            The frequencies that `fit` was given.
        random_state : int, NumPy generator or None, default=None
            The seed of the bootstrap. None takes the estimator's.
        """
        check_is_fitted(self)
        request = validated(Request, level=level, se=se, resamples=resamples, seed=self._seed(random_state))
        given, groups = self._given(X), None if self.groups is False else self._container.spelled(self.groups)
        rows = training_rows(self._model, given.table, groups, weight_column(sample_weight, given.table))
        with refusals_in("X"):
            result = estimates(self._model, rows, request, self._threads)
        warn(result.warnings)
        result.table.attrs["note"] = result.note
        return given.container.holding(result.table) if given.library else result.table

    def posterior_draws(self) -> dict[str, Matrix]:
        """Give the draws (n_chains, n_draws) of what `estimates` reports, named as in `coefficient[y, x]`."""
        check_is_fitted(self)
        if self._model.density.draws is None:
            raise InputError('This model has no draws. Fit it with estimator="bayes".')
        return named_traces(self._model.density.draws)

    @property
    def _threads(self) -> int:
        return int(effective_n_jobs(self.n_jobs))

    def _seed(self, random_state: Seed) -> int:
        return seed_of(self.random_state if random_state is None else random_state)

    def _given(self, X: TableLike) -> Given:
        """Columns go by position only if `X` has none of the names, and it or `fit`'s rows had no labels."""
        given = Given.of(X, self._model.missing, known=self._names)
        is_foreign = set(given.names).isdisjoint(self._names)
        if given.library is None or (is_foreign and (given.is_unlabelled or self._container.library is None)):
            return given.by_position(self._names)
        return given

    @contextmanager
    def _answers(self, targets: Sequence[Any] = (), **cells: Any) -> Iterator[Answers]:
        """Their notes then reach the caller as warnings."""
        check_is_fitted(self)
        spelled = self._container.spelled
        cells = {key: None if value is None else spelled(dict(value)) for key, value in cells.items()}
        asked = validated(Question, targets=spelled(targets), **cells)
        answers = Answers(self._model, self._threads, targets=asked.targets, given=asked.given, do=asked.do)
        yield answers
        warn(answers.notes.warnings() + answers.notes.remarks(), depth=2)
