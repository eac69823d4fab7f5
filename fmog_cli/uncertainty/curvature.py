"""Standard errors from the curvature at a maximum.

With H the observed information, J the Jacobian of the reported quantities, and s_g the weighted scores of the
rows of group g, the quantities have the covariance

    observed:  J inv(H) J'          sandwich:  J inv(H) (sum_g s_g s_g') inv(H) J'

H comes from differences of the exact gradient, and includes the curvature of any prior. The components'
likelihoods share no parameter, so each has its own H.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.quantities import Quantities
from fmog_cli.inference.queries import log_density
from fmog_cli.model.rows import Rows
from fmog_cli.uncertainty.charts import Chart, NoCurvatureError

MAX_PARAMETERS = 2000  # of one component

_STEP = 1e-3  # of an axis
_FIRST_AXIS, _LONGEST_AXIS = 2e-4, 10.0  # in a parameter of the standardised columns
_MOST_MOVE = 1 / 3  # standard errors, by which Newton's step may still move a quantity


@dataclass(frozen=True)
class Curvature:
    """One component's J (n_quantities, n_parameters), and its `response` inv(H) J', both along the `axes`."""

    chart: Chart
    axes: Matrix
    jacobian: Matrix
    response: Matrix


def curvature_of(chart: Chart, quantities: Quantities) -> Curvature:
    """Raises `NoCurvatureError` unless the component is at a strict maximum.

    With nearly collinear columns, no one step suits every direction. So a rough H gives axes that are each
    about a standard error long, and the differences are taken again along those.
    """
    if len(chart.point) > MAX_PARAMETERS:
        raise NoCurvatureError(f"the model has over {MAX_PARAMETERS:,} parameters")
    rough = -derivatives(chart.gradient, chart.point, _FIRST_AXIS * np.eye(len(chart.point))) / _FIRST_AXIS
    pins = chart.pins() + np.diag(np.diag(rough) == 0)  # and padding, which changes no density either
    curvatures, directions = np.linalg.eigh((rough + rough.T) / 2 + pins)
    axes = directions / np.sqrt(np.maximum(np.abs(curvatures), _LONGEST_AXIS**-2))
    information = axes.T @ (pins @ axes - derivatives(chart.gradient, chart.point, axes))
    try:
        root = cho_factor((information + information.T) / 2)
    except np.linalg.LinAlgError:
        raise NoCurvatureError("the likelihood is flat in some direction at the fit") from None
    moved = slice(chart.n_fitted)  # the thresholds are a first stage's, and only near this maximum
    gradient = chart.gradient(chart.point)[moved] @ axes[moved]
    jacobian = derivatives(lambda point: quantities(chart.density(point)), chart.point, axes)
    part = Curvature(chart, axes, jacobian, cho_solve(root, jacobian.T))
    if np.any((gradient @ part.response) ** 2 > _MOST_MOVE**2 * observed_variances([part])):
        raise NoCurvatureError("the fit stopped short of a maximum")
    return part


def observed_variances(parts: Sequence[Curvature]) -> Vector:
    variances: Vector = np.sum([np.sum(part.jacobian * part.response.T, axis=1) for part in parts], axis=0)
    return variances


def sandwich_variances(parts: Sequence[Curvature], rows: Rows, groups: Indices) -> Vector:
    """With no factor for small samples. `groups` (n_rows,) are numbered from 0."""

    def influence(part: Curvature) -> Matrix:
        def by_group(point: Vector) -> Vector:
            scores = log_density(part.chart.density(point), rows.values)
            return np.asarray(np.bincount(groups, rows.weight_sds * scores), np.float64)

        return derivatives(by_group, part.chart.point, part.axes) @ part.response

    variances: Vector = np.sum(np.square(sum(map(influence, parts))), axis=0)
    return variances


def derivatives(function: Callable[[Vector], Vector], point: Vector, axes: Matrix) -> Matrix:
    """The derivatives along the columns of `axes`, (n_outputs, n_axes), by central differences."""
    changes = [function(point + step) - function(point - step) for step in _STEP * axes.T]
    return np.column_stack(changes) / (2 * _STEP)
