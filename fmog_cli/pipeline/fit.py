"""Fitting a density to training rows, with a record of how it went."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.candidates import check_candidate, first_candidates
from fmog_cli.fitting.combinations import check_combined, features_of
from fmog_cli.fitting.limits import SizeError
from fmog_cli.fitting.planning import for_table, needs_of
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.optimize.status import Status
from fmog_cli.parallel import consecutive
from fmog_cli.pipeline.checks import check_graph
from fmog_cli.pipeline.components import columns_of, fit_components, fit_with_blank_parents
from fmog_cli.pipeline.criteria import with_criteria
from fmog_cli.pipeline.diagnostics import instrument_warnings, monte_carlo_errors, projections
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel
from fmog_cli.uncertainty.posterior import sample_posterior

_ROWS_AT_ONCE = 50_000
_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter unconverged, so a better one may exist. Raise max_iter.",
    "stalled": "The fit stalled before it converged, so a better one may exist. Try more starts.",
}


def checked_plan(rows: Rows, plan: Plan, graph: Graph) -> Plan:
    """The plan as it applies to these rows. It is refused if its simplest model is past a limit."""
    rows = rows.take(~rows.is_blank).expanded()
    check_graph(rows, graph)
    if (most := max(map(plan.levels, graph.nodes))) > (n_rows := len(rows.values)):
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")
    plan = for_table(plan, needs_of(rows))
    check_combined(features_of(plan, rows))
    for component, candidate, discrete in first_candidates(rows, plan, graph):
        try:
            check_candidate(plan, component, candidate, discrete)
        except SizeError as error:
            columns, size = columns_of(fitted_arrows(rows), component), len(component.nodes)
            categories = f", which with their categories count as {size:,}," if size > len(columns) else ""
            raise InputError(
                f"The {len(columns)} connected columns {listing(columns, 4)}{categories} {error}"
            ) from None
    return plan


def fit_model(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    """Frequencies are spelt out, so that starts and folds are those of the individuals."""
    rows = rows.take(~rows.is_blank).expanded()
    fit = partial(_fit_model, plan=plan, seed=seed, runtime=runtime)
    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        return with_criteria(fit(rows, graph), rows, fit)


def _fit_model(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    plan = checked_plan(rows, plan, graph)
    runtime = runtime.limited(plan.time_limit, plan.stop_at)
    fitting = fit_with_blank_parents if rows.blank_parents.any() else fit_components
    model = fitting(rows, graph, plan, seed, runtime)
    if absent := (plan.stop_at or {}).keys() - runtime.timetable.stages.keys():
        raise InputError(f"This fit has no stage {listing(sorted(absent))}. Remove that from stop_at.")
    if plan.estimator == "bayes":
        model = sample_posterior(model, rows, runtime)
    warnings = instrument_warnings(rows, model.density.arrows, graph)
    if cuts := runtime.timetable.cuts:
        model = replace(model, plan=plan.model_copy(update={"stop_at": cuts}))
        warnings.append(
            "The time limit cut the work short, and this is the best model found by then. For a better "
            f"one, allow more time. To repeat this one, set the model's stop_at to {json.dumps(cuts)}."
        )
    elif model.record.status in _UNFINISHED:
        warnings.append(_UNFINISHED[model.record.status])
    model = model.recording(
        train_loglik=_mean_score(model.density, rows, runtime),
        n_rows=rows.count,
        projections=projections(model.density) or None,
        estimates=monte_carlo_errors(model.density, rows.values, runtime.threads) or None,
    )
    return model.recording(warnings=(*warnings, *model.record.warnings, *model.record.caveats()))


def _mean_score(density: Density, rows: Rows, runtime: Runtime) -> float:
    scores = np.empty(len(rows.values))
    for at in consecutive(len(scores), _ROWS_AT_ONCE):
        runtime.show(f"scoring the training rows, {at.start / len(scores):.0%} done")
        scores[at] = log_density(density, rows.values[at], runtime.threads)
    return rows.mean(scores)
