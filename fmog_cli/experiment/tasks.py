"""A task is one model on one fold. It needs only what it holds, so any process on any machine can run it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from math import log
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.errors import listing
from fmog_cli.experiment.folds import Fold
from fmog_cli.experiment.record import KEY_DIGITS, FoldGraph, Outcome
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.whole_table import fit_table
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel
from fmog_cli.tables.column_types import worded


@dataclass(frozen=True, eq=False)
class Task:
    fold: Fold
    model: str
    plan: Plan
    seed: int

    @property
    def title(self) -> str:
        return f"{self.fold.dataset.name}, fold {self.fold.label}, {self.model}"

    @cached_property
    def key(self) -> str:
        """A hash of all that the outcome depends on. Names and paths are no part of it."""
        inputs = [build(), self.fold.fingerprint, self.plan.model_dump(mode="json"), self.seed]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:KEY_DIGITS]

    def run(self, graph: Graph, threads: int) -> Outcome:
        """Fit the training rows and score the test rows."""
        began, training = perf_counter(), self.fold.training()
        model = fit_table(
            training, graph, training.is_learnt, training.roles, self.plan, self.seed, Runtime(threads)
        )
        test, n_unseen = self.fold.test()
        with threadpool_limits(1):
            test_loglik_raw = _mean_score(model, test, threads)
            train_loglik = _mean_score(model, training, threads) if model.rules else model.record.train_loglik
        test_loglik_raw += n_unseen * log(0.5 / model.record.n_rows)
        return Outcome(
            task=self.key,
            status=model.record.status,
            train_loglik=train_loglik - _log_jacobian(training, training),
            test_loglik=test_loglik_raw - _log_jacobian(training, test),
            test_loglik_raw=test_loglik_raw,
            acceptance_rate=model.record.acceptance_rate,
            warnings=model.record.warnings,
            seconds=perf_counter() - began,
        )


def _mean_score(model: FittedModel, rows: Rows, threads: int) -> float:
    """Of whole rows, so that models with other rules, or with none, compare."""
    rules = model.ruleset
    return rows.mean(log_density(model.density, rules.laid_out(rows), threads, rules=rules))


def _log_jacobian(training: Rows, rows: Rows) -> float:
    """The rows' mean, of z-scoring by the training rows. Only points count: a probability has no units."""
    arrows = fitted_arrows(training)
    firsts = arrows.types.owners(arrows.columns).searchsorted(range(len(arrows.columns)))
    scale = Scaling.of(training.values[:, : len(arrows.columns)], training.weights).scale
    return -rows.mean(np.dot(arrows.cells(rows.values).is_point[:, firsts], np.log(scale)))


def find_graph(fold: Fold) -> FoldGraph:
    """The graph of the fold's training rows, which its tasks share."""
    began = perf_counter()
    learnt, of_graph = fold.training().find_graph()
    warnings = []
    if fold.one_category:
        warnings.append(
            f"The training rows have only one category of {listing(fold.one_category)}. Every model takes "
            "such a column as constant, and gives any other category the probability of half a row, so the "
            "comparison is fair. To avoid this, leave the column out."
        )
    if retyped := [worded(name, kind) for name, kind in fold.otherwise_typed().items()]:
        warnings.append(
            f"Unlike the whole table, the training rows have {listing(retyped)}. A test cell that this rules "
            "out has the probability of half a row. The fold's models are compared fairly, but its scores "
            "may be on another scale than other folds'. To give every fold the same type, name it with "
            "--types, or with its bounds in a config."
        )
    warnings += of_graph
    return FoldGraph(edges=learnt.graph.edges, warnings=tuple(warnings), seconds=perf_counter() - began)


@cache
def build() -> str:
    """The version and a hash of the source, since two checkouts of one version can differ."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_text(encoding="utf-8").encode())
    return f"{version('fmog-cli')}+{digest.hexdigest()[:12]}"
