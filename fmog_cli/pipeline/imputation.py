"""The models of a proper multiple imputation, in which each copy has parameters of its own.

What predicts best is not what imputes best. A later analysis may look for any dependence, so a pair that only
failed a test is joined, and correlations are hardly shrunk. Unless the user's own graph or straight lines
forbid it, regressions correct the draws. The parameters vary as a posterior's would, by Rubin's (1981)
Bayesian bootstrap.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, filterfalse

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Indices, Mask
from fmog_cli.errors import InputError
from fmog_cli.fitting.refit import refit
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.chained import Imputer
from fmog_cli.pipeline.fit import checked_plan, fit_model
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior
from fmog_cli.spec.record import FittedModel

_RIDGE = 0.3  # rows
_FEWEST_FREE = 0.25  # the share of a column's known cells that are taken to be left by its parameters


def imputation_models(
    model: FittedModel, rows: Rows, is_holed: Mask, rng: np.random.Generator, threads: int
) -> Iterator[Imputer]:
    """As many as are asked for, given the model's training `rows`, with any frequencies spelt out.

    Those lack the table's wholly blank rows, so `is_holed` says which columns have blanks to fill.
    """
    graph, plan, runtime = model.density.graph, _unshrunk(model.plan), Runtime(threads)
    if model.record.graph_was_learnt:
        joined = Graph.of(graph.nodes, filterfalse(rows.arrows.joins, Graph.complete(graph.nodes).edges))
        with suppress(InputError):  # an instrument, or a limit on size, needs the edges that are absent
            checked_plan(rows, plan, joined)
            graph = joined
    is_ready = model.density.draws and graph == model.density.graph
    fitted = model if is_ready else fit_model(rows, graph, plan, model.record.seed, runtime)
    if posterior := fitted.density.draws:
        yield from (Imputer(posterior[at]) for at in cycle(rng.permutation(len(posterior))))
    imputer = Imputer(fitted.density, tuple(np.flatnonzero(is_holed[: len(rows.columns)]).tolist()))
    is_open = model.record.graph_was_learnt or graph == Graph.complete(graph.nodes)
    if is_open and plan.regression != "linear" and not rows.arrows.parents:
        with threadpool_limits(1):
            imputer = imputer.chosen(rows, model.ruleset.involved, rng)
    units = (
        np.arange(len(rows.values)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    )
    shapes = np.ones(units.max() + 1)
    shapes[units] = (rows.weights / rows.weight_sds) ** 2
    shapes *= _free_share(rows, units, len(fitted.density.floor))
    while True:
        weights = rows.weights * (rng.gamma(shapes) / shapes)[units]
        weighted = replace(rows, weights=weights * rows.size / weights.sum())
        with threadpool_limits(1):
            drawn = imputer.refitted(weighted, partial(refit, fitted, weighted, rng, runtime), rng)
        yield drawn


def _unshrunk(plan: Plan) -> Plan:
    """With whatever the user left open settled for imputing, and with no ensemble, which a refit drops."""
    changes: dict[str, object] = {"stop_at": None, "effort": plan.effort and "low"}
    if plan.indicators == "auto" and plan.k == "auto":
        changes["indicators"] = "shared"
    if isinstance(plan.prior, ShrinkagePrior) and plan.prior.ridge == "auto":
        changes["prior"] = plan.prior.model_copy(update={"ridge": _RIDGE})
    return plan.model_copy(update=changes)


def _free_share(rows: Rows, units: Indices, n_coordinates: int) -> float:
    """Weights of variance 1 vary a regression too little, by about this share of its degrees of freedom."""
    is_known = ~np.isnan(rows.values[:, : len(rows.columns)])
    fewest = min(len(np.unique(units[known])) for known in is_known.T)
    return max(1 - 2 * (n_coordinates + len(rows.arrows.covariates) + 1) / fewest, _FEWEST_FREE)
