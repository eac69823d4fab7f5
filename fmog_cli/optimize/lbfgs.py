"""L-BFGS ascent, preconditioned by the objective's own curvature.

SciPy's L-BFGS takes no preconditioner and cannot back away from an infeasible point, and fits need both.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.optimize.linear_solvers import Preconditioner
from fmog_cli.optimize.status import Status

_MEMORY = 8  # the curvature changes quickly near the boundary, so older steps mislead
_REFRESH = 5  # full steps between preconditioners
_CREEP = 10  # steps that together gain under a tenth of the least gain
_SUFFICIENT_RISE = 1e-4
_SHORTEST_STEP = 1e-12


class Height(Protocol):
    """A function's value and gradient at a point."""

    point: Vector
    value: float
    gradient: Vector


At = TypeVar("At", bound=Height)


class Surface(Protocol[At]):
    def evaluate(self, point: Vector) -> At | None:
        """None outside the feasible set."""

    def preconditioner(self, at: At) -> Preconditioner:
        """The inverse of a positive stand-in for minus the Hessian."""


class _Secant(NamedTuple):
    step: Vector
    fall: Vector  # in the gradient
    bend: float  # their product


def climb(
    surface: Surface[At], at: At, least_gain: float, max_iter: int, report: Callable[[float], object]
) -> tuple[At, Status]:
    """Take up to `max_iter` rising steps, and `report` the value after each, until that says to stop.

    It has converged when a quasi-Newton step and a plain scoring step both promise under `least_gain`,
    or when it only creeps, as along a kink, where those promises are not kept.
    """
    memory: deque[_Secant] = deque(maxlen=_MEMORY)
    solve, age, gains = surface.preconditioner(at), 0, deque[float](maxlen=_CREEP)
    while max_iter > 0:
        direction = _direction(at.gradient, memory, solve)
        if at.gradient @ direction < 2 * least_gain and at.gradient @ solve(at.gradient) < 2 * least_gain:
            if age == 0:
                return at, "converged"
            age = _REFRESH
        elif found := _line_search(surface, at, direction):
            after, length = found
            step, fall = after.point - at.point, at.gradient - after.gradient
            if (bend := float(step @ fall)) > 0:
                memory.append(_Secant(step, fall, bend))
            gains.append(after.value - at.value)
            at, age, max_iter = after, age + (1 if length >= 1 else _REFRESH), max_iter - 1
            if report(at.value):
                break
            if len(gains) == _CREEP and sum(gains) < least_gain / _CREEP:
                return at, "converged"
        elif memory or age:
            memory.clear()
            age = _REFRESH
        else:
            return at, "stalled"
        if age >= _REFRESH:
            solve, age = surface.preconditioner(at), 0
    return at, "iteration_limit"


def _direction(gradient: Vector, memory: deque[_Secant], solve: Preconditioner) -> Vector:
    """The two-loop recursion over past steps, with `solve` as the first guess."""
    shares = []
    for step, fall, bend in reversed(memory):
        shares.append(step @ gradient / bend)
        gradient = gradient - shares[-1] * fall
    direction = solve(gradient)
    for step, fall, bend in memory:
        direction = direction + (shares.pop() - fall @ direction / bend) * step
    return direction


def _line_search(surface: Surface[At], at: At, direction: Vector) -> tuple[At, float] | None:
    """Shorten the step until it is feasible and rises enough, or lengthen it while the slope holds up."""
    slope = at.gradient @ direction
    best, length = None, 1.0
    while length > _SHORTEST_STEP and slope > 0:
        with np.errstate(all="ignore"):  # a wild step gives NaN, which is no rise
            trial = surface.evaluate(at.point + length * direction)
        to_beat = best[0].value if best else at.value + _SUFFICIENT_RISE * length * slope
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
