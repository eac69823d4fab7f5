"""Quasi-Newton ascent on the exact gradient, over all parameters at once."""

from fmog_cli.fitting.ascent import STAGES, WEAK_STAGES, Ascent, ascend, feasible_probe
from fmog_cli.fitting.objective import Objective
from fmog_cli.fitting.priors import ShrinkagePrior
from fmog_cli.fitting.problem import Problem, Solution, Start

_GENTLE = 1e-5  # a barrier weight, for each configuration, that leaves a fitted start in its basin


def fit(problem: Problem, start: Start) -> Solution:
    """A local maximum that is no lower than `start`."""
    objective = Objective(problem)
    point = objective.point(start)

    def solution(ascent: Ascent) -> Solution:
        mixture, shape = objective.coordinates.mixture(ascent.point), objective.shape(ascent.point)
        return Solution(mixture, ascent.objective, ascent.status, ascent.trace, shape=shape)

    if isinstance(problem.prior, ShrinkagePrior):
        return solution(ascend(objective, point, [0.0]))
    to_beat = feasible_probe(objective, point, STAGES[-1]).plain_value / len(problem.rows)
    strongest = max(WEAK_STAGES[0], _GENTLE * problem.layout.n_configs) if start.fitted else STAGES[0]

    # The earlier stages can still lead to a poorer maximum than the start, and the last alone cannot.
    for stages in ([nu for nu in STAGES if nu <= strongest], STAGES[-1:]):
        ascent = ascend(objective, point, stages)
        if ascent.objective >= to_beat:
            return solution(ascent)
    return solution(Ascent(point, to_beat, ascent.status, ascent.trace[:1]))
