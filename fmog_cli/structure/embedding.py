"""Testing whether two sets of features are correlated, in rows that need not be independent draws.

The features' cross-covariance is split into parts, each a sum over pieces that are independent: groups,
dates, or the cosines that make up a series. A part is tested by shuffling its pieces, or by giving each a
random sign, which assumes nothing about what is inside one. Fisher's method combines the parts.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.sparse import csr_array
from scipy.stats import beta, chi2

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.structure.columns import MIN_ROWS, Column, Sample, centred
from fmog_cli.structure.permutation import KernelSums, Moments, kernel_sums, permutation_moments, upper_tail

_SLIGHT = 0.01  # an axis with less than this share of the first one's variance hardly moves a statistic
_DIGITS = 9  # deviations that agree to so many are ties
_ROUNDING = 1e-18  # a variance of features, which are of order 1
_MOST_AXES = 16  # where each row or date holds all products of two columns' axes
_SERIAL_LEVEL = 0.01  # at which a column is found to depend on time
_N_PERIODS = 16  # into which a panel's dates are cut for that test
_FEWEST_SWINGS = 4  # cosines that must share a series' variance, for their signs to show anything


class Finding(NamedTuple):
    p_value: float
    is_serial: bool = False  # both sides depend on time
    suspicion: float = 1.0  # the p-value that ignores time, if they drift too slowly to be tested in full


class Embedding:
    """A column's features, which `kernel` gives for its cells and their weights, as a sample needs them."""

    def __init__(self, column: Column, kernel: Callable[[Column, Vector], Matrix], sample: Sample) -> None:
        self._column, self._kernel, self._sample = column, kernel, sample

    def test(self, other: "Embedding", p_value: float) -> Finding:
        """`p_value` is the pair's if rows are independent and weights are frequencies.

        With sampling weights it stays as a floor, since rare values can make random signs vary too little.
        """
        sample = self._sample
        if sample.is_survey:
            membership = _membership(sample.units, sample.weights)
            products = _products(self._axes[-_MOST_AXES:], other._axes[-_MOST_AXES:], membership)
            p_value = max(p_value, flipped_p_value(products))
        elif sample.groups is not None:
            p_value = _combined(_p_values(self._in_groups, other._in_groups))
        if not (self._is_serial and other._is_serial):
            return Finding(p_value)
        (cosines, parts), (other_cosines, other_parts) = self._in_time, other._in_time
        swings = (cosines[:, None] * other_cosines).reshape(-1, cosines.shape[1]).T
        variances = np.sum(swings**2, axis=1)
        p_values = _p_values(parts, other_parts)
        if variances.sum() ** 2 > _FEWEST_SWINGS * (variances @ variances):
            return Finding(max(p_value, _combined([*p_values, flipped_p_value(swings)])), True)
        return Finding(max(p_value, _combined(p_values)), True, suspicion=p_value)

    @cached_property
    def _axes(self) -> Matrix:
        return leading_axes(self._kernel(self._column, self._sample.weights), self._sample.weights)

    @cached_property
    def _in_groups(self) -> Sequence[object]:
        """With the deviations of the column's features, and the features of the column's deviations.

        The first show a curve on which all groups lie. The second show moves that go together at any level.
        """
        column, units, weights = self._column, self._sample.units, self._sample.frequencies
        between, within = _split(self._axes, units, weights)
        if column.ndim > 1 or not len(within.features):
            return [between, within]
        moves = column - (np.bincount(units, weights * column) / np.bincount(units, weights))[units]
        features = self._kernel(np.round(moves / np.ptp(moves), _DIGITS), weights)
        local = _split(leading_axes(features, weights), units, weights)[1]
        both = np.vstack([part.features / np.sqrt(part.spreads.mean()) for part in (within, local)])
        return [between, Flipped(leading_axes(both, weights), within.membership)]

    @cached_property
    def _in_time(self) -> tuple[Matrix, Sequence[object]]:
        """The cosine transform (rank, n_dates) of the dates' means, and the parts of the deviations."""
        sample, weights = self._sample, self._sample.frequencies
        between, within = _split(self._axes, sample.dates, weights)
        parts = [within] if sample.groups is None else _split(within.features, sample.units, weights)
        return dct(between.features[-_MOST_AXES:], norm="ortho"), parts

    @cached_property
    def _is_serial(self) -> bool:
        """The test of groups allows for their own pasts, so there only a course that they share counts."""
        sample, weights = self._sample, self._sample.frequencies
        if sample.times is None or not len(self._axes):
            return False
        if sample.groups is None:
            return _is_series(centred(self._axes[-2:], weights), sample.dates, weights)
        periods = np.eye(_N_PERIODS)[:, sample.dates * _N_PERIODS // (sample.dates.max() + 1)]
        return min([1, *_p_values(self._in_groups, _split(periods, sample.units, weights))]) < _SERIAL_LEVEL


class Shuffled:
    """The features (rank, n_rows) of rows that are exchangeable, and come as often as their weights say."""

    def __init__(self, features: Matrix, weights: Vector) -> None:
        self.features, self._weights = centred(features, weights), weights

    @cached_property
    def sums(self) -> KernelSums:
        return kernel_sums(self.features, self._weights)

    def is_testable(self, other: "Shuffled") -> bool:
        return min(self.sums.trace, other.sums.trace) > _ROUNDING

    def p_value(self, other: "Shuffled") -> float:
        """Of |F G'|^2, when one side's rows are shuffled."""
        observed = np.sum(((self.features * self._weights) @ other.features.T) ** 2)
        null = permutation_moments([self.sums, other.sums], self._weights.sum())
        return float(upper_tail(np.asarray(observed), null)[0, 1])


class Flipped:
    """Deviations (rank, n_rows) within units. `membership` (n_units, n_rows) has the rows' weights."""

    def __init__(self, features: Matrix, membership: csr_array) -> None:
        self.features, self.membership = features, membership
        self.spreads = np.asarray(membership @ np.sum(features**2, axis=0))
        self._freedoms = np.maximum(np.asarray(membership.sum(axis=1)) - 1, 1)[:, None]

    def is_testable(self, other: "Flipped") -> bool:
        return bool(np.count_nonzero(self.spreads * other.spreads > _ROUNDING) >= MIN_ROWS)

    def p_value(self, other: "Flipped") -> float:
        """Rare values can make signs vary too little, so the variance is at least that under shuffles."""
        weighted = self._scatters / self._freedoms
        diagonal = np.sum(weighted**2, axis=1) @ np.sum(other._scatters**2, axis=1)
        shuffled = 2 * (np.sum((weighted.T @ other._scatters) ** 2) - diagonal)
        return flipped_p_value(self._products(other), shuffled)

    def _products(self, other: "Flipped") -> Matrix:
        """Scaled so that the longest units do not outvote the rest."""
        return np.asarray(_products(self.features, other.features, self.membership) / np.sqrt(self._freedoms))

    @cached_property
    def _scatters(self) -> Matrix:
        return self._products(self)


def leading_axes(features: Matrix, weights: Vector) -> Matrix:
    """Centred `features` (rank, n_rows) on their principal axes, largest last, less the slight ones."""
    features = centred(features, weights)
    variances, axes = np.linalg.eigh((features * weights) @ features.T / weights.sum())
    return np.asarray(axes[:, variances > max(_SLIGHT * variances.max(initial=0), _ROUNDING)].T @ features)


def flipped_p_value(products: Matrix, least_variance: float = 0) -> float:
    """Of |sum W_g|^2, by its first three moments when each row W_g of `products` gets a random sign."""
    squares, is_wide = np.sum(products**2, axis=1), len(products) <= products.shape[1]
    gram = products @ products.T if is_wide else products.T @ products  # their non-zero eigenvalues agree
    row_squares = np.sum(gram**2 if is_wide else (products @ gram) * products, axis=1)
    flipped = 2 * (row_squares.sum() - squares @ squares)
    third = 8 * (np.sum((gram @ gram) * gram) - 3 * squares @ row_squares + 2 * np.sum(squares**3))
    skew = third / flipped**1.5 if flipped > _ROUNDING else 0.0
    variance = max(flipped, least_variance)
    null = Moments(squares.sum(), np.array(variance), skew * abs(variance) ** 1.5)
    return float(upper_tail(np.sum(products.sum(axis=0) ** 2), null))


def _membership(units: Indices, weights: Vector) -> csr_array:
    return csr_array((weights, (units, np.arange(len(units)))))


def _products(one: Matrix, other: Matrix, membership: csr_array) -> Matrix:
    """Each unit's cross-products of two sets of features, (n_units, rank * other's rank)."""
    return np.hstack([np.empty((membership.shape[0], 0)), *(membership @ (other * row).T for row in one)])


def _split(features: Matrix, units: Indices, weights: Vector) -> tuple[Shuffled, Flipped]:
    """Into the means of the `units` (n_rows,), which are numbered from 0, and the deviations from them.

    A short unit's mean is noisier in every column, which would pass for dependence. So all get one variance.
    """
    membership, sizes = _membership(units, weights), np.bincount(units, weights)
    means = np.asarray(membership @ features.T).T / sizes
    deviations = features - means[:, units]
    noise = np.sum(deviations**2 @ weights) / max(sizes.sum() - len(sizes), 1) / sizes
    precisions = 1 / (max(means.var(axis=1, ddof=1).sum() - noise.mean(), 0) + noise + _ROUNDING)
    scaled = centred(means, precisions) * np.sqrt(precisions / precisions.sum())
    return Shuffled(scaled, np.ones(len(sizes))), Flipped(leading_axes(deviations, weights), membership)


def _p_values(parts: Sequence[Any], others: Sequence[Any]) -> list[float]:
    return [a.p_value(b) for a, b in zip(parts, others, strict=True) if a.is_testable(b)]


def _combined(p_values: list[float]) -> float:
    with np.errstate(divide="ignore"):
        return float(chi2.sf(-2 * np.log(p_values).sum(), 2 * len(p_values))) if p_values else 1.0


def _is_series(features: Matrix, dates: Indices, weights: Vector) -> bool:
    """Whether the k slowest cosines over the dates hold too much of a feature, for k halved down to 1.

    In n independent rows their share is Beta(k / 2, (n - 1 - k) / 2). One that alternates has too little.
    """
    sizes, n_rows = np.bincount(dates, weights), weights.sum()
    k = (len(sizes) - 1) >> np.arange((len(sizes) - 1).bit_length())
    k = k[k < n_rows - 1]
    powers = dct((_membership(dates, weights) @ features.T).T / np.sqrt(sizes), norm="ortho") ** 2
    shares = powers.cumsum(axis=1)[:, k] / (features**2 @ weights)[:, None]
    tails = beta.sf(shares, k / 2, (n_rows - 1 - k) / 2)
    tails = np.where(8 * k > n_rows, np.minimum(tails, 1 - tails), tails) if len(sizes) == n_rows else tails
    return len(sizes) >= MIN_ROWS and bool(tails.min() * tails.size < _SERIAL_LEVEL)
