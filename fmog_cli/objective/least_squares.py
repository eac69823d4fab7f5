"""Each column's regression on its covariates and parents, by ordinary or by two-stage least squares."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.model.density import Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.identification import Moments
from fmog_cli.model.regression import Arrows, Regression

WEAK = 10  # the first stage's F, by the rule of Staiger and Stock (1997)
COLLINEAR = 1e-7  # the least singular value of standardised columns, relative to the largest

_IF_UNSEEN = " Or, if those rows lack the first category of a text regressor, leave out that category's rows."


@dataclass(frozen=True)
class FirstStage:
    """How well the instruments explain the regressors that are `confounded` with the error of `child`.

    `strength` is Cragg and Donald's statistic, which for one regressor is the first stage's F.
    """

    child: str
    confounded: tuple[str, ...]
    strength: float

    @property
    def is_weak(self) -> bool:
        return self.strength < WEAK


def least_squares(arrows: Arrows, values: Matrix, weights: Vector | None = None) -> Regression:
    """From the rows of `values` (n_rows, n_inputs) where the column and its regressors are known.

    A category's coordinates are left at zero, and so is the indicator of a category that those rows lack.
    A coordinate with curves is left to those.
    """
    weights = np.ones(len(values)) if weights is None else weights
    mask, design, terms = arrows.free_mask(), arrows.design(values), arrows.terms
    coefficients, is_indicator = np.zeros(mask.shape), np.isin(terms, arrows.inputs, invert=True)
    for coordinate, column in enumerate(arrows.types.owners(arrows.columns)):
        if not mask[:, coordinate].any() or arrows.types[arrows.columns[column]].categories:
            continue
        own = np.flatnonzero(mask[:, coordinate])
        table, kept_weights = _complete(weights, design[:, own], values[:, column])
        if len(table):
            is_kept = ~is_indicator[own] | (np.ptp(table[:, :-1], axis=0) > 0)
            own = own[is_kept]
            table, spread = standardised(table[:, np.append(is_kept, True)], kept_weights)
        if not len(table) or np.linalg.matrix_rank(table, rtol=COLLINEAR) <= len(own):
            raise InputError(
                f"{arrows.columns[column]!r} and its regressors {listing(terms[at] for at in own)} are "
                f"linearly dependent in its {len(table)} rows. Remove a covariate or a parent."
                + (_IF_UNSEEN if is_indicator[own].any() else "")
            )
        slopes = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
        coefficients[own, coordinate] = slopes * spread[-1] / spread[:-1]
    return Regression(arrows, coefficients)


def two_stage(
    arrows: Arrows, values: Matrix, graph: Graph, weights: Vector | None = None, groups: Indices | None = None
) -> tuple[Regression, list[FirstStage]]:
    """Least squares, put right wherever `graph` lets a regressor depend on the column's error.

    An equation's instruments are the terms that are independent of its error, and the errors of the solved
    equations that it has no edge to. So each solution can make others possible, as in the half-trek
    criterion (Foygel, Draisma and Drton, 2012). An equation that is never reached keeps its ordinary slopes.
    """
    weights = np.ones(len(values)) if weights is None else weights
    regression, stages = least_squares(arrows, values, weights), list[FirstStage]()
    if not (graph.edges and arrows.mask()[: len(arrows.columns)].any()):
        return regression, stages
    moments, design = Moments.of(arrows, graph), arrows.design(values)
    is_confounded = moments.is_confounded
    is_solved, errors = np.asarray(~is_confounded.any(axis=0)), design.copy()

    def settle(term: int, slopes: Vector) -> None:
        errors[:, term] -= design[:, moments.is_arrow[:, term]] @ slopes
        is_solved[term] = True

    for term in np.flatnonzero(is_solved & moments.is_arrow.any(axis=0)).tolist():
        regressors = design[:, moments.is_arrow[:, term]]
        settle(term, _slopes(design[:, term], regressors, regressors, weights))
    while equation := _next_equation(moments, is_solved):
        term, of_terms, of_errors = equation
        is_own, name = moments.is_arrow[:, term], arrows.inputs[moments.sources[term]]
        instruments = np.hstack([design[:, of_terms], errors[:, of_errors]])
        strength = _strength(design[:, is_own], is_confounded[is_own, term], instruments, weights, groups)
        slopes = _slopes(
            design[:, term], design[:, is_own], instruments if strength else design[:, is_own], weights
        )
        settle(term, slopes)
        if not arrows.types[name].categories:
            regression.coefficients[is_own, arrows.coordinates.index(name)] = slopes
        confounded = dict.fromkeys(arrows.inputs[at] for at in moments.sources[is_confounded[:, term]])
        stages.append(FirstStage(name, tuple(confounded), strength))
    return regression, stages


def _next_equation(moments: Moments, is_solved: Mask) -> tuple[int, Indices, Indices] | None:
    """A term with instruments enough, and those of them that are terms and that are errors."""
    for term in np.flatnonzero(~is_solved).tolist():
        is_own, is_clean = moments.is_arrow[:, term], moments.with_errors[:, term] == 0
        of_terms = is_clean & moments.with_terms[is_own].any(axis=0)
        of_errors = (
            is_solved & moments.is_unrelated[term] & moments.with_errors[is_own].any(axis=0) & ~of_terms
        )
        reach = np.hstack(
            [moments.with_terms[is_own][:, of_terms], moments.with_errors[is_own][:, of_errors]]
        )
        if reach.size and np.linalg.matrix_rank(reach, rtol=COLLINEAR) == is_own.sum():
            return term, np.flatnonzero(of_terms), np.flatnonzero(of_errors)
    return None


def _slopes(response: Vector, regressors: Matrix, instruments: Matrix, weights: Vector) -> Vector:
    """Those of the response on the part of the regressors that the instruments explain."""
    n_slopes = regressors.shape[1]
    table, weights = _complete(weights, regressors, instruments, response)
    if not len(table):
        return np.zeros(n_slopes)
    table, spread = standardised(table, weights)
    basis = orth(table[:, n_slopes:-1], COLLINEAR)
    slopes = np.linalg.lstsq(basis.T @ table[:, :n_slopes], basis.T @ table[:, -1])[0]
    return np.asarray(slopes * spread[-1] / spread[:n_slopes])


def _strength(
    regressors: Matrix, is_confounded: Mask, instruments: Matrix, weights: Vector, groups: Indices | None
) -> float:
    """F = r^2 / (1 - r^2) times the ratio of degrees of freedom, for the least canonical correlation r.

    With `groups` it is divided by the design effect, which makes it a cluster-robust F.
    """
    units = np.arange(len(weights)) if groups is None else np.unique(groups, return_inverse=True)[1]
    table, weights = _complete(weights, regressors, instruments, units.astype(np.float64))
    table, units = table[:, :-1], table[:, -1].astype(np.int64)
    if weights.sum() <= instruments.shape[1] + 1:
        return 0.0
    included, offered = np.hsplit(standardised(table, weights)[0], [regressors.shape[1]])
    own_basis, basis = orth(included, COLLINEAR), orth(offered, COLLINEAR)
    if not 0 < own_basis.shape[1] <= basis.shape[1]:
        return 0.0
    left, correlations, right = np.linalg.svd(basis.T @ own_basis, full_matrices=False)
    explained, fitted = min(correlations[-1] ** 2, 1 - COLLINEAR), basis @ left[:, -1]
    scores = fitted * (own_basis @ right[-1] - correlations[-1] * fitted)
    design_effect = max(np.sum(np.bincount(units, scores) ** 2) / max(scores @ scores, 1e-300), 1)
    n_excluded = max(basis.shape[1] - np.count_nonzero(~is_confounded), 1)
    return float(
        explained / (1 - explained) * (weights.sum() - basis.shape[1] - 1) / n_excluded / design_effect
    )


def _complete(weights: Vector, *parts: Matrix) -> tuple[Matrix, Vector]:
    """Side by side, without the rows that have a blank or no weight, and the weights of the rest."""
    table = np.column_stack(parts)
    is_kept = ~np.isnan(table).any(axis=1) & (weights > 0)
    return table[is_kept], weights[is_kept]


def standardised(table: Matrix, weights: Vector) -> tuple[Matrix, Vector]:
    """The z-scores times the roots of the weights, and what each column was divided by."""
    z_scores = Scaling.of(table, weights)
    spread = np.where(np.ptp(table, axis=0) > 0, z_scores.scale, 1)
    return (table - z_scores.centre) / spread * np.sqrt(weights)[:, None], spread
