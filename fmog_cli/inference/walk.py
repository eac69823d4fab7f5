"""The data side of the tree: a block of rows walks every node, depth first.

For each row a node holds the residuals r of its live entries and the log density w of the columns so
far. The child that eliminates entry a, with pivot d and gains g, has

    e = r[a]      r' = r[rest] - g e      w' = w - log(2 pi d) / 2 - e^2 / (2 d)

Only the current path is in memory. The rows of the block are the innermost loop, which vectorises.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.compiled import inlined, kernel
from fmog_cli.inference.elimination import Factors
from fmog_cli.inference.exponential import LEAST, exp
from fmog_cli.inference.tour import Tour

_REACH = -LEAST - 100  # a sum of exponentials is exact if the log of its largest term is this near 0


class Tree(NamedTuple):
    """Everything about one pool that the rows need."""

    tour: Tour
    factors: Factors
    log_norms: Vector  # (n_nodes,) log(2 pi d) / 2
    half_precisions: Vector  # (n_nodes,) 1 / (2 d)
    mean: Vector  # (n_entries,)
    column: Indices  # (n_entries,)


class Path(NamedTuple):
    """One thread's working memory. Index 0 of each depth axis is the root."""

    nodes: Indices  # (n_vars,) the node at each depth
    residual: Matrix  # (n_live, block) the live entries of each depth, laid out by `Tour.base`
    log_weight: Matrix  # (n_vars + 1, block)
    d_residual: Matrix  # like residual, summed over the children that are done
    mass: Matrix  # like log_weight: the weight of the leaves that are done
    total: Vector  # (block,) the sum of exp(w + log Pi(c)) over the leaves so far
    peak: Vector  # (block,) the log of its largest term

    @classmethod
    def empty(cls, tour: Tour, block: int) -> Self:
        n_vars = len(tour.branches)
        residual, d_residual = aligned_zeros(2, int(tour.base[-1]), block)
        log_weight, mass = aligned_zeros(2, n_vars + 1, block)
        nodes = np.zeros(n_vars, dtype=np.int64)
        return cls(nodes, residual, log_weight, d_residual, mass, *aligned_zeros(2, block))


def aligned_zeros(*shape: int) -> Matrix:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(math.prod(shape) + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start - 8].reshape(shape)


class Sums(NamedTuple):
    """What a backward walk adds up over rows."""

    d_factors: Factors
    d_mean: Vector  # (n_entries,)
    leaves: Vector  # (n_configs,)


@kernel
def score(tree: Tree, log_prior: Vector, rows: Matrix, path: Path, log_density: Vector) -> None:
    """log_density[i] = log sum_c exp(log_prior[c]) N(rows[i]; mu^c, Sigma^c)."""
    root = path.log_weight[0]
    for first in range(0, len(rows), len(root)):
        n_filled = _load(tree, rows, first, path)
        for _ in range(2):  # if a row's sum is out of range, walk again with its largest term taken off
            _sum_leaves(tree, log_prior, path)
            done = True
            for row in range(n_filled):
                exact = abs(path.peak[row]) < _REACH
                log_density[first + row] = (math.log(path.total[row]) if exact else path.peak[row]) - root[
                    row
                ]
                root[row] -= 0.0 if exact else path.peak[row]
                done &= exact
            if done:
                break
        for row in range(n_filled):
            root[row] = 0.0


@kernel
def differentiate(
    tree: Tree, log_prior: Vector, rows: Matrix, log_density: Vector, path: Path, sums: Sums, d_rows: Matrix
) -> None:
    """Add the gradient of sum_i sum_c q_ic log N(rows[i]; mu^c, Sigma^c) to `sums`, with q held fixed.

    Given the rows' `log_density`, q is the posterior, the gradient is that of the log-likelihood, and
    `sums.leaves` gains sum_i q_ic. With `log_density` empty, q_ic is the prior of c, and `sums.leaves`
    gains sum_i log N(rows[i]; mu^c, Sigma^c). `d_rows` gains the gradient in `rows`.
    """
    n_rows, n_vars = rows.shape
    tour, log_weight, mass = tree.tour, path.log_weight[n_vars], path.mass[n_vars]
    for first in range(0, n_rows, len(path.total)):
        n_filled = _load(tree, rows, first, path)
        leaf = 0
        for node in range(len(tour.pivot)):
            _descend(tree, node, path)
            if tour.depth[node] < n_vars - 1:
                continue
            if len(log_density):
                sums.leaves[leaf] += _weigh_by_posterior(
                    log_weight, log_prior[leaf], log_density[first : first + n_filled], mass
                )
            else:
                sums.leaves[leaf] += _weigh_by_prior(log_weight[:n_filled], log_prior[leaf], mass)
            leaf += 1
            for depth in range(n_vars - 1, tour.depth[node + 1] - 1, -1):  # the nodes that this leaf ends
                _ascend(tree, path.nodes[depth], path, sums.d_factors)
        _unload(tree, path, sums.d_mean, d_rows[first : first + n_filled])


@inlined
def _load(tree: Tree, rows: Matrix, first: int, path: Path) -> int:
    """Put the block that starts at row `first` at the root, and return how many rows it has."""
    n_filled = min(len(path.total), len(rows) - first)
    for entry in range(len(tree.mean)):
        for row in range(n_filled):
            path.residual[entry, row] = rows[first + row, tree.column[entry]] - tree.mean[entry]
    return n_filled


