"""EM whose M-step fits one column at a time. Its algorithms differ only in that step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from fmog_cli.arrays import Indices, Stack, Vector
from fmog_cli.fitting.base import Problem, Solution, Tally
from fmog_cli.fitting.paper.conditional import FLOOR_SLACK, SLACK_DECAY, Conditional, clearances, conditionals
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Budgeted, Exact, Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.experts import penalty
from fmog_cli.optimize.status import Status

_LEAST_MASS = 1e-12  # so that no weight is zero


@dataclass(frozen=True)
class Move:
    """A new point for each level of a column, which `improves` on the old, and the shortcuts it took."""

    points: list[Vector]
    tally: Tally = field(default_factory=Tally)


Step = Callable[[list[Conditional]], Move]


def run(problem: Problem, mixture: Mixture, step: Step, columns: Sequence[int] = ()) -> Solution:
    """Fit `columns`, by default all, and hold the rest. With a budget, the objective is the bound."""
    rows = problem.rows
    n_kept = problem.n_kept if problem.n_kept and problem.n_kept < problem.layout.n_configs else None
    levels = problem.layout.all_levels() if n_kept is None else budgeted.first_choice(mixture, rows, n_kept)
    parameters = Parameters(problem.layout, problem.graph.support())

    status: Status = "iteration_limit"
    trace: list[float] = []
    tally, is_late = Tally(), False
    while True:
        # The search is dear, so it runs ever more rarely, but always before the fit may end.
        revised = (
            n_kept is None or len(trace).bit_count() <= 1 or has_settled(problem, mixture.pool, levels, trace)
        )
        if n_kept is not None and revised:
            levels = budgeted.revise(mixture, problem.floor, rows, levels, n_kept)
        log_likelihood, moments = DenseGaussians.of(mixture, levels).expect(rows)
        entries = parameters.free(mixture.pool.covariance)
        trace.append(
            (log_likelihood + penalty(problem.prior, entries, parameters.is_variance).value) / len(rows)
        )
        if revised and has_settled(problem, mixture.pool, levels, trace):
            status = "converged"
        if status == "converged" or len(trace) > problem.max_iter or is_late:
            inference = Exact() if n_kept is None else Budgeted(levels)
            return Solution(replace(mixture, inference=inference), trace[-1], status, tuple(trace), tally)
        mixture, more = maximise(problem, mixture, levels, moments, step, columns)
        tally += more
        is_late = problem.runtime.tick()


def maximise(
    problem: Problem,
    mixture: Mixture,
    levels: Indices,
    moments: Stack,
    step: Step,
    columns: Sequence[int] = (),
) -> tuple[Mixture, Tally]:
    """The M-step, which sees the `moments` of the configurations in `levels` and never the rows."""
    pool, log_weights, tally = mixture.pool, list(mixture.indicators.log_weights), Tally()
    adjacency = problem.graph.adjacency()
    for column in columns or range(problem.layout.n_vars):
        mass = np.bincount(levels[:, column], moments[:, -1, -1], len(log_weights[column])) + _LEAST_MASS
        log_weights[column] = np.log(mass / mass.sum())

        neighbours = np.flatnonzero(adjacency[column]).tolist()
        with suppress(np.linalg.LinAlgError):  # the margin is used up, and the column stays as it is
            own = list(conditionals(problem, pool, levels, moments, column, neighbours))
            move = step(own)
            for conditional, point in zip(own, move.points, strict=True):
                pool = conditional.written(pool, point)
            tally += move.tally
    return Mixture(pool, Indicators.independent(log_weights)), tally


def gain_to_come(trace: list[float]) -> float:
    """Aitken's estimate: EM's gains shrink geometrically, so a small one can still have many behind it."""
    if len(trace) < 3:
        return np.inf
    before, last = np.diff(trace[-3:])
    if last <= 0:  # EM cannot fall, so this is rounding error
        return 0.0
    return float(last / (1 - last / before)) if last < before else np.inf


def has_settled(problem: Problem, pool: Pool, levels: Indices, trace: list[float]) -> bool:
    """Whether the gain to come is under `tol`. At the floor, the margin that steps give up is no gain."""
    if gain_to_come(trace) < problem.tol:
        return True
    n_vars, gain = problem.layout.n_vars, trace[-1] - trace[-2] if len(trace) > 2 else np.inf
    if gain > n_vars**2 * SLACK_DECAY:
        return False
    n_resting = np.sum(clearances(pool, problem.floor, levels) < FLOOR_SLACK + SLACK_DECAY, axis=1).max()
    return bool(gain < n_vars * n_resting * SLACK_DECAY)


def lifted(mixture: Mixture, floor: Vector) -> Mixture:
    """A start that clears the floor by the steps' margin."""
    return replace(mixture, pool=mixture.pool.plus_diagonal(FLOOR_SLACK * floor))
