"""Fitting a density to training rows: scale them, fit each component from each start, keep the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix
from fmog_cli.fitting import gmm, lvm, starts
from fmog_cli.fitting.algorithms import direct, gaussian, icf, relaxed, sequential
from fmog_cli.fitting.floor import floor_warnings, variance_floor
from fmog_cli.fitting.plan import DEFAULT_MAX_ITER, Plan, check_size
from fmog_cli.fitting.problem import Algorithm, Problem, Runtime, Solution, Start, Status, Tally, worst
from fmog_cli.fitting.projection import Projection, projections
from fmog_cli.fitting.settings import AlgorithmName
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.schema import Schema

_ALGORITHMS: dict[AlgorithmName, Algorithm] = {
    "direct": direct.fit,
    "icf": icf.fit,
    "relaxed": relaxed.fit,
    "sequential": sequential.fit,
}

_UNFINISHED: dict[Status, str] = {
    "iteration_limit": "The fit reached max_iter before it converged. Raise max_iter.",
    "stalled": "The fit stalled before it converged. Try more starts, or a larger tol.",
}


class FitRecord(Schema):
    """How a fit went. `train_loglik` and `trace` are in nats a row, in the table's own units."""

    status: Status
    train_loglik: float
    n_rows: int
    seed: int
    acceptance_rate: float | None = None
    projections: tuple[Projection, ...] | None = None
    warnings: tuple[str, ...]
    trace: tuple[float, ...]


@dataclass(frozen=True)
class FittedModel:
    density: Density
    plan: Plan
    record: FitRecord


def fit_model(
    values: Matrix, graph: Graph, plan: Plan, steps: Mapping[str, float], seed: int, runtime: Runtime
) -> FittedModel:
    """Fit `values` (n_rows, n_vars), whose columns are `graph.nodes` and are not constant."""
    check_size(plan, graph)
    scaling = Scaling.of(values)
    # Which maximum a fit reaches can turn on the last bits of its input, and those change with a column's
    # units. Both roundings are far finer than the floor.
    rows = np.round(scaling.apply(values) * 2**26) / 2**26
    floor = variance_floor(values, graph.nodes, steps, scaling.scale).astype(np.float32).astype(np.float64)

    with threadpool_limits(1):  # the matrices are small, and BLAS threads could change the last bits
        solutions = {}
        for component, layout in plan.parts(graph):
            own = graph.positions(component.nodes)
            own_rows = np.ascontiguousarray(rows[:, own])
            problem = Problem(
                component,
                layout,
                own_rows,
                floor[own],
                plan.prior,
                plan.max_iter,
                plan.tol,
                runtime,
                plan.budget,
            )
            attempts = (_attempt(problem, plan, seed, number) for number in range(plan.starts))
            solutions[component.nodes] = max(attempts, key=lambda solution: solution.objective)

    mixtures = {names: solution.mixture for names, solution in solutions.items()}
    density = Density(plan.graph_of(graph), scaling, floor, mixtures)
    return FittedModel(density, plan, _record(density, list(solutions.values()), values, seed, runtime))


def _record(
    density: Density, solutions: list[Solution], values: Matrix, seed: int, runtime: Runtime
) -> FitRecord:
    """Combine the components: the worst status, and the sum of the traces, each padded with its end."""
    status = worst(solution.status for solution in solutions)
    length = max(len(solution.trace) for solution in solutions)
    traces = [np.pad(solution.trace, (0, length - len(solution.trace)), "edge") for solution in solutions]
    tally, budgets = sum((solution.tally for solution in solutions), Tally()), projections(density)
    warnings = [_UNFINISHED[status]] if status in _UNFINISHED else []
    warnings += floor_warnings(density, density.scaling.apply(values))
    return FitRecord(
        status=status,
        train_loglik=float(log_density(density, values, runtime.threads).mean()),
        n_rows=len(values),
        seed=seed,
        acceptance_rate=tally.accepted / tally.tried if tally.tried else None,
        projections=budgets or None,
        warnings=(*warnings, *(warning for budget in budgets for warning in budget.warnings())),
        trace=tuple(np.sum(traces, axis=0) + density.scaling.log_jacobian),
    )


def _attempt(problem: Problem, plan: Plan, seed: int, number: int) -> Solution:
    """One start. It depends on the seed and its number alone, so more starts never give a worse fit.

    With `init: lvm` it continues the very fit that `kind: lvm` makes from the same start.
    """
    rng = np.random.default_rng([seed, number])
    if plan.algorithm is None:
        return gmm.fit(problem, rng)
    start = Start(starts.start(problem, number, rng))
    if "lvm" in (plan.kind, plan.init):
        max_iter = plan.max_iter if plan.algorithm == "direct" else DEFAULT_MAX_ITER  # EM counts whole sweeps
        latent = lvm.fit(replace(problem, prior=None, max_iter=max_iter), start.mixture, rng)
        if plan.kind == "lvm":
            return latent
        start = Start(latent.mixture, fitted=True)
    if (plan.kind, plan.algorithm) == ("gaussian", "icf"):
        return gaussian.fit(problem, start)
    return _ALGORITHMS[plan.algorithm](problem, start)
