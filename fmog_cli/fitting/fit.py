"""Fitting a density to training rows: choose and fit a model for each component, and join them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix
from fmog_cli.fitting.estimates import estimates
from fmog_cli.fitting.floor import floor_warnings
from fmog_cli.fitting.limits import check_size, for_table
from fmog_cli.fitting.plan import Plan
from fmog_cli.fitting.problem import Runtime, Solution, Status, Tally, worst
from fmog_cli.fitting.projection import projections
from fmog_cli.fitting.record import FitRecord, FittedModel, Search
from fmog_cli.fitting.search import choose
from fmog_cli.fitting.solver import Solver
from fmog_cli.fitting.training import Piece, Training
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows, Regression

_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter before it converged. Raise max_iter.",
    "stalled": "The fit stalled before it converged. Try more starts, or a larger tol.",
}


@dataclass(frozen=True)
class _Component:
    """`trace` is the solution's, in the table's own units."""

    piece: Piece
    solution: Solution
    trace: list[float]
    search: Search | None
    warnings: list[str]


def fit_model(
    values: Matrix,
    graph: Graph,
    plan: Plan,
    steps: Mapping[str, float],
    seed: int,
    runtime: Runtime,
    arrows: Arrows | None = None,
) -> FittedModel:
    """`values` has `graph.nodes` and then any covariates, with NaN at blanks and no constant column."""
    arrows = arrows or Arrows(graph.nodes, (), {})
    plan = for_table(plan, bool(np.isnan(values).any()), bool(arrows.mask().any()))
    check_size(plan, graph)
    graph = plan.graph_of(graph)
    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        solvers = (
            Solver(Training(part, arrows, values, steps), plan, seed, runtime) for part in graph.components()
        )
        components = [_fit_component(solver) for solver in solvers]
        density = _joined(graph, arrows, [component.piece for component in components])
        train_loglik = float(log_density(density, values, runtime.threads).mean())
        errors = estimates(density, values, runtime.threads)

    status = worst(component.solution.status for component in components)
    length = max(len(component.trace) for component in components)
    traces = [np.pad(component.trace, (0, length - len(component.trace)), "edge") for component in components]
    tally = sum((component.solution.tally for component in components), Tally())
    warnings = [_UNFINISHED[status]] if status in _UNFINISHED else []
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


def _fit_component(solver: Solver) -> _Component:
    training = solver.training
    choice, trials = choose(solver)
    fit = solver.fit(choice)
    piece, warp = solver.piece(fit), training.plain
    log_jacobian = float(training.scaling.log_jacobian(warp.rows).mean())
    search = Search(columns=training.graph.nodes, chosen=choice, trials=trials) if trials else None
    warnings = floor_warnings(piece.density, warp.rows, training.floor(warp))
    trace = [value + log_jacobian for value in fit.solution.trace]
    return _Component(piece, fit.solution, trace, search, warnings)


def _joined(graph: Graph, arrows: Arrows, pieces: Sequence[Piece]) -> Density:
    parts = [piece.density for piece in pieces]
    order = np.argsort(graph.positions(name for part in parts for name in part.columns))
    centre, scale, floor = np.hstack([(p.scaling.centre, p.scaling.scale, p.floor) for p in parts])[:, order]
    coefficients = np.sum([piece.regression.coefficients for piece in pieces], axis=0)
    return Density(
        graph,
        Scaling(centre, scale),
        floor,
        {names: mixture for part in parts for names, mixture in part.components.items()},
        {name: margin for part in parts for name, margin in part.margins.items()},
        Regression(arrows, coefficients) if arrows.mask().any() else None,
    )
