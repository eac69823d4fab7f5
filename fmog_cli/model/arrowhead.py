"""The covariance of a pool whose leading block has many levels, in memory proportional to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector


@dataclass(frozen=True)
class Arrowhead:
    """The symmetric matrix [[block_diag(*blocks), border], [border', corner]].

    Like an array, it is read and written by a pair of integer arrays, and `np.diag` gives its diagonal. It
    refuses whatever else would need all of its cells.
    """

    blocks: Stack  # (n_levels, size, size)
    border: Matrix  # (n_levels * size, n_other_entries)
    corner: Matrix  # (n_other_entries, n_other_entries)

    @classmethod
    def zeros(cls, n_levels: int, size: int, n_others: int) -> Self:
        shapes = (n_levels, size, size), (n_levels * size, n_others), (n_others, n_others)
        return cls(*map(np.zeros, shapes))

    def copy(self) -> Self:
        return type(self)(self.blocks.copy(), self.border.copy(), self.corner.copy())

    def dense(self) -> Matrix:
        (n_levels, size, _), end = self.blocks.shape, len(self.border)
        matrix, leading = np.zeros((end + len(self.corner),) * 2), np.arange(end).reshape(n_levels, size)
        matrix[leading[:, :, None], leading[:, None, :]] = self.blocks
        matrix[:end, end:], matrix[end:, :end], matrix[end:, end:] = self.border, self.border.T, self.corner
        return matrix

    def diagonal(self) -> Vector:
        return np.append(np.einsum("kii->ki", self.blocks), np.diag(self.corner))

    def __getitem__(self, cells: tuple[Indices, Indices]) -> Matrix:
        entries = np.zeros(np.broadcast(*cells).shape)
        for part, is_own, at in self._locate(*cells):
            entries[is_own] = part[at]
        return entries

    def __setitem__(self, cells: tuple[Indices, Indices], values: Matrix) -> None:
        for part, is_own, at in self._locate(*cells):
            part[at] = np.broadcast_to(values, is_own.shape)[is_own]

    def __array__(self, *_: object, **__: object) -> Matrix:
        raise TypeError("this pool is too large for a dense covariance")

    def __array_function__(self, function: Callable[..., Any], *_: object) -> Any:
        return self.diagonal() if function is np.diag else NotImplemented

    def _locate(self, rows: Indices, columns: Indices) -> list[tuple[Any, Any, tuple[Indices, ...]]]:
        """For each stored part: itself, which of the cells it has, and where."""
        (rows, columns) = np.broadcast_arrays(rows, columns)
        size = self.blocks.shape[1]
        end = len(self.border)
        low, high = np.minimum(rows, columns), np.maximum(rows, columns)
        within = (high < end) & (low // size == high // size)
        across = (low < end) & (high >= end)
        past = low >= end
        return [
            (self.blocks, within, (low[within] // size, rows[within] % size, columns[within] % size)),
            (self.border, across, (low[across], high[across] - end)),
            (self.corner, past, (rows[past] - end, columns[past] - end)),
        ]
