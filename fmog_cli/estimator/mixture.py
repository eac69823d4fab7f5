"""The model as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing, refusals_in
from fmog_cli.estimator import arguments
from fmog_cli.estimator.arguments import (
    Design,
    GivenTypes,
    Missing,
    Seed,
    check_names,
    seed_of,
    spellings,
    validated,
    warn,
    weight_column,
)
from fmog_cli.estimator.frames import Container, Given, TableLike
from fmog_cli.estimator.graphs import IndependenceGraph
from fmog_cli.estimator.labels import examples_of
from fmog_cli.experiment.dataset import given_graph
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference import prediction, queries
from fmog_cli.inference.missing_parents.audit import audited
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.report.text.answers import COPY, checked_answers, checked_fill, simulation_notes, unfilled_notes
from fmog_cli.report.text.draw_table import draw_table
from fmog_cli.report.text.prediction_table import (
    QUANTILES,
    cell_table,
    prediction_table,
    ruled_by_tails,
    tail_warnings,
)
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.roles import Copies, TrainingRoles
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.spec.types import written
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.storage.model_file import load_model_and_version, save_model
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.structure.settings import IndependenceSettings
from fmog_cli.tables.coding import Coder
from fmog_cli.tables.intervention import Intervention
from fmog_cli.tables.prepare import rows_named, training_rows
from fmog_cli.tables.weights import weights_of
from fmog_cli.uncertainty.estimates import Request, estimates
from fmog_cli.uncertainty.summaries import named_traces

_LABELS_IGNORED = (
    "The model is from a file of format 1, which takes integer-labelled columns by position, and the labels "
    "of X are in another order. The answer is right only if X has its columns in the order of the training "
    "rows. To match by label, fit the model again; to keep positions and not be warned, pass X.to_numpy()."
)


class FactorialMixture(DensityMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A density under which columns that the graph does not join are exactly independent.

    Each column is a mixture of a few Gaussian levels, and columns are correlated only along the graph's
    edges. By default the graph is learnt, and the model's size is chosen on held-out rows. The parameters
    from `kind` to `stop_at` are a model's keys in a config, and for each of them None means the default.

    Parameters
    ----------
    graph : IndependenceGraph, path or list of pairs, default=None
        The result of `learn_graph`, the path of a graph.json, or the edges. With either of the first two,
        only the graph's columns are modelled. None learns a graph in `fit`.
    kind : {"fmog", "lvm", "gaussian", "gmm", "lcm"}, default="fmog"
        The factorial mixture, or a baseline: a latent variable model, one Gaussian with the graph's
        zeros, an ordinary Gaussian mixture or a latent class model. The last two ignore the graph, and
        "lvm" takes no categories, whole numbers or bounds.
    k : int, dict of str to int or "auto", default="auto"
        The levels of every column, or of some with 2 for the rest. For "gmm" and "lcm", the components.
    indicators : {"auto", "independent", "coupled", "shared"}, default="auto"
        How the levels of neighbouring columns depend on each other.
    classes : int, default=None
        The hidden classes of "coupled", from 2 to 20. None chooses.
    margins : {"auto", "none", "flexible"}, default="auto"
        "flexible" also fits a smooth, rising transformation of each column.
    estimator : {"map", "ml", "bayes"}, default="map"
        The posterior mode, maximum likelihood, which the baselines use, or draws from the posterior, over
        which every answer then averages. "bayes" is for "fmog" and "gaussian", with exact inference.
    prior : {"shrinkage", "experts"} or dict, default="shrinkage"
        The prior of "map" and "bayes". A dict sets its keys, as in `{"kind": "shrinkage", "strength": 5}`.
    effort : {"low", "normal", "high"}, default="normal"
        How much the search for what is "auto" may spend.
    algorithm : {"direct", "icf", "relaxed", "sequential"}, default="direct"
        Gradient ascent, or one of three EM algorithms. The default for "gaussian" is "icf".
    inference : {"auto", "exact", "particles", "budgeted"}, default="auto"
        How to sum over the combinations of levels. "auto" is exact unless that is too slow.
    budget : int, default=None
        The particles of a row (128), or the combinations that "budgeted" keeps (64).
    init : {"auto", "lvm"}, default="auto"
        "lvm" starts from the latent variable model's solution.
    starts : int, default=2
        How many starts to try, which for "bayes" is 16. The best on the training rows is kept.
    max_iter : int, default=None
        The most iterations for each start: 1000 with the default prior.
    tol : float, default=None
        A fit has converged when it expects to gain less than this, in nats a row: 1e-6 with the default
        prior.
    draws : int, default=250
        How many draws each chain of "bayes" makes, after its warm-up.
    chains : int, default=4
        How many chains "bayes" runs. They share the `n_jobs`, as processes.
    time_limit : float, default=None
        Seconds after which the best model so far is kept, with a warning.
    stop_at : dict, default=None
        The steps that each stage of a limited fit took, as its warning gives them. It repeats that fit.
    types : "auto" or dict, default=None
        "auto" gives each column the type that its cells show, and leaves out ids and free text. A dict
        names some types and leaves the rest "auto", as in `{"zip": "nominal", "rain": {"type":
        "continuous", "lower": 0}, "grade": {"type": "ordinal", "categories": ["low", "mid", "high"]}}`.
        None takes numbers as continuous, and text and categoricals as categories.
    covariates : list of str, default=None
        Columns that every modelled column is regressed on. They are not modelled, and may have no blanks.
    parents : dict of str to list of str, default=None
        For some columns, the modelled columns that they are regressed on.
    steps : dict of str to float, default=None
        The precision to which some columns were recorded, in place of the one found from their values.
    exclude : list of str, default=None
        Columns to leave out.
    missing : list of str or float, default=None
        More values that stand for a blank, such as `[-999, "n.d."]`. The fitted model keeps them.
    groups : str or False, default=None
        The column that says which rows belong together, such as the visits of one subject. None looks for
        a subject's id, and False takes the rows as independent.
    frequencies : str, default=None
        The column that says how many rows each stands for.
    weights : str, default=None
        A column of sampling weights, as in a survey. Their scale does not matter.
    copies : {"keep", "drop"}, default=None
        Whether the rows of a repeated table each count, or only the first of each.
    random_state : int, NumPy generator or None, default=0
        A whole number is the commands' `--seed`. A generator, or for None NumPy's global one, draws a seed.
    n_jobs : int, default=None
        The most threads to use: one by default, and -1 for all cores. It changes no result.

    Attributes
    ----------
    graph_ : IndependenceGraph
        The graph whose independences the model keeps.
    types_ : dict of str to dict
        The type of each column and covariate, in the form that `types` takes.
    status_ : {"converged", "iteration_limit", "stalled"}
        How the fit ended.
    n_iter_ : int
        The iterations that it took.
    n_features_in_ : int
        The number of columns that an array must have.
    feature_names_in_ : ndarray of str
        Their names, if the model was loaded, or fitted to a frame whose labels are text.

    See Also
    --------
    learn_graph : Learn the graph with other settings.
    load : Read a saved model.

    Notes
    -----
    `X` is a pandas, polars or Arrow table, whose columns are matched by name, or an array, whose columns
    are matched by position and named x0, x1 and so on. NaN and nulls are blanks, and are integrated out.
    Bad input raises `ValueError`, and whatever the commands warn of is a `UserWarning`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from fmog_cli import FactorialMixture
    >>> a, noise, c = np.random.default_rng(0).normal(size=(3, 500))
    >>> X = pd.DataFrame({"a": a, "b": 10 + 2 * a + noise, "c": c})
    >>> model = FactorialMixture(graph=[("a", "b")], k=1, margins="none").fit(X)
    >>> round(model.score(X))
    -4
    >>> new = pd.DataFrame({"a": [1.0], "b": [np.nan], "c": [0.0]})
    >>> model.impute(new).round()
         a     b    c
    0  1.0  12.0  0.0
    >>> model.predict_columns(new, "b", quantiles=[0.025, 0.975]).round()
       b_mean  b_sd  b_q02.5  b_q97.5
    0    12.0   1.0     10.0     14.0
    >>> model.sample(3, given={"a": 1}).shape
    (3, 3)
    >>> X = X.assign(sign=np.where(a + c > 0, "plus", "minus"))
    >>> model = FactorialMixture(kind="gaussian", types="auto").fit(X)
    >>> model.impute(new.assign(sign=None))["sign"].tolist()
    ['plus']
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
        draws: int | None = None,
        chains: int | None = None,
        time_limit: float | None = None,
        stop_at: Mapping[str, int] | None = None,
        types: GivenTypes = None,
        covariates: Sequence[str] | None = None,
        parents: Mapping[str, Sequence[str]] | None = None,
        steps: Mapping[str, float] | None = None,
        exclude: Sequence[str] | None = None,
        missing: Missing = None,
        groups: str | Literal[False] | None = None,
        frequencies: str | None = None,
        weights: str | None = None,
        copies: Copies | None = None,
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
        self.draws = draws
        self.chains = chains
        self.time_limit = time_limit
        self.stop_at = stop_at
        self.types = types
        self.covariates = covariates
        self.parents = parents
        self.steps = steps
        self.exclude = exclude
        self.missing = missing
        self.groups = groups
        self.frequencies = frequencies
        self.weights = weights
        self.copies = copies
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density, after learning the graph if none was given.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Every column is modelled, unless a learnt `graph` lacks it or it is named in `covariates`,
            `exclude` or `groups`. Free text and dates, and with `types` ids too, are left out with a warning.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            Frequencies: how many rows each stands for.

        Returns
        -------
        self : FactorialMixture
        """
        plan = resolve(
            validated(ModelSettings, **{key: getattr(self, key) for key in ModelSettings.model_fields})
        )
        seed, learnt = seed_of(self.random_state), self._saved_graph()
        nodes = learnt.graph.nodes if learnt else ()
        given = Given.of(X, spellings(self.missing), known=nodes, fewest_rows=2)
        named = {key: getattr(self, key) for key in Design.model_fields if key != "columns"}
        design = Design.of(given, **named | {"graph": None if learnt else self.graph})
        if nodes and given.is_unlabelled and not {*nodes, *design.covariates} <= set(given.names):
            given = given.by_position(nodes + design.covariates)
        prepared = design.prepared(given.table, learnt, sample_weight)
        rows = prepared.rows
        check_names("k", plan.k if isinstance(plan.k, dict) else (), rows.columns)
        if (learnt := given_graph(learnt, design.graph, given.table, rows.columns)) is None:
            learnt = learn_graph(rows, IndependenceSettings(), seed=seed)
            warn(graph_warnings(rows, learnt))
        model = fit_model(rows, learnt.graph, plan, seed, Runtime(self._threads))
        warn(model.record.warnings)
        inputs = {given.table.resolve(name): name for name in model.density.inputs}
        names = [inputs.get(name, name) for name in given.names if name in inputs or not given.has_names]
        model = replace(model, missing=given.missing, roles=prepared.roles)
        container = replace(given.container, examples=given.examples(model.density.types))
        return self._holding(model, learnt, names, container, is_named=given.has_names)

    def score_samples(self, X: TableLike) -> Vector:
        """Give the log density of each row's known cells, given its covariates.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the model's columns.

        Returns
        -------
        log_density : ndarray of shape (n_rows,)
            The log of a density in the continuous cells, in the units of `X`, and of a probability in the
            others. A row with no known cell scores 0.
        """
        with self._asking(X) as (density, given, coder):
            values = coder.values(given.table, density.inputs)
            scores = checked_answers(queries.log_density(density, values, self._threads))
        warn(coder.notes())
        return scores

    def score_cells(self, X: TableLike) -> Any:
        """Say which cells make a row odd. This is `fmog score --cells`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the model's columns.

        Returns
        -------
        p_values : DataFrame or ndarray of shape (n_rows, n_modelled)
            For a column `a`, `a_p` is the chance of a cell at least as extreme (for a nominal one, at least
            as unlikely), given the rest of the row. It is blank where the cell is.
        """
        with self._asking(X) as (density, given, coder):
            table = cell_table(density, coder.values(given.table, density.inputs), self._threads)
        warn(coder.notes())
        return given.container.holding(table.set_axis(given.frame.index))

    def score(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Give the mean log density of the rows that have a known cell. Higher is better.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the model's columns.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            Frequencies: how many rows each stands for. None takes the model's column of
            frequencies or weights, if `X` has it.

        Returns
        -------
        log_density : float
        """
        with self._asking(X) as (density, given, coder):
            values = coder.values(given.table, density.inputs)
            is_blank = np.isnan(values[:, : len(density.columns)]).all(axis=1)
            roles = self._model.roles or TrainingRoles()
            if sample_weight is not None or not given.table.match(roles.frequencies or roles.weights or ""):
                roles = TrainingRoles()
            weights = weights_of(given.table, roles, weight_column(sample_weight, given.table)) * ~is_blank
            if not weights.any():
                raise InputError("X is blank in every modelled column. Give rows with values.")
            scores = checked_answers(queries.log_density(density, values, self._threads))
        warn(arguments.blank_rows_warnings(int(is_blank.sum()), len(values)) + coder.notes())
        return float(np.average(scores, weights=weights))

    def impute(
        self,
        X: TableLike,
        *,
        fill: prediction.Fill | None = None,
        draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """Fill the blanks in the model's columns, given the rest of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the model's columns. A frame may have others, which are passed on as they are.
        fill : {"mean", "median", "draw"}, default="mean"
            The conditional mean, the conditional median, or one joint draw of each row's blanks. Unless it
            is drawn, a category gets its mode and a whole number its median.
        draws : int, default=None
            For multiple imputation: so many copies of `X`, each filled with its own draws, one under
            another, with a first column `imputation` that numbers them from 1.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws. None takes the estimator's, so change it to get other fills.

        Returns
        -------
        filled : DataFrame or ndarray
            A copy of `X`, in the same kind of frame. Categories and whole numbers keep their dtypes.
        """
        asked = validated(arguments.Filling, fill=fill, draws=draws)
        fill = checked_fill(asked.fill, asked.draws)
        rng, copies = self._generator(random_state) if fill == "draw" else None, []
        with self._asking(X) as (density, given, coder):
            table = given.table
            known = coder.values(table, density.inputs)
            for _ in range(asked.draws or 1):
                values = checked_answers(prediction.impute(density, known, self._threads, fill, rng))
                copies.append(given.filled(density.inputs, values, density.types, self._container))
            unsteady = ruled_by_tails(density) if fill == "mean" else ()
        others = set(table.names).difference(map(table.resolve, density.inputs))
        n_blanks = {name: int(own.blanks.sum()) for name, own in table.columns.items() if name in others}
        warn(tail_warnings(unsteady) + unfilled_notes(n_blanks) + coder.notes())
        return given.stacked(copies, COPY) if asked.draws else copies[0]

    def transform(self, X: TableLike) -> Any:
        """Fill the blanks as `impute` does by default, so that the model can be a step of a `Pipeline`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that the model was fitted to.

        Returns
        -------
        filled : DataFrame or ndarray of shape (n_rows, n_columns)
            A copy of `X`, in the same kind of frame unless `set_output` says otherwise, and with its
            columns in the order that they had in `fit`.
        """
        filled = self.impute(X)
        labels: list[Any] = list(self._container.labels.values())
        frame = nw.from_native(filled, pass_through=True)
        if isinstance(frame, nw.DataFrame) and set(frame.columns) == set(labels):
            return frame.select(nw.nth(*map(frame.columns.index, labels))).to_native()
        return filled

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        """Give the names of the columns of `transform`, which are those that `fit` was given.

        Parameters
        ----------
        input_features : list of str, default=None
            The names that an earlier step of a `Pipeline` gave those columns.

        Returns
        -------
        names : ndarray of str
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
        targets: str | Sequence[str],
        *,
        quantiles: Sequence[float] | None = None,
        do: Mapping[str, Any] | None = None,
    ) -> Any:
        """Give the distribution of some columns, given the other known cells of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the model's other columns. A frame need not have the targets, whose cells are ignored.
        targets : str or list of str
            The columns to predict.
        quantiles : list of float, default=(0.05, 0.5, 0.95)
            Probabilities between 0 and 1.
        do : dict, default=None
            Numbers or categories to set, by column. That cuts their incoming arrows and edges, so that they
            move only their descendants. Other known cells count as seen afterwards.

        Returns
        -------
        predictions : DataFrame or ndarray of shape (n_rows, n_answers)
            In the same kind of frame as `X`. A target `a` whose values are numbers has `a_mean`, `a_sd` and
            a column such as `a_q05` for each quantile. An ordinal or nominal one has `a_mode`, and
            `a_p_CATEGORY` for each category.
        """
        probabilities = validated(arguments.Quantiles, quantiles=quantiles).quantiles or QUANTILES
        with self._asking(X) as (density, given, coder):
            asked = [targets] if isinstance(targets, str | int) else list(targets)
            names = list(dict.fromkeys(self._container.spelled(asked)))
            check_names("targets", names or [""], density.inputs)
            done = self._intervention(do, names)
            table, caveats = prediction_table(
                done.density, partial(done.read, coder, given.table), names, self._threads, probabilities
            )
        warn(done.warnings(given.table, names))
        warn(tail_warnings(caveats.unsteady) + simulation_notes(caveats.n_simulated) + coder.notes())
        for name in self._container.examples.keys() & set(names):
            table[f"{name}_mode"] = self._container.cells(name, table[f"{name}_mode"])
        return given.container.holding(table.set_axis(given.frame.index))

    def sample(
        self,
        n: int = 1,
        *,
        given: Mapping[str, Any] | None = None,
        given_table: TableLike | None = None,
        do: Mapping[str, Any] | None = None,
        random_state: Seed = None,
    ) -> Any:
        """Draw independent rows.

        Parameters
        ----------
        n : int, default=1
            How many rows, or how many for each row of `given_table`.
        given : dict, default=None
            Numbers or categories to condition on, by column. Every covariate needs one, here or in
            `given_table`.
        given_table : DataFrame or array-like of shape (n_rows, n_columns), default=None
            Draw for each of these rows in turn, given its known cells. A frame need not have every column.
        do : dict, default=None
            Numbers or categories to set, by column. That cuts their incoming arrows and edges, so that they
            move only their descendants. Other known cells count as seen afterwards.
        random_state : int, NumPy generator or None, default=None
            The seed. None takes the estimator's, so change it to get other rows.

        Returns
        -------
        rows : DataFrame or ndarray of shape (n * n_rows, n_modelled + n_covariates)
            In the kind of frame that the model was fitted to, or pandas if it was loaded.
        """
        check_is_fitted(self)
        density, container = self._model.density, self._container
        asked = validated(
            arguments.SampleArguments, n=n, given=None if given is None else container.spelled(dict(given))
        )
        check_names("given", asked.given, density.inputs)
        rng, coder = self._generator(random_state), Coder(density.types)
        done = self._intervention(do, asked.given)
        cells = done.beside(asked.given)
        if given_table is None:
            with refusals_in("given"), audited() as audit:
                rows = draw_table(done.density, asked.n, rng, cells, coder)
            warn(done.warnings() + audit.warnings())
        else:
            with self._asking(given_table) as (_, known, coder):
                rows = draw_table(done.density, asked.n, rng, cells, coder, known.table)
            warn(done.warnings(known.table, list(asked.given)))
        warn(coder.notes())
        rows = pd.DataFrame({name: container.cells(name, rows[name]) for name in self._names if name in rows})
        return container.holding(rows.rename(columns=container.labels))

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

        Returns
        -------
        estimates : DataFrame
            The columns `kind`, `a`, `b`, `estimate`, `se`, `lower`, `upper` and `p_value`, in the same kind
            of frame as `X`, or pandas for an array. In pandas, `attrs["note"]` names the method and why.
            With `estimator="bayes"` they summarise the posterior, and there are also `r_hat` and `ess`.
        """
        seed = seed_of(self.random_state if random_state is None else random_state)
        request = validated(Request, level=level, se=se, resamples=resamples, seed=seed)
        with self._asking(X) as (_, given, _):
            groups = None if self.groups is False else self._container.spelled(self.groups)
            rows = training_rows(self._model, given.table, groups, weight_column(sample_weight, given.table))
        with refusals_in("X"):
            found = estimates(self._model, rows, request, self._threads)
        warn(found.warnings)
        found.table.attrs["note"] = found.note
        return given.container.holding(found.table) if given.library else found.table

    def posterior_draws(self) -> dict[str, Matrix]:
        """Give the draws of what `estimates` reports, for `arviz.convert_to_dataset(draws)`.

        Returns
        -------
        draws : dict of str to ndarray of shape (n_chains, n_draws)
            Under names such as `coefficient[y, x]`, `intercept[y]` and `covariance[a, b]`. None of them
            depends on how the levels are numbered.
        """
        check_is_fitted(self)
        if self._model.density.draws is None:
            raise InputError('This model has no draws. Fit it with estimator="bayes".')
        return named_traces(self._model.density.draws)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file that `fmog fit` would, which `load` and the commands read.

        Parameters
        ----------
        path : str or path-like
            The JSON file to write.
        """
        check_is_fitted(self)
        save_model(Path(path), self._model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _threads(self) -> int:
        return int(effective_n_jobs(self.n_jobs))

    def _generator(self, random_state: Seed) -> np.random.Generator:
        return np.random.default_rng(seed_of(self.random_state if random_state is None else random_state))

    def _intervention(self, do: Mapping[str, Any] | None, others: Iterable[str]) -> Intervention:
        cells = validated(arguments.Setting, do=None if do is None else self._container.spelled(dict(do))).do
        check_names("do", cells, self._model.density.inputs)
        with refusals_in("do"):
            return Intervention.of(self._model.density, cells, others)

    def _saved_graph(self) -> LearntGraph | None:
        if isinstance(self.graph, str | PathLike):
            return load_graph(Path(self.graph))
        return self.graph._learnt if isinstance(self.graph, IndependenceGraph) else None

    def _holding(
        self,
        model: FittedModel,
        learnt: LearntGraph,
        names: list[str],
        container: Container,
        *,
        is_named: bool,
        is_format_1: bool = False,
    ) -> Self:
        """`names` are the columns that an array must have, in order."""
        graph = model.density.graph
        self._model, self._names, self._container = model, names, container
        self._is_format_1 = is_format_1
        self.graph_ = IndependenceGraph(learnt if learnt.graph == graph else LearntGraph(graph))
        self.types_ = written(model.density.types, model.density.inputs)
        self.status_, self.n_iter_ = model.record.status, len(model.record.trace) - 1
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        if not is_named:
            del self.feature_names_in_
        return self

    @contextmanager
    def _asking(self, X: TableLike) -> Iterator[tuple[Density, Given, Coder]]:
        """The fitted density, `X` under its names, and what codes its cells.

        Columns go by position only if `X` has none of the names, and it or the training rows had no labels.
        A file of format 1 was fitted with integer labels ignored, so for its model they still are.
        """
        check_is_fitted(self)
        given = Given.of(X, self._model.missing, known=self._names)
        is_foreign = set(given.names).isdisjoint(self._names)
        if given.library is None or (is_foreign and (given.is_unlabelled or self._container.library is None)):
            given = given.by_position(self._names)
        elif self._is_format_1 and not given.has_names:
            labelled, given = given.names, given.by_position(self._names)
            warn([_LABELS_IGNORED] * (labelled != given.names and set(labelled) == set(given.names)), depth=2)
        with threadpool_limits(1), rows_named(given.table), audited() as audit:
            yield self._model.density, given, Coder(self._model.density.types)
        warn(audit.warnings(), depth=2)


def load(path: str | PathLike[str]) -> FactorialMixture:
    """Read a model that `FactorialMixture.save` or `fmog fit` wrote.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    model : FactorialMixture
        Fitted, with the file's settings as its parameters. An array given to it has the file's columns
        and then its covariates.

    Examples
    --------
    >>> import numpy as np
    >>> from fmog_cli import FactorialMixture, load
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> model = FactorialMixture(kind="gaussian").fit(X)
    >>> model.save("model.json")
    >>> load("model.json").score(X) == model.score(X)
    True
    """
    model, version = load_model_and_version(Path(path))
    graph, regression, types = model.density.graph, model.density.regression, model.density.types
    warn(model.record.caveats())
    estimator = FactorialMixture(
        graph=IndependenceGraph(LearntGraph(graph)),
        types=written(types, model.density.inputs) if types.by_name else None,
        covariates=regression.arrows.shared_covariates if regression else None,
        parents=regression.arrows.parents if regression else None,
        missing=model.missing or None,
        **model.roles.model_dump(exclude={"times", "left_out"}, exclude_defaults=True) if model.roles else {},
        random_state=model.record.seed,
        **model.plan.model_dump(),
    )
    examples = {name: examples_of(own) for name, own in types.by_name.items() if isinstance(own, Categorical)}
    names, container = list(model.density.inputs), Container(nw.Implementation.PANDAS, {}, examples)
    return estimator._holding(
        model, LearntGraph(graph), names, container, is_named=True, is_format_1=version == 1
    )
