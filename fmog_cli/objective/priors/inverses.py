"""The mean over all configurations of inv(A^c), and of inv(A^c) S inv(A^c), in O(n_configs) time.

Configurations that agree on the first blocks share those steps of Gaussian elimination. The way back up
is Takahashi's recurrence. For a pivot d with gains g, and Z the sum of the inverses below it,

    Z[pivot, rest] = -Z g        Z[pivot, pivot] = share / d + g' Z g

The terms in S are derivatives along it, which a complex step gives exactly: for a tiny h,

    inv(A + i h S) = inv(A) - i h inv(A) S inv(A)        log|A + i h S| = log|A| + i h tr(S inv(A))
"""

import math
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.model.layout import Layout

Numbers = NDArray[Any]  # real or complex

_STEP = 1e-40


class PseudoLikelihood(NamedTuple):
    """mean_c (n_vars - log|A^c| - tr(S inv(A^c))) / 2, with each term of the mean as the `leaves`."""

    value: float
    gradient: Vector  # in the cells, each taken apart from its mirror image
    leaves: Vector


class Inverses:
    """A pool's matrix is given by its cells: those of the lower triangle that some configuration picks."""

    def __init__(self, layout: Layout) -> None:
        self._n_entries, self._n_vars, self._n_configs = layout.n_entries, layout.n_vars, layout.n_configs
        self.first, self.second = np.nonzero(np.tril(~layout.between_levels))
        self.variances = np.flatnonzero(self.first == self.second)
        self._flat = self.first * layout.n_entries + self.second
        self._mirror = self.second * layout.n_entries + self.first
        self._columns = layout.column[self.first] * layout.n_vars + layout.column[self.second]
        self._backwards = layout.n_entries**2 - 1 - self._mirror

        blocks = list[tuple[int, int]]()
        for k, run in groupby(zip(layout.sizes, layout.levels, strict=True), lambda block: block[1]):
            alike = list(run)
            blocks += [(sum(size for size, _ in alike), 1)] if k == 1 else alike
        sizes, levels = np.array(blocks).T
        later = layout.n_entries - np.cumsum(sizes * levels)
        self._blocks, self._width = np.column_stack([sizes, levels, later]), int(max(sizes + later))
        self._shares = 1 / np.cumprod(levels)

    def cells(self, matrix: Matrix) -> Vector:
        return matrix.take(self._flat)

    def matrix(self, cells: Vector) -> Matrix:
        """`cells` backwards."""
        matrix = np.zeros(self._n_entries**2)
        matrix[self._flat] = matrix[self._mirror] = cells
        return matrix.reshape(self._n_entries, -1)

    def mean(self, cells: Vector) -> Matrix:
        """(n_vars, n_vars), the lower triangle of mean_c inv(A^c)."""
        by_column = np.bincount(self._columns, self._walk(cells)[0], self._n_vars**2)
        return np.asarray(by_column, dtype=np.float64).reshape(self._n_vars, -1)

    def pseudo_likelihood(self, cells: Vector, scatter: Matrix) -> PseudoLikelihood:
        """Only the lower triangle of the `scatter` S (n_vars, n_vars) is used."""
        inverse, costs = self._walk(cells + 1j * _STEP * scatter.take(self._columns))
        leaves = (self._n_vars - costs) / 2
        return PseudoLikelihood(
            leaves.sum() / len(leaves), (inverse.real + inverse.imag / _STEP) / -2, leaves
        )

    def _walk(self, cells: Numbers) -> tuple[Numbers, Vector]:
        """The mean inverse's cells, and each log|A^c| + tr(S inv(A^c))."""
        n_blocks, costs = len(self._blocks), np.empty(self._n_configs)
        root = np.empty((2, self._n_entries, self._n_entries), cells.dtype)
        path = np.empty((n_blocks, 2, self._width, self._width), cells.dtype)
        matrix, inverse = root.reshape(2, -1)
        matrix[self._backwards], inverse[self._backwards] = cells, 0
        levels, so_far = np.zeros(n_blocks, dtype=np.int64), np.zeros(n_blocks + 1)
        if not _walk(self._blocks, self._shares, root, path, levels, so_far, costs):
            raise NotPositiveDefiniteError
        return inverse[self._backwards], costs


@kernel
def _walk(
    blocks: Indices,
    shares: Vector,
    root: Numbers,
    path: Numbers,
    levels: Indices,
    so_far: Vector,
    costs: Vector,
) -> bool:
    """Visit each level of each block, depth first. A node has a Schur complement and then its Z.

    Entries run backwards here, so that the `later` blocks' are always the top left corner.
    """
    depth, leaf, is_new = 0, 0, True
    while depth >= 0:
        size, k, later = blocks[depth, 0], blocks[depth, 1], blocks[depth, 2]
        parent, node = path[depth - 1] if depth else root, path[depth]
        skipped = (k - 1 - levels[depth]) * size
        if is_new:
            _pick(parent[0], later, size, skipped, node[0], node[1])
            so_far[depth + 1] = so_far[depth] + _eliminate(node[0], later, size)
            if not abs(so_far[depth + 1]) < np.inf:
                return False
            if later:
                depth += 1
                continue
            costs[leaf] = so_far[depth + 1]
            leaf += 1
        _invert(node[0], later, size, shares[depth], node[1])
        _hand_up(node[1], later, size, skipped, parent[1])
        is_new = levels[depth] < k - 1
        levels[depth] = levels[depth] + 1 if is_new else 0
        depth -= not is_new
    return True


@inlined
def _pick(parent: Numbers, later: int, size: int, skipped: int, schur: Numbers, z: Numbers) -> None:
    """Copy the later blocks' entries, and those of one level."""
    for i in range(later + size):
        row = parent[i if i < later else i + skipped]
        for j in range(i + 1):
            schur[i, j], z[i, j] = row[np.uint64(j if j < later else j + skipped)], 0


@inlined
def _hand_up(z: Numbers, later: int, size: int, skipped: int, parent: Numbers) -> None:
    """`_pick` backwards."""
    for i in range(later + size):
        row = parent[i if i < later else i + skipped]
        for j in range(i + 1):
            row[np.uint64(j if j < later else j + skipped)] += z[i, j]


@inlined
def _eliminate(schur: Numbers, later: int, size: int) -> float:
    """Leave g and 1 / d in each pivot's row. Their logs' sum is finite only if all d are positive."""
    cost = 0.0
    for pivot in range(later + size - 1, later - 1, -1):
        row = schur[pivot]
        d = row[pivot]
        cost += math.log(d.real) + d.imag / (d.real * _STEP)
        row[pivot] = reciprocal = d.conjugate() * (1 / (d.real * d.real))
        for i in range(pivot - 1, -1, -1):
            gain, changed = row[i] * reciprocal, schur[i]
            for j in range(i + 1):
                changed[j] -= gain * row[j]
            row[i] = gain
    return cost


@inlined
def _invert(factors: Numbers, later: int, size: int, share: float, z: Numbers) -> None:
    """Takahashi's recurrence, on the lower triangle."""
    for pivot in range(later, later + size):
        gains, row = factors[pivot], z[pivot]
        for i in range(pivot):
            known, gain = z[i], gains[i]
            total = known[i] * gain
            for j in range(i):
                total += known[j] * gains[j]
                row[j] -= known[j] * gain
            row[i] = -total
        total = share * gains[pivot]
        for i in range(pivot):
            total -= gains[i] * row[i]
        row[pivot] = total
