"""What is known of each latent coordinate in each row: a point, an interval, or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix


@dataclass(frozen=True)
class Cells:
    """Both ends are (n_rows, n_vars). They are equal at a point, NaN at a blank, and may be infinite.

    `is_category` (n_vars,) marks the coordinates of categories, which have no scale of their own.
    """

    lower: Matrix
    upper: Matrix
    is_category: Mask

    @classmethod
    def of(cls, rows: Matrix) -> Self:
        """Points and blanks."""
        return cls(rows, rows, np.zeros(rows.shape[1], dtype=np.bool_))

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        lower = np.hstack([part.lower for part in parts])
        upper = lower if all(p.upper is p.lower for p in parts) else np.hstack([p.upper for p in parts])
        return cls(lower, upper, np.concatenate([part.is_category for part in parts]))

    @property
    def is_blank(self) -> Mask:
        return np.isnan(self.lower)

    @property
    def is_point(self) -> Mask:
        return np.equal(self.lower, self.upper)

    @property
    def is_interval(self) -> Mask:
        return self.lower < self.upper

    @property
    def has_intervals(self) -> bool:
        return self.upper is not self.lower and bool(self.is_interval.any())

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        return self.map(lambda ends: ends[rows])

    def columns(self, positions: Sequence[int] | Indices) -> Self:
        picked = self.map(lambda ends: np.ascontiguousarray(ends[:, positions]))
        return replace(picked, is_category=self.is_category[positions])

    def map(self, rising: Callable[[Matrix], Matrix]) -> Self:
        lower = rising(self.lower)
        return replace(self, lower=lower, upper=lower if self.upper is self.lower else rising(self.upper))

    def with_columns(self, positions: Sequence[int] | Indices, others: Self) -> Self:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[:, positions], upper[:, positions] = others.lower, others.upper
        return replace(self, lower=lower, upper=upper)

    def without(self, unknown: Mask) -> Self:
        """With blanks wherever `unknown`, which is broadcast over the cells."""
        return self.map(lambda ends: np.where(unknown, np.nan, ends))
