"""Fitting a density to training rows, with a record of how it went."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.candidates import check_candidate, first_candidates
from fmog_cli.fitting.combinations import check_combined, features_of
from fmog_cli.fitting.component import columns_of
from fmog_cli.fitting.limits import SizeError
from fmog_cli.fitting.planning import for_table, needs_of
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Budgeted, Particles
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import WEAK, two_stage
from fmog_cli.optimize.status import Status
from fmog_cli.parallel import consecutive
from fmog_cli.pipeline.checks import check_graph
from fmog_cli.pipeline.components import fit_components, fit_with_blank_parents
from fmog_cli.pipeline.criteria import with_criteria
from fmog_cli.pipeline.curves import unconfounded, with_curves, with_least_squares
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel, MonteCarloError, Projection
from fmog_cli.uncertainty.posterior import sample_posterior

_ROWS_AT_ONCE, _SCORED_WHEN_CUT = 50_000, 2000
_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter unconverged, so a better one may exist. Raise max_iter.",
    "stalled": "The fit stalled before it converged, so a better one may exist. Try more starts.",
}
_MOST_ROWS = 250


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
            check_candidate(plan, component, candidate, discrete, may_sketch=not rows.is_mixed)
        except SizeError as error:
            arrows = fitted_arrows(rows)
            columns, types = columns_of(arrows, component), arrows.types
            problem, _, remedy = str(error).partition(". Use ")
            sizes = {name: len(types[name].categories) for name in columns if types.coordinates([name])[1:]}
            if widest := sorted(sizes, key=lambda name: -sizes[name]):  # so the error counts coordinates
                problem = f"are too large to fit together, with {sum(sizes.values()):,} categories"
                remedy += f" Or merge the rare categories of {listing(widest, 3)}."
            named = f"The {len(columns)} connected columns {listing(columns, 4)}"
            raise InputError(f"{named} {problem}. Use {remedy}") from None
    return plan


def fit_model(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    """Frequencies are spelt out, so that starts and folds are those of the individuals."""
    rows = rows.take(~rows.is_blank).in_order().expanded()
    fit = partial(_fit_model, plan=plan, seed=seed, runtime=runtime)
    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        return with_criteria(fit(rows, graph), rows, fit)


def _fit_model(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    runtime = runtime.limited(plan.time_limit, plan.stop_at)
    plan = checked_plan(rows, plan, graph)
    rows = unconfounded(with_curves(rows, plan, runtime), graph)
    fitting = fit_with_blank_parents if rows.blank_parents.any() else fit_components
    model = fitting(rows, graph, plan, seed, runtime)
    while rows.is_mixed and (held := with_least_squares(rows, model)):
        model = fitting(rows := held, graph, plan, seed, runtime)
    if absent := (plan.stop_at or {}).keys() - runtime.timetable.stages.keys():
        raise InputError(f"This fit has no stage {listing(sorted(absent))}. Remove that from stop_at.")
    if plan.estimator == "bayes":
        model = sample_posterior(model, rows, runtime)
    warnings = instrument_warnings(rows, model.density.arrows, graph)
    if cuts := runtime.timetable.cuts:
        model = replace(model, plan=plan.replace(stop_at=cuts))
        warnings.append(
            "The time limit cut the work short, and this is the best model found by then. For a better "
            f"one, allow more time. To repeat this one, set the model's stop_at to {json.dumps(cuts)}."
        )
    elif model.record.status in _UNFINISHED:
        warnings.append(_UNFINISHED[model.record.status])
    scored = np.arange(0, len(rows.values), len(rows.values) // _SCORED_WHEN_CUT + 1 if cuts else 1)
    model = model.recording(
        train_loglik=_mean_score(model.density, rows.take(scored), runtime),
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


def instrument_warnings(rows: Rows, arrows: Arrows, graph: Graph) -> list[str]:
    stages = two_stage(arrows, rows.values, graph, rows.weights, rows.groups)[1] if arrows.parents else []
    warnings = {
        stage.child: f"The instruments for {listing(stage.confounded)} in the equation of {stage.child!r} "
        f"are weak: the first-stage F is {stage.strength:.2g}, under {WEAK}. Its coefficients may be far "
        "off, and their intervals too narrow. Find a stronger instrument, or more rows."
        for stage in stages
        if stage.is_weak
    }
    return list(warnings.values())


def monte_carlo_errors(density: Density, values: Matrix, threads: int) -> tuple[MonteCarloError, ...]:
    """Some evenly spaced rows are scored twice. The two differ by twice the variance of one."""
    rows = density.to_latent(density.errors(values[:: -(-len(values) // _MOST_ROWS)]))[0]
    records = []
    for names, mixture in density.components.items():
        if isinstance(mixture.inference, Particles):
            n_particles = mixture.inference.n_particles
            engine, cells = ParticleEngine(mixture, n_particles), rows.columns(density.positions(names))
            first, second = (engine.log_density(cells, threads, seed) for seed in range(2))
            error = float(np.sqrt(np.mean((first - second) ** 2) / 2))
            records.append(MonteCarloError(columns=names, particles=n_particles, row_error=error))
    return tuple(records)


def projections(density: Density) -> tuple[Projection, ...]:
    """The covariances that a budget leaves to be projected, and whether scores are bounds."""
    records = []
    for names, mixture in density.components.items():
        if not isinstance(mixture.inference, Budgeted):
            continue
        floor, batches = density.floor[density.positions(names)], budgeted.scored(mixture)
        stacks = (mixture.pool.gaussians(levels)[1] for levels in batches)
        changes = np.concatenate(
            [np.linalg.norm(budgeted.project(s, floor) - s, axis=(1, 2)) for s in stacks]
        )
        prior = np.exp(mixture.indicators.log_prior_of(np.concatenate(batches)))
        records.append(
            Projection(
                columns=names,
                n_kept=len(mixture.inference.kept),
                n_scored=len(changes),
                n_projected=int(np.count_nonzero(changes)),
                projected_probability=prior[changes > 0].sum(),
                largest_change=changes.max(),
                scores_are_bounds=budgeted.is_bound(mixture),
            )
        )
    return tuple(records)
