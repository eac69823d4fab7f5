"""Fitting a density to training rows, with a record of how it went."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError
from fmog_cli.fitting.planning import for_table, needs_of
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.optimize.status import Status
from fmog_cli.parallel import consecutive
from fmog_cli.pipeline.blank_parents import fit_with_blank_parents
from fmog_cli.pipeline.checks import check_graph
from fmog_cli.pipeline.components import by_coordinate, fit_components
from fmog_cli.pipeline.criteria import with_criteria
from fmog_cli.pipeline.diagnostics import instrument_warnings, monte_carlo_errors, projections
from fmog_cli.pipeline.sample_posterior import check_sampled, sample_posterior
from fmog_cli.selection.candidates import Discrete, check_candidate, first_candidate
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FitRecord, FittedModel

_ROWS_AT_ONCE = 50_000
_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter unconverged, so a better one may exist. Raise max_iter.",
    "stalled": "The fit stalled before it converged, so a better one may exist. Try more starts.",
}


def checked_plan(observations: Rows, plan: Plan, graph: Graph) -> Plan:
    """The plan as it applies to these rows. It is refused if its simplest model is past a limit."""
    check_graph(observations, graph)
    if (most := max(map(plan.levels, graph.nodes))) > (n_rows := np.count_nonzero(~observations.is_blank)):
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")
    plan = for_table(plan, needs_of(observations.take(~observations.is_blank)))
    if plan.estimator == "bayes":
        check_sampled(observations)
    for component, candidate, discrete in first_candidates(observations, plan, graph):
        check_candidate(plan, component, candidate, discrete)
    return plan


def first_candidates(
    observations: Rows, plan: Plan, graph: Graph
) -> Iterator[tuple[Graph, Candidate, Discrete]]:
    """For each connected component of the latent coordinates, the simplest model that the plan allows."""
    arrows = fitted_arrows(observations)
    discrete, plan = (
        Discrete.of(arrows.coordinates, arrows.cells(observations.values)),
        by_coordinate(plan, arrows),
    )
    for component in arrows.types.latent_graph(plan.graph_of(graph)).components():
        yield component, first_candidate(plan, component, discrete), discrete


def fit_model(observations: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    fit = partial(_fit_model, plan=plan, seed=seed, runtime=runtime)
    model = fit(observations, graph)
    with threadpool_limits(1):
        return with_criteria(model, _informative(observations)[0], fit)


def _fit_model(observations: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    plan = checked_plan(observations, plan, graph)
    runtime = runtime.limited(plan.time_limit, plan.stop_at)
    observations, warnings = _informative(observations)
    values, has_blank_parents = observations.values, observations.blank_parents.any()
    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        warnings += instrument_warnings(fitted_arrows(observations), values, graph)
        if plan.estimator == "bayes":
            fit, posterior = sample_posterior(observations, graph, plan, seed, runtime)
        else:
            fitting = fit_with_blank_parents if has_blank_parents else fit_components
            fit, posterior = fitting(observations, graph, plan, seed, runtime), None
        train_loglik = _mean_score(fit.density, values, runtime)
        errors = monte_carlo_errors(fit.density, values, runtime.threads)

    if cuts := runtime.timetable.cuts:
        plan = plan.model_copy(update={"stop_at": cuts})
        warnings.append(
            "The time limit cut the work short, and this is the best model found by then. For a better "
            f"one, allow more time. To repeat this one, set the model's stop_at to {json.dumps(cuts)}."
        )
    elif fit.status in _UNFINISHED:
        warnings.append(_UNFINISHED[fit.status])
    warnings += fit.warnings
    record = FitRecord(
        status=fit.status,
        train_loglik=train_loglik,
        n_rows=len(values),
        seed=seed,
        acceptance_rate=fit.tally.accepted / fit.tally.tried if fit.tally.tried else None,
        projections=projections(fit.density) or None,
        estimates=errors or None,
        posterior=posterior,
        warnings=(),
        searches=fit.searches or None,
        trace=fit.trace,
    )
    return FittedModel(
        fit.density, plan, record.model_copy(update={"warnings": (*warnings, *record.caveats())})
    )


def _mean_score(density: Density, values: Matrix, runtime: Runtime) -> float:
    scores = np.empty(len(values))
    for at in consecutive(len(values), _ROWS_AT_ONCE):
        runtime.show(f"scoring the training rows, {at.start / len(values):.0%} done")
        scores[at] = log_density(density, values[at], runtime.threads)
    return float(scores.mean())


def _informative(observations: Rows) -> tuple[Rows, list[str]]:
    """Without blank rows."""
    known, warnings = observations.take(~observations.is_blank), []
    if n_blank := len(observations.values) - len(known.values):
        warnings.append(
            f"{n_blank:,} of the {len(observations.values):,} rows are blank in every modelled column, and "
            "count in no fit or mean. Nothing need be done, unless they should hold values."
        )
    return known, warnings
