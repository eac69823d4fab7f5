"""The errors of a mixed graph's columns, as a fit that is consistent under some edges leaves them."""

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import two_stage
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings

_ROUNDING = 1e-9  # of a column's standard deviation


def residuals(observations: Rows, graph: Graph, seed: int) -> dict[str, Matrix]:
    """(n_rows, n_coordinates) for each column that has regressors, with NaN where it or one is blank."""
    if not observations.is_mixed:
        return {}
    arrows, values = fitted_arrows(observations), observations.values
    (regression, stages), owners = two_stage(arrows, values, graph), arrows.types.owners(arrows.columns)
    cells = regression.errors(values)
    errors = _drawn_errors(observations, graph, seed) if cells.has_intervals else cells.lower
    errors[np.isnan(values[:, owners] + regression.offsets(values))] = np.nan
    if observations.groups is not None:
        design, is_confounded = arrows.design(values), np.isin(arrows.columns, [own.child for own in stages])
        for at in np.flatnonzero(~is_confounded[owners]):
            known = ~np.isnan(errors[:, at])
            own = design[known][:, arrows.term_mask()[:, at]]
            errors[known, at] = _within_groups(errors[known, at], own, observations.groups[known])
    regressed = np.flatnonzero(arrows.mask().any(axis=0))
    return {arrows.columns[at]: errors[:, owners == at] for at in regressed}


def _drawn_errors(observations: Rows, graph: Graph, seed: int) -> Matrix:
    """Probit, Tobit or linear regressions, with each error drawn within its cell, and given no other.

    Plain residuals of a discrete column keep a trace of its regressors, which would pass for an edge.
    """
    plan, rng = resolve(ModelSettings(kind="gaussian")), np.random.default_rng(seed)
    solver = DensityEngines.of(fit_model(observations, graph, plan, seed, Runtime()).density)
    latent, owners = solver.latent(observations.values)[0], solver.density.types.owners(graph.nodes)
    drawn = np.empty(latent.lower.shape)
    for own, engine in solver.engines:
        for column in np.unique(owners[own]):
            alone = latent.without(owners != column).columns(own)
            drawn[:, own] = np.where(owners[own] == column, engine.sample(alone, 1, rng), drawn[:, own])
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
