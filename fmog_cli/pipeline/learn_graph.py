"""Learning the graph of some rows: that of their residuals, if there are arrows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.base import Runtime
from fmog_cli.fitting.planning import resolve
from fmog_cli.inference.queries import checked_latent, engines_of
from fmog_cli.model.columns.nominal import Nominal
from fmog_cli.model.graph import Graph
from fmog_cli.objective.least_squares import least_squares
from fmog_cli.pipeline.copies import copy_labels
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.pipeline.observations import Observations, named_edges
from fmog_cli.spec.settings import ModelSettings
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
    arrows, values, groups = distinct.arrows, distinct.values[:, : len(distinct.columns)], distinct.groups
    with threadpool_limits(1):
        residuals = _residuals(distinct, seed)
        for at, name in enumerate(arrows.columns):
            if name in residuals and residuals[name].shape[1] == 1:
                values[:, at] = residuals.pop(name)[:, 0]
        nominal = [name for name in arrows.columns if isinstance(arrows.types[name], Nominal)]
        learnt = learning.learn_graph(
            values,
            arrows.columns,
            settings,
            progress,
            groups=groups,
            nominal=[name for name in nominal if not arrows.mask()[:, arrows.columns.index(name)].any()],
            residuals=residuals,
            seed=seed,
        )
    edges = [edge for edge in learnt.graph.edges if not observations.arrows.joins(edge)]
    untested = tuple(pair for pair in learnt.untested if not observations.arrows.joins(pair))
    return replace(learnt, graph=Graph.of(arrows.columns, edges), untested=untested)


def _residuals(observations: Observations, seed: int) -> dict[str, Matrix]:
    """(n_rows, n_coordinates) for each column that has regressors."""
    if not observations.is_mixed:
        return {}
    arrows, values = observations.fitted_arrows, observations.values
    cells, owners = least_squares(arrows, values).errors(values), arrows.types.owners(arrows.columns)
    errors = _drawn_errors(observations, seed) if cells.has_intervals else cells.lower
    errors[np.isnan(values[:, owners])] = np.nan
    if observations.groups is not None:
        design = arrows.design(values)
        for column, is_regressor in zip(errors.T, arrows.term_mask().T, strict=True):
            known = ~np.isnan(column)
            column[known] = _within_groups(
                column[known], design[known][:, is_regressor], observations.groups[known]
            )
    regressed = np.flatnonzero(arrows.mask().any(axis=0))
    return {arrows.columns[at]: errors[:, owners == at] for at in regressed}


def _drawn_errors(observations: Observations, seed: int) -> Matrix:
    """Each column's own probit, Tobit or linear regression, with its errors drawn within their cells.

    Plain residuals of a discrete column keep a trace of its regressors, which would pass for an edge.
    """
    plan, rng = resolve(ModelSettings(kind="gaussian")), np.random.default_rng(seed)
    density = fit_model(observations, Graph(observations.columns, ()), plan, seed, Runtime()).density
    latent = checked_latent(density, observations.values)[0]
    drawn = np.empty(latent.lower.shape)
    for own, engine in engines_of(density):
        drawn[:, own] = engine.sample(latent.columns(own), 1, rng)
    return np.where(latent.is_point, latent.lower, drawn)


def _within_groups(errors: Vector, design: Matrix, groups: Indices) -> Vector:
    """With the regression taken out within the groups too.

    Otherwise the error of a slope, which is as uncertain as the groups are few, would leave a trace of the
    regressor inside every group, and columns would seem to move together there.
    """
    table = np.column_stack([design, errors])
    _, units, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(units, cells) / sizes for cells in table.T])[units]
    within = (table - means) / np.maximum(table.std(axis=0), 1e-300)
    varying = within[:, :-1][:, within[:, :-1].std(axis=0) > _ROUNDING]
    if not varying.size:
        return errors
    left = within[:, -1] - varying @ np.linalg.lstsq(varying, within[:, -1])[0]
    adjusted: Vector = means[:, -1] + errors.std() * left * (left.std() > _ROUNDING)
    return adjusted


def graph_warnings(observations: Observations, learnt: LearntGraph) -> list[str]:
    alpha = learnt.settings.alpha if learnt.settings else 0
    dependent = [(test.a, test.b) for test in learnt.tests if test.p_adjusted <= alpha]
    dropped = list(filter(observations.arrows.joins, dependent))
    warning = (
        f"Dropped {named_edges(dropped)}: the residuals are dependent, but an edge beside an arrow would "
        "leave the coefficient unidentified."
    )
    return learnt.warnings() + [warning] * bool(dropped)
