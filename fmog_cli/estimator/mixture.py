"""The model as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fmog_cli.errors import InputError, suggest
from fmog_cli.estimator.answering import AnswersMixin
from fmog_cli.estimator.arguments import (
    Design,
    GivenTypes,
    Missing,
    Seed,
    seed_of,
    spellings,
    warn,
)
from fmog_cli.estimator.frames import Container, Given, TableLike, examples_of
from fmog_cli.estimator.graphs import IndependenceGraph
from fmog_cli.experiment.dataset import given_graph
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.pipeline.whole_table import fit_table, with_recordings
from fmog_cli.schema import validated
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.roles import Copies, Rules
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.spec.types import written
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.storage.model_file import load_model, save_model
from fmog_cli.structure.learnt import IndependenceSettings, LearntGraph


@dataclass(eq=False, repr=False, kw_only=True)
class FactorialMixture(AnswersMixin, DensityMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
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
    regression : {"auto", "linear"}, default="auto"
        "auto" chooses curves, products and a moving spread of the covariates on held-out rows. "linear" has
        straight lines and one spread, as the baselines do by default and "gaussian" always does.
    sparse : bool or "auto", default="auto"
        Whether a covariate may leave an equation. With "auto" it may if there are under ten rows for each.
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
        A fit stops when it expects to gain fewer nats a row than this: 1e-6 with the default prior.
    draws : int, default=250
        How many draws each chain of "bayes" makes, after its warm-up.
    chains : int, default=4
        How many chains "bayes" runs. They share the `n_jobs`, as processes.
    time_limit : float, default=None
        Seconds after which the best model so far is kept, with a warning.
    stop_at : dict, default=None
        The steps that each stage of a limited fit took, as its warning gives them. It repeats that fit.
    types : "auto", "continuous" or dict, default="auto"
        "auto" gives each column the type that its cells show, and leaves out ids and free text. A dict
        names some types and leaves the rest "auto", as in `{"zip": "nominal", "rain": {"type":
        "continuous", "lower": 0}, "grade": {"type": "ordinal", "categories": ["low", "mid", "high"]}}`.
        "continuous" takes all numbers as continuous and unbounded, and leaves out text.
    target : str or list of str, default=None
        The columns to model, with every other usable column as a covariate.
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
    rules : {"auto", "none"}, default="auto"
        Whether to find exact rules among the columns, such as a total of some others, and obey them.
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
    """

    graph: IndependenceGraph | str | PathLike[str] | Sequence[Sequence[str]] | None = None
    kind: str | None = None
    k: int | Mapping[str, int] | str | None = None
    indicators: str | None = None
    classes: int | None = None
    margins: str | None = None
    regression: str | None = None
    sparse: bool | str | None = None
    estimator: str | None = None
    prior: str | Mapping[str, Any] | None = None
    effort: str | None = None
    algorithm: str | None = None
    inference: str | None = None
    budget: int | None = None
    init: str | None = None
    starts: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    draws: int | None = None
    chains: int | None = None
    time_limit: float | None = None
    stop_at: Mapping[str, int] | None = None
    types: GivenTypes = None
    target: str | Sequence[str] | None = None
    covariates: Sequence[str] | None = None
    parents: Mapping[str, Sequence[str]] | None = None
    steps: Mapping[str, float] | None = None
    exclude: Sequence[str] | None = None
    missing: Missing = None
    groups: str | Literal[False] | None = None
    frequencies: str | None = None
    weights: str | None = None
    copies: Copies | None = None
    rules: Rules | None = None
    random_state: Seed = 0
    n_jobs: int | None = None

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density, after learning the graph if none was given.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Every column is modelled, unless a learnt `graph` lacks it or it is named in `covariates`,
            `exclude` or `groups`. Ids, free text and dates are left out with a warning.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            Frequencies: how many rows each stands for.
        """
        settings = {key: getattr(self, key) for key in ModelSettings.model_fields}
        plan = resolve(validated(ModelSettings, **settings))
        seed, learnt = seed_of(self.random_state), self._saved_graph()
        nodes = learnt.graph.nodes if learnt else ()
        given = Given.of(X, spellings(self.missing), known=nodes, fewest_rows=2)
        named = {key: getattr(self, key) for key in Design.model_fields if key != "columns"}
        design = Design.of(given, **named | {"graph": None if learnt else self.graph})
        if nodes and given.is_unlabelled and not {*nodes, *design.covariates} <= set(given.names):
            given = given.by_position(nodes + design.covariates)
        prepared = design.prepared(given.table, learnt, sample_weight)
        rows = prepared.rows
        for name in plan.k if isinstance(plan.k, dict) else ():
            if name not in rows.columns:
                raise InputError(f"k: {name!r} is not a column of the model. {suggest(name, rows.columns)}")
        runtime = Runtime(self._threads).limited(plan.time_limit, plan.stop_at)
        if (learnt := given_graph(learnt, design.graph, given.table, rows.columns)) is None:
            learnt = learn_graph(rows, IndependenceSettings(), seed=seed, runtime=runtime)
            warn(graph_warnings(rows, learnt))
        model = fit_table(rows, learnt.graph, learnt.was_learnt, prepared.roles, plan, seed, runtime)
        warn([*model.ruleset.notes("X"), *model.record.warnings])
        inputs = {given.table.resolve(name): name for name in rows.arrows.inputs}
        names = [inputs.get(name, name) for name in given.names if name in inputs or not given.has_names]
        model = replace(with_recordings(model, rows), missing=given.missing)
        container = replace(given.container, examples=given.examples(model.ruleset.table.types))
        self._hold(model, learnt, names, container)
        self._sample_weight = () if sample_weight is None else np.asarray(sample_weight).tolist()
        if not given.has_names:
            del self.feature_names_in_
        return self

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

    def _saved_graph(self) -> LearntGraph | None:
        if isinstance(self.graph, str | PathLike):
            return load_graph(Path(self.graph))
        return self.graph._learnt if isinstance(self.graph, IndependenceGraph) else None

    def _hold(self, model: FittedModel, learnt: LearntGraph, names: list[str], container: Container) -> Self:
        edges = LearntGraph(model.ruleset.graph(model.density.graph), had_tests=learnt.was_learnt)
        self._model, self._names, self._container = model, names, container
        self.graph_ = IndependenceGraph(learnt if learnt.graph == edges.graph else edges)
        self.types_ = written(model.ruleset.types, model.ruleset.table.inputs)
        self.status_, self.n_iter_ = model.record.status, len(model.record.trace) - 1
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        return self


def load(path: str | PathLike[str]) -> FactorialMixture:
    """Read a model that `FactorialMixture.save` or `fmog fit` wrote, with its settings as the parameters.

    An array given to it has the file's columns and then its covariates.

    Parameters
    ----------
    path : str or path-like
        The model file.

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
    model = load_model(Path(path))
    table, had_tests = model.ruleset.table, bool(model.record.graph_was_learnt)
    graph = LearntGraph(model.ruleset.graph(model.density.graph), had_tests=had_tests)
    warn(model.record.caveats())
    roles: dict[str, Any] = {"types": written(table.types, table.inputs)}
    if model.roles:
        roles = model.roles.model_dump(include={*Design.model_fields} - {"target"}, exclude_defaults=True)
    estimator = FactorialMixture(
        graph=IndependenceGraph(graph),
        covariates=table.shared_covariates or None,
        parents=table.parents or None,
        missing=model.missing or None,
        **roles,
        random_state=model.record.seed,
        **model.plan.model_dump(),
    )
    container = Container(nw.Implementation.PANDAS, {}, examples_of(table.types))
    return estimator._hold(model, graph, list(table.inputs), container)
