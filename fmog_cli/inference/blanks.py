"""The tree's walk for rows with blanks, at a cost that depends on their number and not on their pattern.

Let x be the m blank cells of a row, less their means. Every residual is linear in the cells, so a node's is
e = u . (x, 1), where u has the residuals of the blank columns' unit vectors, and last that of the row at
x = 0. The unit vectors walk the tree beside the block of rows, and each row gathers its own. The path adds

    G = sum u u' / d = [[A, b], [b', q]]

in which A is the precision of the blanks. At a leaf, x is integrated out:

    x | known ~ N(-inv(A) b, inv(A))
    -2 log N(known) = sum log(2 pi d) + q - b' inv(A) b + log |A / (2 pi)|

The gradient is the expected one of the completed rows, so the way back adds up moments of (x, 1).
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Unsigned, Vector
from fmog_cli.compiled import inlined, kernel
from fmog_cli.inference.elimination import Factors
from fmog_cli.inference.exponential import exp, log
from fmog_cli.inference.walk import Sums, Tree, aligned_zeros, carry_down, carry_up, pivot_line


def alike(rows: Matrix, most: Callable[[int], int]) -> Iterator[Indices]:
    """The positions of the rows, in groups that have one number m of blanks and at most `most(m)` rows."""
    n_blanks = np.isnan(rows).sum(axis=1)
    for m in np.flatnonzero(np.bincount(n_blanks)):
        group, size = np.flatnonzero(n_blanks == m), most(int(m))
        yield from (group[first : first + size] for first in range(0, len(group), size))


class Path(NamedTuple):
    """One thread's working memory. Symmetric matrices keep their lower triangles, with the rows innermost."""

    nodes: Indices  # (n_vars,) the node at each depth
    stage: Indices  # (n_vars + 1,) nodes with no branching between them share one G
    residual: Matrix  # (n_live, block + n_units) of the rows, then of the unit vectors
    d_residual: Matrix  # like residual, summed over the children that are done
    lanes: Unsigned  # (m + 1, block) where each row finds its u in a line of `residual`
    u: Matrix  # (m + 1, block)
    gram: Stack  # (n_stages, m + 1, m + 1, block) G, with sum log(2 pi d) added to q
    moments: Stack  # like gram: E (x, 1)(x, 1)' times the posterior, over the leaves that are done
    scratch: Matrix  # (3, block)

    @classmethod
    def empty(cls, tree: Tree, m: int, block: int, n_units: int) -> Self:
        tour, n_entries = tree.tour, len(tree.mean)
        stage = np.append(0, 1 + np.cumsum(tour.branches > 1) - (tour.branches[0] > 1))
        residual, d_residual = aligned_zeros(2, int(tour.base[-1]), block + n_units)
        residual[np.arange(n_entries), block + tree.column] = 1.0
        lanes = np.empty((m + 1, block), dtype=np.uint32)
        lanes[:m], lanes[m] = block + np.arange(m)[:, None], np.arange(block)
        gram, moments = aligned_zeros(2, stage[-1] + 1, m + 1, m + 1, block)
        u, scratch = aligned_zeros(m + 1, block), aligned_zeros(3, block)
        return cls(np.zeros_like(stage[1:]), stage, residual, d_residual, lanes, u, gram, moments, scratch)


@kernel
def score(tree: Tree, log_prior: Vector, rows: Matrix, path: Path, log_density: Vector) -> None:
    """log_density[i] = log sum_c exp(log_prior[c]) N(the known cells of rows[i]; mu^c, Sigma^c)."""
    tour, total, peak = tree.tour, path.scratch[1], path.scratch[2]
    for first in range(0, len(rows), len(total)):
        n_filled = _load(tree, rows, first, path)
        for row in range(len(total)):
            total[row], peak[row] = 0.0, -1e300
        leaf = 0
        for node in range(len(tour.pivot)):
            _descend(tree, node, path)
            if tour.depth[node] == rows.shape[1] - 1:
                _integrate(path, False)
                _add_leaf(path.gram[-1, -1, -1], log_prior[leaf], total, peak)
                leaf += 1
        for row in range(n_filled):
            log_density[first + row] = peak[row] + math.log(total[row])


@kernel
def differentiate(
    tree: Tree, log_prior: Vector, rows: Matrix, log_density: Vector, path: Path, sums: Sums, d_rows: Matrix
) -> None:
    """Given the rows' `log_density`, add the gradient of its sum to `sums` and `d_rows`."""
    tour, last = tree.tour, rows.shape[1] - 1
    for first in range(0, len(rows), path.u.shape[1]):
        own = slice(first, first + _load(tree, rows, first, path))
        leaf = 0
        for node in range(len(tour.pivot)):
            _descend(tree, node, path)
            if tour.depth[node] == last:
                _integrate(path, True)
                sums.leaves[leaf] += _weigh(log_prior[leaf], log_density[own], path)
                leaf += 1
                for depth in range(last, tour.depth[node + 1] - 1, -1):  # the nodes that this leaf ends
                    _ascend(tree, path.nodes[depth], path, sums.d_factors)
        _unload(tree, rows[own], path, sums.d_mean, d_rows[own])


@inlined
def _load(tree: Tree, rows: Matrix, first: int, path: Path) -> int:
    """Put the block that starts at row `first` at the root, and return how many rows it has."""
    block = path.u.shape[1]
    n_filled = min(block, len(rows) - first)
    for entry in range(len(tree.mean)):
        for row in range(n_filled):
            residual = rows[first + row, tree.column[entry]] - tree.mean[entry]
            path.residual[entry, row] = 0.0 if math.isnan(residual) else residual
    for row in range(n_filled):
        found = 0
        for column in range(rows.shape[1]):
            if math.isnan(rows[first + row, column]):
                path.lanes[found, row] = block + column
                found += 1
    return n_filled


