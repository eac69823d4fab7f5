"""The thresholds of categories, from an ordered probit of each coordinate alone."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
from scipy.optimize import minimize

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Scaling
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.likelihood import SLOPE_PRECISION
from fmog_cli.regression.outcome import Outcome

_ABSENT = 0.5  # the weight of a category that a resample lacks


def fitted_arrows(rows: Rows, is_marginal: bool = False) -> Arrows:
    """With what each type takes from these training rows. The joint fit leaves the thresholds as they are.

    Those take no regressors if they are to be marginal. Arrows with curves are fitted already.
    """
    if rows.arrows.curves:
        return rows.arrows
    known = rows.guessed().take(~rows.is_blank)
    types = rows.arrows.types.fitted(
        rows.arrows.inputs, known.values, known.weights * (known.count / known.size)
    )
    arrows = replace(rows.arrows, types=types)
    return arrows if is_marginal else with_thresholds(replace(known, arrows=arrows))


def refitted_arrows(rows: Rows) -> Arrows:
    """The rows' arrows with their thresholds and their curves fitted again."""
    rows = replace(rows, arrows=with_thresholds(rows.guessed()))
    outcomes = (Outcome.of(rows, rows.arrows.coordinates.index(name)) for name in rows.arrows.curves)
    curves = {outcome.name: outcome.fit(rows.arrows.curves[outcome.name]).curves for outcome in outcomes}
    return replace(rows.arrows, curves=curves)


def with_thresholds(rows: Rows) -> Arrows:
    """The rows' arrows with their thresholds fitted again, and the categories in the order that they have."""
    arrows, types = rows.arrows, dict(rows.arrows.types.by_name)
    design, mask, owners = arrows.design(rows.values), arrows.term_mask(), arrows.types.owners(arrows.columns)
    for at, name in enumerate(arrows.columns):
        if isinstance(kind := arrows.types[name], Categorical):
            regressors = design[:, mask[:, owners.searchsorted(at)]]
            if curves := arrows.curves.get(kind.coordinates(name)[-1]):  # the others have one threshold
                regressors = curves.means(arrows.regressors(rows.values))[:, None]
            coordinates = zip(kind.classes(rows.values[:, at]).T, kind.thresholds, strict=True)
            fitted = (_probit(classes, regressors, rows.weights, len(old)) for classes, old in coordinates)
            types[name] = replace(kind, thresholds=tuple(fitted))
    return replace(arrows, types=replace(arrows.types, by_name=types))


def _probit(classes: Indices, design: Matrix, weights: Vector, n_thresholds: int) -> tuple[float, ...]:
    """For regressors at their means. The parameters are a threshold, the log gaps to the rest, and slopes."""
    is_known = (classes >= 0) & (weights > 0)
    classes, design, weights = classes[is_known], design[is_known], weights[is_known]
    absent = np.setdiff1d(np.arange(n_thresholds + 1), classes)
    classes, weights = np.append(classes, absent), np.append(weights, np.full(len(absent), _ABSENT))
    below = np.cumsum(np.bincount(classes, weights))
    first = tuple(map(NormalDist().inv_cdf, np.minimum(below[:-1] / below[-1], 1 - 1e-15)))
    if not design.size:
        return first
    design = np.pad(Scaling.of_design(design).apply(design), ((0, len(absent)), (0, 0)))

    def thresholds(point: Vector) -> Vector:
        return np.cumsum(np.append(point[0], np.exp(point[1:n_thresholds])))

    def loss(point: Vector) -> tuple[float, Vector]:
        slopes, ends = point[n_thresholds:], np.concatenate([[-np.inf], thresholds(point), [np.inf]])
        low, high = ends[classes] - design @ slopes, ends[classes + 1] - design @ slopes
        log_chances = log_mass(low, high)
        at_low, at_high = (
            weights * np.exp(-(z**2) / 2 - log_chances) / np.sqrt(2 * np.pi) for z in (low, high)
        )
        d_thresholds = np.bincount(classes, at_low)[1:] - np.bincount(classes, at_high)[:-1]
        d_gaps = np.cumsum(d_thresholds[::-1])[::-1] * np.append(1, np.exp(point[1:n_thresholds]))
        gradient = np.append(d_gaps, (at_high - at_low) @ design + SLOPE_PRECISION * slopes)
        value = SLOPE_PRECISION * slopes @ slopes / 2 - weights @ log_chances
        return float(value / below[-1]), gradient / below[-1]

    start = np.concatenate([first[:1], np.log(np.diff(first)), np.zeros(design.shape[1])])
    return tuple(thresholds(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x).tolist())
