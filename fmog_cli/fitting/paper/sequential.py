"""The plug-in estimator: each column is fitted once, on the marginal of itself and those before it."""

from dataclasses import replace

import numpy as np

from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.paper import em, icf
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.optimize.status import worst


def fit(problem: Problem, start: Start, _: Attempt) -> Solution:
    """Take the columns by rising degree. Each joins with the start's margin and no covariances.

    Columns that have not yet joined count as independent, so the trace is that of a whole density.
    """
    layout, pool = problem.layout, em.lifted(start.mixture, problem.floor).pool
    order = np.argsort(problem.graph.adjacency().sum(axis=1), kind="stable").tolist()
    mixture = replace(start.mixture, pool=replace(pool, covariance=np.diag(np.diag(pool.covariance))))

    stages = []
    for count, column in enumerate(order, start=1):
        joined = sorted(order[:count])
        stage = em.run(_part(problem, joined), mixture.marginal(joined), icf.step, [joined.index(column)])
        stages.append(stage)

        own = np.flatnonzero(np.isin(layout.column, joined))
        mean, covariance = mixture.pool.mean.copy(), mixture.pool.covariance.copy()
        mean[own], covariance[np.ix_(own, own)] = stage.mixture.pool.mean, stage.mixture.pool.covariance
        log_weights = list(mixture.indicators.log_weights)
        log_weights[column] = stage.mixture.indicators.log_weights[joined.index(column)]
        mixture = Mixture(Pool(layout, mean, covariance), Indicators.independent(log_weights))

    # The last stage's objective is the whole model's, and each iteration's gain is the same in both.
    gains = np.concatenate([np.diff(stage.trace) for stage in stages])
    trace = stages[-1].objective - np.append(np.cumsum(gains[::-1])[::-1], 0)
    return Solution(mixture, stages[-1].objective, worst(stage.status for stage in stages), tuple(trace))


def _part(problem: Problem, columns: list[int]) -> Problem:
    return replace(
        problem,
        graph=problem.graph.subgraph([problem.graph.nodes[column] for column in columns]),
        layout=Layout.factorial(*(problem.layout.levels[column] for column in columns)),
        encoder=problem.encoder.reordered(columns),
        floor=problem.floor[columns],
    )
