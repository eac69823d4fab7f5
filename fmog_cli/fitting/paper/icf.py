"""Iterative conditional fitting for the mixture: each column's exact, constrained step."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.paper import em
from fmog_cli.fitting.paper.conditional import Conditional

_SLSQP: Any = {"maxiter": 50, "ftol": 1e-9}


def fit(problem: Problem, start: Start, _: Attempt) -> Solution:
    return em.run(problem, em.lifted(start.mixture, problem.floor), step)


def step(conditionals: list[Conditional]) -> em.Move:
    return em.Move([maximise(conditional) for conditional in conditionals])


def maximise(conditional: Conditional) -> Vector:
    """The target's maximum under one quadratic constraint for each configuration, by SLSQP.

    SLSQP starts from a unit Hessian, so it is given coordinates in which that is right: they whiten the
    information plus the curvature of the constraints.
    """
    start = conditional.start
    information = conditional.information()
    walls = np.pad(conditional.whitened.reshape(-1, len(start) - 1), ((0, 0), (0, 1))) / np.sqrt(start[-1])
    root = np.linalg.cholesky(information + 1e-12 * np.diag(np.diag(information)))
    axes: Matrix = np.linalg.inv(np.linalg.qr(np.concatenate([root.T, walls]), mode="r"))
    at_start = conditional.target(start)[0]
    units: Vector = np.linalg.norm(conditional.slack_gradient(start) @ axes, axis=1)

    def loss(shift: Vector) -> tuple[float, Vector]:
        value, gradient = conditional.target(start + axes @ shift)
        return at_start - value, -gradient @ axes

    def room(shift: Vector) -> Vector:
        return conditional.slack(start + axes @ shift) / units

    def room_gradient(shift: Vector) -> Matrix:
        return conditional.slack_gradient(start + axes @ shift) @ axes / units[:, None]

    constraint: Any = {"type": "ineq", "fun": room, "jac": room_gradient}
    with np.errstate(all="ignore"):
        found = minimize(
            loss, np.zeros(len(start)), jac=True, method="SLSQP", constraints=constraint, options=_SLSQP
        )
        # SLSQP may end just outside the constraints, or give up. Mend the first, and retreat from the second.
        for length in 0.5 ** np.arange(8):
            point: Vector = start + axes @ (length * found.x)
            point[-1] += max(-conditional.slack(point).min(), 0)
            if conditional.improves(point):
                return point
    return start
