"""Fitting a density to training rows: choose and fit a model for each component, and join them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.errors import InputError
from fmog_cli.fitting.base import Runtime, Solution, Tally
from fmog_cli.fitting.component import ComponentData, ComponentDensity
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.planning import for_table
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.objective.floor import floor_warnings
from fmog_cli.optimize.status import Status, worst
from fmog_cli.pipeline.copies import copy_labels, without_repeats
from fmog_cli.pipeline.diagnostics import instrument_warnings, monte_carlo_errors, projections
from fmog_cli.pipeline.observations import Observations
from fmog_cli.selection.candidates import Discrete, check_candidate, first_candidate
from fmog_cli.selection.search import choose
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FitRecord, FittedModel, Search

_NO_STEP = 1e-120  # under the range of any column
_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter unconverged, so a better one may exist. Raise max_iter.",
    "stalled": "The fit stalled before it converged, so a better one may exist. Try more starts.",
}


@dataclass(frozen=True)
class _Component:
    """`trace` is the solution's, in the table's own units."""

    part: ComponentDensity
    solution: Solution
    trace: list[float]
    search: Search | None
    warnings: list[str]


def checked_plan(observations: Observations, plan: Plan, graph: Graph) -> Plan:
    """The plan as it applies to these rows. It is refused if its simplest model is past a limit."""
    observations.check_graph(graph)
    if (most := max(map(plan.levels, graph.nodes))) > (n_rows := np.count_nonzero(~observations.is_blank)):
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")
    plan = for_table(plan, observations.take(~observations.is_blank).needs)
    for component, candidate, discrete in first_candidates(observations, plan, graph):
        check_candidate(plan, component, candidate, discrete)
    return plan


def first_candidates(
    observations: Observations, plan: Plan, graph: Graph
) -> Iterator[tuple[Graph, Candidate, Discrete]]:
    """For each connected component of the latent coordinates, the simplest model that the plan allows."""
    arrows = observations.fitted_arrows
    discrete, plan = (
        Discrete.of(arrows.coordinates, arrows.cells(observations.values)),
        _by_coordinate(plan, arrows),
    )
    for component in arrows.types.latent_graph(plan.graph_of(graph)).components():
        yield component, first_candidate(plan, component, discrete), discrete


def fit_model(
    observations: Observations, graph: Graph, plan: Plan, seed: int, runtime: Runtime
) -> FittedModel:
    plan = checked_plan(observations, plan, graph)
    observations, warnings = _informative(observations)
    arrows, values, steps = observations.fitted_arrows, observations.values, _steps(observations, plan)
    units = copy_labels(values) if observations.groups is None else observations.groups
    warnings += instrument_warnings(arrows, values, graph)
    given, graph = graph, plan.graph_of(graph)
    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        fitters = (
            ComponentFitter(
                ComponentData(part, arrows, values, steps, units, given),
                _by_coordinate(plan, arrows),
                seed,
                runtime,
            )
            for part in arrows.types.latent_graph(graph).components()
        )
        components = [_fit_component(fitter) for fitter in fitters]
        density = _joined(graph, arrows, [component.part for component in components])
        train_loglik = float(log_density(density, values, runtime.threads).mean())
        errors = monte_carlo_errors(density, values, runtime.threads)

    status = worst(component.solution.status for component in components)
    length = max(len(component.trace) for component in components)
    traces = [np.pad(component.trace, (0, length - len(component.trace)), "edge") for component in components]
    tally = sum((component.solution.tally for component in components), Tally())
    warnings += [_UNFINISHED[status]] if status in _UNFINISHED else []
    warnings += [warning for component in components for warning in component.warnings]
    record = FitRecord(
        status=status,
        train_loglik=train_loglik,
        n_rows=len(values),
        seed=seed,
        acceptance_rate=tally.accepted / tally.tried if tally.tried else None,
        projections=projections(density) or None,
        estimates=errors or None,
        warnings=(),
        searches=tuple(component.search for component in components if component.search) or None,
        trace=tuple(np.sum(traces, axis=0)),
    )
    return FittedModel(density, plan, record.model_copy(update={"warnings": (*warnings, *record.caveats())}))


def _steps(observations: Observations, plan: Plan) -> dict[str, float]:
    """A Gaussian regression cannot put a spike on a tie, so only a step that is given sets its floor."""
    if plan.kind != "gaussian" or not observations.is_mixed:
        return observations.steps
    return dict.fromkeys(observations.columns, _NO_STEP) | observations.steps


def _by_coordinate(plan: Plan, arrows: Arrows) -> Plan:
    """With each column's levels given to its coordinates."""
    if not isinstance(plan.k, dict):
        return plan
    levels = {own: k for name, k in plan.k.items() for own in arrows.types.coordinates([name])}
    return plan.model_copy(update={"k": levels})


def _informative(observations: Observations) -> tuple[Observations, list[str]]:
    """Without blank rows, and one copy only of a table that is repeated."""
    known, warnings = observations.take(~observations.is_blank), []
    if n_blank := len(observations.values) - len(known.values):
        warnings.append(
            f"{n_blank:,} of the {len(observations.values):,} rows are blank in every modelled column, and "
            "count in no fit or mean. Nothing need be done, unless they should hold values."
        )
    single = known.take(without_repeats(known.values))
    if (times := len(known.values) // len(single.values)) > 1:
        warnings.append(
            f"Every row comes {times} times. Copies are no further evidence, so the fit is to one copy of "
            f"the table, with {len(single.values):,} rows. Check how the table was made."
        )
    return single, warnings


def _fit_component(fitter: ComponentFitter) -> _Component:
    data = fitter.data
    candidate, trials = choose(fitter)
    fit = fitter.fit(candidate)
    part, encoder = fitter.density(fit), data.plain
    log_jacobian = float(
        data.scaling.log_jacobian(np.where(encoder.batch.is_point, encoder.batch.rows, np.nan)).mean()
    )
    search = Search(columns=data.graph.nodes, chosen=candidate, trials=trials) if trials else None
    warnings = floor_warnings(part.density, encoder.batch.cells, data.floor(encoder))
    trace = [value + log_jacobian for value in fit.solution.trace]
    return _Component(part, fit.solution, trace, search, warnings)


def _joined(graph: Graph, arrows: Arrows, fitted: Sequence[ComponentDensity]) -> Density:
    parts = [part.density for part in fitted]
    order = np.argsort([arrows.coordinates.index(name) for part in parts for name in part.columns])
    centre, scale, floor = np.hstack([(p.scaling.centre, p.scaling.scale, p.floor) for p in parts])[:, order]
    coefficients = np.sum([part.regression.coefficients for part in fitted], axis=0)
    return Density(
        graph,
        Scaling(centre, scale),
        floor,
        {names: mixture for part in parts for names, mixture in part.components.items()},
        {name: margin for part in parts for name, margin in part.margins.items()},
        Regression(arrows, coefficients) if arrows.mask().any() else None,
        arrows.types,
    )