@inlined
def _unload(tree: Tree, rows: Matrix, path: Path, d_mean: Vector, d_rows: Matrix) -> None:
    for entry, column in enumerate(tree.column):
        for row in range(len(rows)):
            slope = 0.0 if math.isnan(rows[row, column]) else path.d_residual[entry, row]
            d_rows[row, column] += slope
            d_mean[entry] -= slope
            path.d_residual[entry, row] = 0.0


@inlined
def _gather(e: Vector, path: Path) -> None:
    m, block = len(path.u) - 1, path.u.shape[1]
    for i in range(m):
        for row in range(block):
            path.u[i, row] = e[path.lanes[i, row]]
    for row in range(block):
        path.u[m, row] = e[row]


@inlined
def _descend(tree: Tree, node: int, path: Path) -> None:
    """G' = G + u u' / d."""
    depth, u = tree.tour.depth[node], path.u
    path.nodes[depth] = node
    _gather(path.residual[pivot_line(tree.tour, node)], path)
    above, here, precision = path.stage[depth], path.stage[depth + 1], 2 * tree.half_precisions[node]
    for i in range(len(u)):
        for j in range(i + 1):
            before, after = path.gram[above, i, j], path.gram[here, i, j]
            log_norm = 2 * tree.log_norms[node] if j == len(u) - 1 else 0.0
            if above == here:  # a loop does not vectorise if it has two names for one line
                for row in range(len(after)):
                    after[row] += log_norm + precision * u[i, row] * u[j, row]
            else:
                for row in range(len(after)):
                    after[row] = before[row] + log_norm + precision * u[i, row] * u[j, row]
    carry_down(tree, node, path.residual)


@inlined
def _ascend(tree: Tree, node: int, path: Path, d_factors: Factors) -> None:
    """`_descend` backwards: hand the node's sums to its parent, and clear them for its next sibling."""
    depth, u, pull = tree.tour.depth[node], path.u, path.scratch[0]
    above, here, m = path.stage[depth], path.stage[depth + 1], len(u) - 1
    _gather(path.residual[pivot_line(tree.tour, node)], path)
    d_e, moments = path.d_residual[pivot_line(tree.tour, node)], path.moments[here]
    precision, excess = 2 * tree.half_precisions[node], 0.0
    for row in range(len(pull)):
        excess -= moments[m, m, row]
    for i in range(m + 1):
        for row in range(len(pull)):
            pull[row] = 0.0
        for j in range(m + 1):
            moment = moments[max(i, j), min(i, j)]
            for row in range(len(pull)):
                pull[row] += precision * moment[row] * u[j, row]
        for row in range(len(pull)):
            excess += pull[row] * u[i, row]
        for row in range(len(pull)):
            d_e[path.lanes[i, row]] -= pull[row]
    d_factors.pivots[node] += 0.5 * precision * excess
    carry_up(tree, node, path.residual, path.d_residual, d_factors)

    for i in range(m + 1 if above < here else 0):
        for j in range(i + 1):
            parent, child = path.moments[above, i, j], moments[i, j]
            for row in range(len(child)):
                parent[row] += child[row]
                child[row] = 0.0


@inlined
def _integrate(path: Path, invert: bool) -> None:
    """Sweep the blanks out of a leaf's G, which leaves -2 log N(known) in place of q.

    With `invert`, A becomes -inv(A) and b becomes inv(A) b.
    """
    gram, volume = path.gram[-1], path.scratch[0]
    m = len(gram) - 1
    deviance = gram[m, m]
    for s in range(m):
        pivot, start = gram[s, s], 0 if invert else s + 1
        for row in range(len(pivot)):
            volume[row] = (volume[row] if s % 8 else 1.0) * pivot[row] * (0.5 / math.pi)
            pivot[row] = -1 / pivot[row]
        if s % 8 == 7 or s == m - 1:  # logarithms are dear, but a longer product could overflow
            for row in range(len(pivot)):
                deviance[row] += log(volume[row])
        for i in range(m, start - 1, -1):
            if i != s:
                cross = gram[max(i, s), min(i, s)]
                for j in range(start, i + 1):
                    target, other = gram[i, j], gram[max(j, s), min(j, s)]
                    for row in range(len(pivot) if j != s else 0):
                        target[row] += cross[row] * pivot[row] * other[row]
                for row in range(len(pivot) if invert else 0):
                    cross[row] *= -pivot[row]


@inlined
def _add_leaf(deviance: Vector, log_prior: float, total: Vector, peak: Vector) -> None:
    """Add to a sum that is kept as `total` times exp(`peak`), the largest term so far."""
    for row in range(len(total)):
        term, so_far, top = log_prior - 0.5 * deviance[row], total[row], peak[row]
        ratio = exp(-abs(term - top))
        total[row] = so_far * ratio + 1 if term > top else so_far + ratio
        peak[row] = max(term, top)


@inlined
def _weigh(log_prior: float, log_density: Vector, path: Path) -> float:
    """Set a leaf's moments from its swept G, and return its posterior mass."""
    swept, moments = path.gram[-1], path.moments[-1]
    m, total = len(swept) - 1, 0.0
    mass = moments[m, m]
    for row in range(len(log_density)):
        mass[row] = exp(min(log_prior - 0.5 * swept[m, m, row] - log_density[row], 0.0))
        total += mass[row]
    for i in range(m):
        for row in range(len(mass)):
            moments[m, i, row] = -mass[row] * swept[m, i, row]
        for j in range(i + 1):
            for row in range(len(mass)):
                moments[i, j, row] = mass[row] * (swept[m, i, row] * swept[m, j, row] - swept[i, j, row])
    return total
