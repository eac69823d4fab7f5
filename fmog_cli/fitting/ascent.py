"""L-BFGS ascent, preconditioned by the objective's own curvature, along a weakening barrier.

SciPy's L-BFGS takes no preconditioner and cannot back away from an infeasible point, and this objective
needs both.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.fitting.curvature import Solve
from fmog_cli.fitting.objective import Probe
from fmog_cli.fitting.problem import Problem, Status
from fmog_cli.inference.elimination import NotPositiveDefiniteError

# The barrier's weight nu at each stage. The strong stages let the parameters travel clear of the
# boundary; the last leaves the answer all but where it would be with no barrier.
STAGES = (1.0, 3e-2, 1e-3, 3e-5, 1e-6)
WEAK_STAGES = STAGES[2:]

_STAGE_TOL = 1e-5  # nats a row, for the stages before the last
_MEMORY = 8  # the curvature changes quickly near the boundary, so older steps mislead
_REFRESH = 5  # full steps between preconditioners
_SUFFICIENT_RISE = 1e-4
_SHORTEST_STEP = 1e-12


class Surface(Protocol):
    problem: Problem

    def probe(self, point: Vector, nu: float) -> Probe | None: ...

    def solver(self, probe: Probe) -> Solve: ...


@dataclass(frozen=True)
class Ascent:
    """`objective` (without the barrier) and `trace` (with it) are in nats a row."""

    point: Vector
    objective: float
    status: Status
    trace: tuple[float, ...]


def ascend(surface: Surface, start: Vector, stages: Sequence[float]) -> Ascent:
    """Maximise from a feasible `start` under each barrier weight in turn. The trace never falls."""
    problem, n_rows = surface.problem, len(surface.problem.rows)
    probe = feasible_probe(surface, start, stages[0])
    values = [probe.value]
    for nu in stages:
        tol = problem.tol if nu == stages[-1] else max(problem.tol, _STAGE_TOL)
        probe, status = _climb(surface, feasible_probe(surface, probe.point, nu), tol * n_rows, values)
    return Ascent(probe.point, probe.plain_value / n_rows, status, tuple(value / n_rows for value in values))


def feasible_probe(surface: Surface, point: Vector, nu: float) -> Probe:
    probe = surface.probe(point, nu)
    if probe is None:
        raise NotPositiveDefiniteError("a start is not above the variance floor")
    return probe


def _climb(surface: Surface, probe: Probe, least_gain: float, values: list[float]) -> tuple[Probe, Status]:
    """Iterate at one barrier weight, adding each new value to `values`.

    It has converged when a quasi-Newton step and a plain scoring step both promise under `least_gain`.
    """
    memory: deque[tuple[Vector, Vector]] = deque(maxlen=_MEMORY)
    solve, age = surface.solver(probe), 0
    while len(values) <= surface.problem.max_iter:
        direction = _direction(probe.gradient, memory, solve)
        if (
            probe.gradient @ direction < 2 * least_gain
            and probe.gradient @ solve(probe.gradient) < 2 * least_gain
        ):
            if age == 0:
                return probe, "converged"
            age = _REFRESH
        elif found := _line_search(surface, probe, direction):
            after, length = found
            step, fall = after.point - probe.point, probe.gradient - after.gradient
            if step @ fall > 0:
                memory.append((step, fall))
            probe, age = after, age + (1 if length >= 1 else _REFRESH)
            values.append(probe.value)
            surface.problem.runtime.tick()
        elif memory or age:
            memory.clear()
            age = _REFRESH
        else:
            return probe, "stalled"
        if age >= _REFRESH:
            solve, age = surface.solver(probe), 0
    return probe, "iteration_limit"


def _direction(gradient: Vector, memory: deque[tuple[Vector, Vector]], solve: Solve) -> Vector:
    """The two-loop recursion over past (step, fall in gradient) pairs, with `solve` as the first guess."""
    shares = []
    for step, fall in reversed(memory):
        shares.append(step @ gradient / (step @ fall))
        gradient = gradient - shares[-1] * fall
    direction = solve(gradient)
    for step, fall in memory:
        direction = direction + (shares.pop() - fall @ direction / (step @ fall)) * step
    return direction


def _line_search(surface: Surface, probe: Probe, direction: Vector) -> tuple[Probe, float] | None:
    """Shorten the step until it is feasible and rises enough, or lengthen it while the slope holds up."""
    slope = probe.gradient @ direction
    best, length = None, 1.0
    while length > _SHORTEST_STEP and slope > 0:
        with np.errstate(all="ignore"):  # a wild step gives NaN, which is no rise
            trial = surface.probe(probe.point + length * direction, probe.nu)
        to_beat = best[0].value if best else probe.value + _SUFFICIENT_RISE * length * slope
        if trial is not None and trial.value > to_beat:
            best = trial, length
            if length < 1 or trial.gradient @ direction < 0.9 * slope:
                break
            length *= 4
        elif best:
            break
        else:
            length *= 0.4
    return best
