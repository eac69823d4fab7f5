"""Testing whether two sets of features are correlated, in independent rows or in groups of dependent ones.

With groups, the cross-covariance has a part between them and a part within them. Each is tested with the
group as its unit, so nothing is assumed about how a group's rows depend on each other.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import chi2

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.structure.columns import Column
from fmog_cli.structure.permutation import (
    MIN_ROWS,
    KernelSums,
    Moments,
    kernel_sums,
    permutation_moments,
    upper_tail,
)

_SLIGHT = 0.01  # an axis with less than this share of the first one's variance hardly moves a statistic
_DIGITS = 9  # deviations that agree to so many are ties
_ROUNDING = 1e-18  # a variance of features, which are of order 1


def leading_axes(features: Matrix, most: int | None = None) -> Matrix:
    """Centred `features` (rank, n_rows) on their principal axes, largest last, less the slight ones."""
    centred = features - features.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    is_kept = variances > max(_SLIGHT * variances.max(initial=0), _ROUNDING)
    leading: Matrix = axes[:, is_kept][:, -(most or len(axes)) :].T @ centred
    return leading


class RowEmbedding:
    """The features (rank, n_rows) of rows that are exchangeable."""

    def __init__(self, features: Matrix) -> None:
        self.features = features - features.mean(axis=1, keepdims=True)

    @cached_property
    def sums(self) -> KernelSums:
        return kernel_sums(self.features, np.ones(self.features.shape[1]))

    def p_value(self, other: "RowEmbedding") -> float:
        """Of |F G'|^2, when one side's rows are shuffled."""
        observed = np.sum((self.features @ other.features.T) ** 2)
        null = permutation_moments([self.sums, other.sums], self.features.shape[1])
        return float(upper_tail(observed, null)[0, 1])


@dataclass(frozen=True)
class GroupEmbedding:
    """Features split into their groups' means and the rows' deviations from them."""

    between: RowEmbedding  # a row for each group
    deviations: Matrix  # (rank, n_rows)
    membership: csr_array  # (n_groups, n_rows)

    @classmethod
    def of(cls, features: Matrix, units: Indices) -> "GroupEmbedding":
        """`units` (n_rows,) number the groups from 0."""
        membership = csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
        sizes, features = np.bincount(units), leading_axes(features)
        means = np.asarray(membership @ features.T).T / sizes
        deviations = features - means[:, units]
        noise = np.sum(deviations**2) / max(len(units) - len(sizes), 1)
        return cls(RowEmbedding(_equally_precise(means, noise / sizes)), leading_axes(deviations), membership)

    @classmethod
    def of_column(
        cls, column: Column, kernel: Callable[[Column], Matrix], units: Indices
    ) -> "GroupEmbedding":
        """With the deviations of the column's features, and the features of the column's deviations.

        The first show a curve on which all groups lie. The second show moves that go together at any level.
        """
        whole = cls.of(kernel(column), units)
        if column.ndim > 1 or not len(whole.deviations):
            return whole
        moves = column - (np.bincount(units, column) / np.bincount(units))[units]
        local = cls.of(kernel(np.round(moves / np.ptp(moves), _DIGITS)), units)
        both = np.vstack([part.deviations / np.sqrt(part._spreads.mean()) for part in (whole, local)])
        return replace(whole, deviations=leading_axes(both))

    def p_value(self, other: "GroupEmbedding") -> float:
        """Fisher's combination of the parts that have something to test."""
        varies = min(self.between.sums.trace, other.between.sums.trace) > _ROUNDING
        parts = [self.between.p_value(other.between)] if varies else []
        if np.count_nonzero(self._spreads * other._spreads > _ROUNDING) >= MIN_ROWS:
            parts.append(self._within_p_value(other))
        with np.errstate(divide="ignore"):
            return float(chi2.sf(-2 * np.log(parts).sum(), 2 * len(parts))) if parts else 1.0

    def _within_p_value(self, other: "GroupEmbedding") -> float:
        """Of U = sum over groups g != h of <W_g, W_h>, where W_g are their cross-products of deviations.

        Its null moments are those under random signs for the W_g, which allow for serial correlation. Rare
        values can make them too small, so the variance is at least that under shuffles within groups.
        """
        products = self._products(other)
        own, gram = np.sum(products**2, axis=1), _smaller_gram(products)
        row_squares = (
            np.sum(gram**2, axis=1) if len(gram) == len(own) else np.sum((products @ gram) * products, 1)
        )
        flipped = 2 * (row_squares.sum() - own @ own)
        third = 8 * (np.sum((gram @ gram) * gram) - 3 * own @ row_squares + 2 * np.sum(own**3))
        weighted = self._scatters / self._freedoms[:, None]
        shuffled = 2 * (
            np.sum((weighted.T @ other._scatters) ** 2)
            - np.sum(weighted**2, axis=1) @ np.sum(other._scatters**2, axis=1)
        )
        variance = max(flipped, shuffled)
        skew = third / flipped**1.5 if flipped > _ROUNDING else 0.0
        null = Moments(own.sum(), np.array(variance), skew * abs(variance) ** 1.5)
        return float(upper_tail(np.sum(products.sum(axis=0) ** 2), null))

    def _products(self, other: "GroupEmbedding") -> Matrix:
        """W_g (n_groups, rank * other's rank), scaled so that the longest groups do not outvote the rest."""
        sums = [self.membership @ (other.deviations * feature).T for feature in self.deviations]
        products: Matrix = np.hstack(sums) / np.sqrt(self._freedoms)[:, None]
        return products

    @cached_property
    def _scatters(self) -> Matrix:
        return self._products(self)

    @cached_property
    def _freedoms(self) -> Vector:
        return np.maximum(np.asarray(self.membership.sum(axis=1), dtype=np.float64) - 1, 1)

    @cached_property
    def _spreads(self) -> Vector:
        return np.asarray(self.membership @ np.sum(self.deviations**2, axis=0), dtype=np.float64)


def _equally_precise(means: Matrix, noise: Vector) -> Matrix:
    """Groups' means (rank, n_groups), scaled to one variance so that they can be shuffled.

    A short group's mean has more `noise` (n_groups,) in every column, which would pass for dependence.
    """
    signal = max(means.var(axis=1, ddof=1).sum() - noise.mean(), 0)
    precisions = 1 / (signal + noise + _ROUNDING)
    shares = precisions / precisions.sum()
    scaled: Matrix = (means - (means @ shares)[:, None]) * np.sqrt(shares)
    return scaled


def _smaller_gram(rows: Matrix) -> Matrix:
    """X X' or X' X, which have the same non-zero eigenvalues."""
    return rows @ rows.T if len(rows) <= rows.shape[1] else rows.T @ rows
