"""Quasi-Newton ascent on the exact gradient, over all parameters at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fmog_cli.arrays import Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.objective.likelihood import likelihood_of
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.anchor import Anchored
from fmog_cli.objective.priors.barrier import Barrier
from fmog_cli.objective.priors.base import Flat, Prior
from fmog_cli.objective.priors.experts import Experts
from fmog_cli.objective.priors.shrinkage import Shrinkage
from fmog_cli.objective.target import Evaluation, Target
from fmog_cli.optimize.lbfgs import Surface, climb
from fmog_cli.optimize.status import Status

# The barrier's weight nu at each stage. The strong stages let the parameters travel clear of the
# boundary; the last leaves the answer all but where it would be with no barrier.
STAGES = (1.0, 3e-2, 1e-3, 3e-5, 1e-6)
WEAK_STAGES = STAGES[2:]

_STAGE_TOL = 1e-5  # nats a row, for the stages before the last
_GENTLE = 1e-5  # a barrier weight, for each configuration, that leaves a fitted start in its basin
_PRIORS: dict[str, Callable[[Any, Parameters, Vector], Prior]] = {"experts": Experts, "shrinkage": Shrinkage}


def fit(problem: Problem, start: Start, _: Attempt | None = None) -> Solution:
    """A local maximum that is no lower than `start`."""
    target = target_of(problem)
    transforms = problem.encoder.origin if start.transforms is None else start.transforms
    point = target.parameters.point(start.mixture, transforms)
    if target.prior.keeps_definite:
        return solution_at(target, *ascend(problem, [target], point))
    first = _feasible(behind_barrier(target, STAGES[-1]), point)
    strongest = max(WEAK_STAGES[0], _GENTLE * problem.layout.n_configs) if start.fitted else STAGES[0]

    # The earlier stages can still lead to a poorer maximum than the start, and the last alone cannot.
    for stages in ([nu for nu in STAGES if nu <= strongest], STAGES[-1:]):
        at, status, trace = ascend(problem, [behind_barrier(target, nu) for nu in stages], point)
        if at.plain_value >= first.plain_value:
            return solution_at(target, at, status, trace)
    return solution_at(target, first, status, trace[:1])


def target_of(problem: Problem) -> Target:
    shape = problem.coupled, problem.n_classes, problem.encoder.origin.shape[1]
    parameters = Parameters(problem.layout, problem.graph.support(), *shape)
    prior = _PRIORS[problem.prior.kind](problem.prior, parameters, problem.floor) if problem.prior else Flat()
    if problem.encoder.batch.cells.is_category.any():
        prior = Anchored(prior, parameters, problem.encoder.batch.cells)
    likelihood = likelihood_of(problem.encoder, problem.runtime.threads, problem.held_coefficients)
    return Target(parameters, problem.floor, likelihood, prior)


def behind_barrier(target: Target, nu: float) -> Target:
    return replace(target, barrier=Barrier(nu, target.parameters, target.floor))


def ascend(
    problem: Problem, stages: Sequence[Surface[Evaluation]], point: Vector
) -> tuple[Evaluation, Status, list[float]]:
    """Climb each of the `stages` in turn from a feasible point. The trace of values never falls."""
    trace: list[float] = []

    def report(value: float) -> bool:
        trace.append(value)
        return problem.runtime.tick()

    for surface in stages:
        at = _feasible(surface, point)
        tol = problem.tol if surface is stages[-1] else max(problem.tol, _STAGE_TOL)
        trace[:1] = trace[:1] or [at.value]
        at, status = climb(surface, at, tol * problem.size, problem.max_iter + 1 - len(trace), report)
        point = at.point
    return at, status, trace


def solution_at(target: Target, at: Evaluation, status: Status, trace: Sequence[float]) -> Solution:
    mixture, transforms = target.parameters.mixture(at.point), target.parameters.transforms_of(at.point)
    n_rows = target.likelihood.encoder.batch.size
    by_row = tuple(value / n_rows for value in trace)
    return Solution(mixture, at.plain_value / n_rows, status, by_row, transforms=transforms)


def _feasible(surface: Surface[Evaluation], point: Vector) -> Evaluation:
    if (at := surface.evaluate(point)) is None:
        raise NotPositiveDefiniteError("a start is not above the variance floor")
    return at
