"""Choosing and fitting a model for each connected component, and joining them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fmog_cli.errors import listing
from fmog_cli.fitting.base import Tally
from fmog_cli.fitting.component import ComponentData, ComponentDensity
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.model.copies import copy_labels
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.model.rows import Rows
from fmog_cli.objective.floor import floor_warnings
from fmog_cli.optimize.status import Status, worst
from fmog_cli.selection.final import Final, final_fit
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import Search

_NO_STEP = 1e-120  # under the range of any column
_ENOUGH_TO_SEARCH = 50  # rows


@dataclass(frozen=True)
class JointFit:
    """`trace` is in nats a row, in the table's own units. `finals` has each component's own fit."""

    density: Density
    status: Status
    trace: tuple[float, ...]
    tally: Tally
    finals: tuple[Final, ...]
    searches: tuple[Search, ...]
    warnings: tuple[str, ...]

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return tuple(final.fit.candidate for final in self.finals)


@dataclass(frozen=True)
class _Component:
    """`trace` is the solution's, in the table's own units."""

    part: ComponentDensity
    final: Final
    trace: list[float]
    search: Search | None
    warnings: list[str]


def fit_components(
    observations: Rows,
    graph: Graph,
    plan: Plan,
    seed: int,
    runtime: Runtime,
    candidates: Sequence[Candidate] | None = None,
) -> JointFit:
    """For rows in which each known cell has its regressors. With `candidates`, there is no search."""
    arrows, values, steps = (
        fitted_arrows(observations),
        observations.values,
        fitting_steps(observations, plan),
    )
    units = copy_labels(values) if observations.groups is None else observations.groups
    obeyed, components = plan.graph_of(graph), list[_Component]()
    parts = arrows.types.latent_graph(obeyed).components()
    for at, part in enumerate(parts):
        share = len(part.nodes) ** 2 / sum(len(later.nodes) ** 2 for later in parts[at:])
        title = f"component {at + 1} of {len(parts)}" * (len(parts) > 1)
        data = ComponentData(part, arrows, values, steps, units, graph)
        fitter = ComponentFitter(data, by_coordinate(plan, arrows), seed, runtime.part(share, title))
        components.append(_fit_component(fitter, candidates[at] if candidates else None))
    length = max(len(component.trace) for component in components)
    traces = [np.pad(component.trace, (0, length - len(component.trace)), "edge") for component in components]
    finals = tuple(component.final for component in components)
    return JointFit(
        density=joined(obeyed, arrows, [component.part for component in components]),
        status=worst(final.fit.solution.status for final in finals),
        trace=tuple(np.sum(traces, axis=0)),
        tally=sum((final.fit.solution.tally for final in finals), Tally()),
        finals=finals,
        searches=tuple(component.search for component in components if component.search),
        warnings=tuple(warning for component in components for warning in component.warnings),
    )


def by_coordinate(plan: Plan, arrows: Arrows) -> Plan:
    """With each column's levels given to its coordinates."""
    if not isinstance(plan.k, dict):
        return plan
    levels = {own: k for name, k in plan.k.items() for own in arrows.types.coordinates([name])}
    return plan.model_copy(update={"k": levels})


def fitting_steps(observations: Rows, plan: Plan) -> dict[str, float]:
    """A Gaussian regression cannot put a spike on a tie, so only a step that is given sets its floor."""
    if plan.kind != "gaussian" or not observations.is_mixed:
        return observations.steps
    return dict.fromkeys(observations.columns, _NO_STEP) | observations.steps


def _fit_component(fitter: ComponentFitter, given: Candidate | None) -> _Component:
    n_rows = len(fitter.data.values)
    fitter, fit, trials = final = final_fit(fitter, given)
    data, candidate = fitter.data, fit.candidate
    part, encoder = fitter.density(fit), data.plain
    log_jacobian = float(
        data.scaling.log_jacobian(np.where(encoder.batch.is_point, encoder.batch.rows, np.nan)).mean()
    )
    search = Search(columns=data.graph.nodes, chosen=candidate, trials=trials) if trials else None
    warnings = floor_warnings(part.density, encoder.batch.cells, data.floor(encoder))
    warnings += _shortfalls(final, n_rows)
    trace = [value + log_jacobian for value in fit.solution.trace]
    return _Component(part, final, trace, search, warnings)


def _shortfalls(final: Final, n_rows: int) -> Iterator[str]:
    data, n_fitted = final.fitter.data, len(final.fit.problem.rows)
    names, types = data.arrows.columns, data.arrows.types
    columns = listing(name for name in names if types.coordinates([name])[0] in data.graph.nodes)
    if n_fitted < n_rows and not final.fit.candidate.grown:
        yield f"For lack of time, the model of {columns} was fitted to {n_fitted:,} of the {n_rows:,} rows."
    if n_rows >= _ENOUGH_TO_SEARCH and final.trials and all(own.score is None for own in final.trials):
        yield (
            f"No model of {columns} could be scored on held-out rows, so the simplest was used, which may "
            "fit poorly. Leave out any column that hardly varies, or set k yourself."
        )


def joined(graph: Graph, arrows: Arrows, fitted: Sequence[ComponentDensity]) -> Density:
    """The density of all the columns, from one for each component."""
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
