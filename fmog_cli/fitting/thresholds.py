"""The thresholds of categories that have regressors, from an ordered probit of each coordinate alone."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows

_RIDGE = 0.05  # on standardised coefficients, which separation would make infinite


def fitted_arrows(rows: Rows) -> Arrows:
    """With the categories' frequencies and thresholds of these rows."""
    return with_fitted_types(rows.arrows, rows.guessed().values[~rows.is_blank])


def with_fitted_types(arrows: Arrows, values: Matrix) -> Arrows:
    """With what each type takes from these training rows. The joint fit leaves the thresholds as they are."""
    arrows = replace(arrows, types=arrows.types.fitted(arrows.inputs, values))
    design, mask, types = arrows.design(values), arrows.term_mask(), dict(arrows.types.by_name)
    for at, name in enumerate(arrows.columns):
        own = mask[:, arrows.types.owners(arrows.columns).searchsorted(at)]
        if isinstance(kind := arrows.types[name], Categorical) and own.any():
            pairs = zip(kind.classes(values[:, at]).T, kind.thresholds, strict=True)
            fitted = (
                _probit(classes[classes >= 0], design[classes >= 0][:, own], first)
                for classes, first in pairs
            )
            types[name] = replace(kind, thresholds=tuple(fitted))
    return replace(arrows, types=replace(arrows.types, by_name=types))


def _probit(classes: Indices, design: Matrix, first: tuple[float, ...]) -> tuple[float, ...]:
    """For regressors at their means. The parameters are a threshold, the log gaps to the rest, and slopes."""
    spread, n_thresholds = design.std(axis=0), len(first)
    design = (design - design.mean(axis=0)) / np.where(spread > 0, spread, 1)

    def thresholds(point: Vector) -> Vector:
        return np.cumsum(np.append(point[0], np.exp(point[1:n_thresholds])))

    def loss(point: Vector) -> tuple[float, Vector]:
        slopes, ends = point[n_thresholds:], np.concatenate([[-np.inf], thresholds(point), [np.inf]])
        low, high = ends[classes] - design @ slopes, ends[classes + 1] - design @ slopes
        log_chances = log_mass(low, high)
        at_low, at_high = (np.exp(-(z**2) / 2 - log_chances) / np.sqrt(2 * np.pi) for z in (low, high))
        d_thresholds = np.bincount(classes, at_low)[1:] - np.bincount(classes, at_high)[:-1]
        d_gaps = np.cumsum(d_thresholds[::-1])[::-1] * np.append(1, np.exp(point[1:n_thresholds]))
        gradient = np.append(d_gaps, (at_high - at_low) @ design + _RIDGE * slopes)
        return float(_RIDGE * slopes @ slopes / 2 - log_chances.sum()) / len(classes), gradient / len(classes)

    start = np.concatenate([first[:1], np.log(np.diff(first)), np.zeros(design.shape[1])])
    return tuple(thresholds(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x).tolist())
