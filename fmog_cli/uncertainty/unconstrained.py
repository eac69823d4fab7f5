"""The log posterior of one component, in coordinates that suit a sampler.

With A = Sigma - D, a position has the means, log A_ii, s_ij / sqrt(A_ii A_jj), each simplex's logits less its
first, and the transforms that move anything. The log density is minus infinity unless every A^c is definite.

A fit's priors leave some parameters flat, and an empty level would then make the posterior improper. So the
means and the coefficients, in standard units, get Gaussian priors here. The weights' Jacobian adds one row to
each, which makes their Dirichlet prior proper.
"""

import numpy as np

from fmog_cli.arrays import Mask, Vector
from fmog_cli.objective.encoding import Encoder
from fmog_cli.objective.target import Target

MEAN_SD, COEFFICIENT_SD = 1.0, 100.0

_FARTHEST = 1e6  # of any coordinate, and no prior reaches there


class Unconstrained:
    """A second chart over a `Target`, whose own vectors are called points.

    `is_on_entries` says that the prior is a density of the variances and covariances themselves, as the
    experts are. Shrinkage is one of log variances and shapes already, and takes no Jacobian for them.
    """

    def __init__(self, target: Target, is_on_entries: bool) -> None:
        parameters, encoder = target.parameters, target.likelihood.encoder
        self.target, self._parameters = target, parameters
        places = np.arange(parameters.size)
        covariances, is_variance = places[parameters.covariances], parameters.is_variance
        self._variances, self._edges = covariances[is_variance], covariances[~is_variance]
        self._first, self._second = parameters.first[~is_variance], parameters.second[~is_variance]
        self._floor, self._n_entries = target.floor[parameters.layout.column], len(self._variances)
        self._jacobian = is_on_entries * (1 + self._by_entry(np.ones(len(self._edges))) / 2)

        logits = parameters.logits
        self._lengths = logits.totals(np.ones(logits.size))
        self._references = np.array([np.argmax(logits.totals(unit)) for unit in np.eye(logits.size)])
        is_free = np.ones(len(places), dtype=np.bool_)
        is_free[parameters.weights.start + self._references] = False
        is_free[parameters.transforms] = _moves(encoder).ravel()
        self._free, self.size = np.flatnonzero(is_free), int(is_free.sum())

        self._precision = np.zeros(len(places))
        self._precision[parameters.means] = MEAN_SD**-2
        parameters.transforms_of(self._precision)[:, encoder.n_theta :] = COEFFICIENT_SD**-2

    def position(self, point: Vector) -> Vector:
        """`point` backwards."""
        moved, excess = point.copy(), point[self._variances] - self._floor
        moved[self._variances] = np.log(excess)
        moved[self._edges] /= np.sqrt(excess[self._first] * excess[self._second])
        moved[self._parameters.weights] -= point[self._parameters.weights][self._references]
        return moved[self._free]

    def point(self, position: Vector) -> Vector:
        return self._unpacked(position)[0]

    def log_density(self, position: Vector) -> tuple[float, Vector]:
        """Up to a constant, with its gradient."""
        with np.errstate(all="ignore"):  # a trial step may go anywhere
            inside = self._inside(position) if np.abs(position).max() < _FARTHEST else None
            if inside and np.isfinite(inside[0] + inside[1].sum()):
                return inside
        return -np.inf, np.zeros(self.size)

    def _inside(self, position: Vector) -> tuple[float, Vector] | None:
        point, logs, units = self._unpacked(position)
        if (at := self.target.evaluate(point)) is None:
            return None
        weights, pull = self._parameters.weights, self._precision * point
        log_weights, gradient = self._parameters.logits.normalised(point[weights]), at.gradient - pull
        gradient[weights] += 1 - self._lengths * np.exp(log_weights)
        d_edges = gradient[self._edges]
        d_logs = gradient[self._variances] * np.exp(logs) + self._by_entry(d_edges * point[self._edges]) / 2
        gradient[self._variances], gradient[self._edges] = d_logs + self._jacobian, d_edges * units
        return at.value + self._jacobian @ logs + log_weights.sum() - pull @ point / 2, gradient[self._free]

    def _unpacked(self, position: Vector) -> tuple[Vector, Vector, Vector]:
        """The point, each log A_ii, and each edge's sqrt(A_ii A_jj)."""
        point = np.zeros(len(self._precision))
        point[self._free] = position
        logs = point[self._variances]
        sds = np.exp(logs / 2)
        units = sds[self._first] * sds[self._second]
        point[self._variances] = self._floor + sds * sds
        point[self._edges] *= units
        return point, logs, units

    def _by_entry(self, of_edges: Vector) -> Vector:
        """The sum over each entry's edges."""
        at_first = np.bincount(self._first, of_edges, self._n_entries)
        return np.add(at_first, np.bincount(self._second, of_edges, self._n_entries), dtype=np.float64)


def _moves(encoder: Encoder) -> Mask:
    """(n_vars, n_transform), false for padding."""
    moves = np.zeros(encoder.origin.shape, dtype=np.bool_)
    for column in encoder.curved:
        moves[column, : encoder.n_theta] = encoder.splines[column].directions.any(axis=0)
    moves[:, encoder.n_theta :] = encoder.batch.regressors.any(axis=0)
    return moves
