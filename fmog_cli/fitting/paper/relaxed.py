"""The relaxed step: drop the quadratic constraints, solve in closed form, and project back."""

import numpy as np
from scipy.optimize import minimize_scalar

from fmog_cli.arrays import Vector
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start, Tally
from fmog_cli.fitting.paper import em, icf
from fmog_cli.fitting.paper.conditional import Conditional


def fit(problem: Problem, start: Start, _: Attempt) -> Solution:
    return em.run(problem, em.lifted(start.mixture, problem.floor), step)


def step(conditionals: list[Conditional]) -> em.Move:
    """For each level, the relaxed point if it keeps the floor and the target, and otherwise the exact one."""
    points, accepted = [], 0
    for conditional in conditionals:
        point = propose(conditional)
        improves = conditional.improves(point)
        points.append(point if improves else icf.maximise(conditional))
        accepted += improves
    return em.Move(points, Tally(accepted, len(conditionals)))


def propose(conditional: Conditional) -> Vector:
    """Regress with every gamma^c fixed, then restore the tie between them and optimise what is left.

    The new coefficients make s_ii = gamma^c + b' Sigma_R b differ between configurations. Anchoring on the
    one with the largest b' Sigma_R b, and its gamma, puts every other gamma^c at gamma plus a gap that is
    not negative. With b fixed, the floor is then just a lower bound on gamma.
    """
    beta = conditional.regression()
    explained, errors, mass = conditional.explained(beta), conditional.squared_errors(beta), conditional.mass
    gaps = explained.max() - explained
    least = -conditional.slack(np.append(beta, explained.max())).min()
    least = max(least, conditional.floor)  # it is, but for rounding
    most = max(np.max(errors / np.maximum(mass, 1e-12 * mass.sum())), 2 * least)  # the best is no higher

    def loss(log_gamma: float) -> float:
        gammas = np.exp(log_gamma) + gaps
        return float(np.sum(mass * np.log(gammas) + errors / gammas))

    bounds = np.log(least), np.log(most)
    found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-8})
    return np.append(beta, np.exp(found.x) + explained.max())