@inlined
def _unload(tree: Tree, path: Path, d_mean: Vector, d_rows: Matrix) -> None:
    for entry in range(len(d_mean)):
        for row in range(len(d_rows)):
            d_rows[row, tree.column[entry]] += path.d_residual[entry, row]
        for row in range(len(path.total)):
            d_mean[entry] -= path.d_residual[entry, row]
            path.d_residual[entry, row] = 0.0


@inlined
def _descend(tree: Tree, node: int, path: Path) -> None:
    tour = tree.tour
    depth = tour.depth[node]
    path.nodes[depth] = node
    e = path.residual[pivot_line(tour, node)]

    before, after = path.log_weight[depth], path.log_weight[depth + 1]
    log_norm, half_precision = tree.log_norms[node], tree.half_precisions[node]
    for row in range(len(e)):
        after[row] = before[row] - log_norm - half_precision * e[row] * e[row]
    carry_down(tree, node, path.residual)


@inlined
def pivot_line(tour: Tour, node: int) -> int:
    """The line of a path's residuals that the node eliminates."""
    return int(tour.base[tour.depth[node]] + tour.pivot[node])


@inlined
def carry_down(tree: Tree, node: int, residual: Matrix) -> None:
    """r' = r[rest] - g e."""
    tour = tree.tour
    e, depth = residual[pivot_line(tour, node)], tour.depth[node]
    for live, at in enumerate(range(tour.first[node], tour.first[node + 1])):
        before, after = residual[tour.base[depth] + tour.kept[at]], residual[tour.base[depth + 1] + live]
        gain = tree.factors.gains[at]
        for row in range(len(e)):
            after[row] = before[row] - gain * e[row]


@inlined
def _ascend(tree: Tree, node: int, path: Path, d_factors: Factors) -> None:
    """`_descend` backwards: hand the node's sums to its parent, and clear them for its next sibling."""
    tour = tree.tour
    depth = tour.depth[node]
    e, d_e = path.residual[pivot_line(tour, node)], path.d_residual[pivot_line(tour, node)]

    parent, child = path.mass[depth], path.mass[depth + 1]
    precision, excess = 2 * tree.half_precisions[node], 0.0
    for row in range(len(e)):
        pull = child[row] * precision * e[row]
        excess += pull * e[row] - child[row]
        d_e[row] -= pull
        parent[row] += child[row]
        child[row] = 0.0
    d_factors.pivots[node] += 0.5 * precision * excess
    carry_up(tree, node, path.residual, path.d_residual, d_factors)


@inlined
def carry_up(tree: Tree, node: int, residual: Matrix, d_residual: Matrix, d_factors: Factors) -> None:
    """`carry_down` backwards."""
    tour = tree.tour
    e, d_e, depth = residual[pivot_line(tour, node)], d_residual[pivot_line(tour, node)], tour.depth[node]
    for live, at in enumerate(range(tour.first[node], tour.first[node + 1])):
        parent, child = d_residual[tour.base[depth] + tour.kept[at]], d_residual[tour.base[depth + 1] + live]
        gain, d_gain = tree.factors.gains[at], 0.0
        for row in range(len(e)):
            d_gain -= child[row] * e[row]
            d_e[row] -= child[row] * gain
            parent[row] += child[row]
            child[row] = 0.0
        d_factors.gains[at] += d_gain


@inlined
def _sum_leaves(tree: Tree, log_prior: Vector, path: Path) -> None:
    """One walk, which leaves each row's `total` and `peak` in the path."""
    tour, last = tree.tour, len(tree.tour.branches) - 1
    for row in range(len(path.total)):
        path.total[row], path.peak[row] = 0.0, -np.inf
    node = leaf = 0
    while node < len(tour.pivot):
        if tour.depth[node] < last:
            _descend(tree, node, path)
            node += 1
            continue
        pair = int(node + 1 < len(tour.pivot) and tour.depth[node + 1] == last)
        _add_leaves(tree, node, node + pair, log_prior[leaf], log_prior[leaf + 1] if pair else -np.inf, path)
        node, leaf = node + 1 + pair, leaf + 1 + pair


@inlined
def _add_leaves(tree: Tree, a: int, b: int, log_prior_a: float, log_prior_b: float, path: Path) -> None:
    """Add two sibling leaves to the sum at once, so that their exponentials overlap in the processor."""
    tour = tree.tour
    residual, log_weight = path.residual[tour.base[tour.depth[a]] :], path.log_weight[tour.depth[a]]
    e_a, height_a, half_a = residual[tour.pivot[a]], log_prior_a - tree.log_norms[a], tree.half_precisions[a]
    e_b, height_b, half_b = residual[tour.pivot[b]], log_prior_b - tree.log_norms[b], tree.half_precisions[b]
    for row in range(len(log_weight)):
        term_a = log_weight[row] + height_a - half_a * e_a[row] * e_a[row]
        term_b = log_weight[row] + height_b - half_b * e_b[row] * e_b[row]
        path.peak[row] = max(term_a, max(term_b, path.peak[row]))
        path.total[row] += exp(term_a) + exp(term_b)


@inlined
def _weigh_by_posterior(log_weight: Vector, log_prior: float, log_density: Vector, mass: Vector) -> float:
    total = 0.0
    for row in range(len(log_density)):
        share = exp(log_weight[row] + log_prior - log_density[row])
        mass[row] = share
        total += share
    return total


@inlined
def _weigh_by_prior(log_weight: Vector, log_prior: float, mass: Vector) -> float:
    prior, total = exp(log_prior), 0.0
    for row in range(len(log_weight)):
        mass[row] = prior
        total += log_weight[row]
    return total
