"""Learning the graph of some rows: that of their least squares residuals, if there are arrows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.objective.least_squares import least_squares
from fmog_cli.pipeline.copies import copy_labels
from fmog_cli.pipeline.observations import Observations, named_edges
from fmog_cli.structure import learning
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.structure.settings import IndependenceSettings

_ROUNDING = 1e-9  # of a column's standard deviation


def learn_graph(
    observations: Observations,
    settings: IndependenceSettings,
    progress: Callable[[int], object] | None = None,
    seed: int = 0,
) -> LearntGraph:
    """With no edge where there is an arrow. Blank rows do not count, and copies of a row count once."""
    filled = observations.take(~observations.is_blank)
    distinct = filled.take(np.unique(copy_labels(filled.values)))
    arrows, values, groups = distinct.arrows, distinct.values, distinct.groups
    with threadpool_limits(1):
        errors = _errors(arrows, values, groups) if observations.is_mixed else values
        learnt = learning.learn_graph(errors, arrows.columns, settings, progress, groups=groups, seed=seed)
    edges = [edge for edge in learnt.graph.edges if not observations.has_arrow(edge)]
    untested = tuple(pair for pair in learnt.untested if not observations.has_arrow(pair))
    return replace(learnt, graph=Graph.of(arrows.columns, edges), untested=untested)


def _errors(arrows: Arrows, values: Matrix, groups: Indices | None) -> Matrix:
    """The residuals (n_rows, n_vars). With groups, the regression is also taken out within them.

    Otherwise the error of a slope, which is as uncertain as the groups are few, would leave a trace of the
    regressor inside every group, and columns would seem to move together there.
    """
    errors = least_squares(arrows, values).errors(values)
    if groups is None:
        return errors
    for column, is_regressor in zip(errors.T, arrows.mask().T, strict=True):
        known = ~np.isnan(column)
        table = np.column_stack([values[known][:, is_regressor], column[known]])
        _, units, sizes = np.unique(groups[known], return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(units, cells) / sizes for cells in table.T])[units]
        within = (table - means) / table.std(axis=0)
        varying = within[:, :-1][:, within[:, :-1].std(axis=0) > _ROUNDING]
        if varying.size:
            left = within[:, -1] - varying @ np.linalg.lstsq(varying, within[:, -1])[0]
            column[known] = means[:, -1] + table[:, -1].std() * left * (left.std() > _ROUNDING)
    return errors


def graph_warnings(observations: Observations, learnt: LearntGraph) -> list[str]:
    alpha = learnt.settings.alpha if learnt.settings else 0
    dependent = [(test.a, test.b) for test in learnt.tests if test.p_adjusted <= alpha]
    dropped = list(filter(observations.has_arrow, dependent))
    warning = (
        f"Dropped {named_edges(dropped)}: the residuals are dependent, but an edge beside an arrow would "
        "leave the coefficient unidentified."
    )
    return learnt.warnings() + [warning] * bool(dropped)
