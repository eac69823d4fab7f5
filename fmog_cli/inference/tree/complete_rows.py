"""The data side of the tree: a block of rows walks every node, depth first.

For each row a node holds the residuals r of its live entries and the log density w of the columns so
far. The child that eliminates entry a, with pivot d and gains g, has

    e = r[a]      r' = r[rest] - g e      w' = w - log(2 pi d) / 2 - e^2 / (2 d)

Only the current path is in memory, and each of its lines has a lane for each row of the block.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, Lanes, across, aligned_zeros, full, larger, load, prefetch, store
from fmog_cli._numba.simd_math import LEAST, exp
from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.tree.cholesky import Factors, TreeTopology

# The lines of a tally, which sums exp(term) over the leaves, with SHIFT taken off every term. PEAK is the
# largest term, and SCALE is the row's weight over TOTAL, or 0 in a lane that has no row.
SHIFT, TOTAL, PEAK, SCALE = range(4)

_AHEAD = 4  # leaves, in the time of which a line arrives from the last cache
_REACH = -LEAST - 100  # a sum of exponentials is exact if the log of its largest term is this near 0


class Tree(NamedTuple):
    """Everything about one pool that the rows need."""

    tour: TreeTopology
    factors: Factors
    log_norms: Vector  # (n_nodes,) log(2 pi d) / 2
    half_precisions: Vector  # (n_nodes,) 1 / (2 d)
    mean: Vector  # (n_entries,)
    column: Indices  # (n_entries,)


class Workspace(NamedTuple):
    """One thread's working memory, in lines. Index 0 of each depth axis is the root."""

    nodes: Indices  # (n_vars,) the node at each depth
    cells: Matrix  # (n_vars,) the block, or the gradient in it
    residual: Matrix  # (n_live,) the live entries of each depth, laid out by `TreeTopology.base`
    d_residual: Matrix  # like residual, summed over the children that are done
    log_weight: Matrix  # (n_vars,)
    mass: Matrix  # like log_weight: the weight of the leaves that are done
    tally: Matrix  # (4,)
    kept: Matrix  # the exponentials of the first leaves, which the way back need not take again

    @classmethod
    def empty(cls, tour: TreeTopology, n_kept: int) -> Self:
        n_vars = len(tour.branches)
        residual, d_residual = aligned_zeros(2, int(tour.base[-1]))
        cells, log_weight, mass = aligned_zeros(3, n_vars)
        nodes = np.zeros(n_vars, dtype=np.int64)
        kept = aligned_zeros(n_kept, allocate=np.empty)
        return cls(nodes, cells, residual, d_residual, log_weight, mass, aligned_zeros(4), kept)


class Sums(NamedTuple):
    """What a backward walk adds up over rows."""

    d_factors: Factors
    d_mean: Vector  # (n_entries,)
    leaves: Vector  # (n_configs,)


@kernel
def score(tree: Tree, log_prior: Vector, rows: Matrix, path: Workspace, log_density: Vector) -> None:
    """log_density[i] = log sum_c exp(log_prior[c]) N(rows[i]; mu^c, Sigma^c)."""
    for first in range(0, len(rows), WIDTH):
        transpose(rows[first : first + WIDTH], path.cells)
        centre(tree, path.cells, path.residual)
        store(path.tally, SHIFT, 0.0)
        for _ in range(2):
            _sum_leaves(tree, log_prior, path)
            if settle(path.tally, log_density[first : first + WIDTH]):
                break


@kernel
def differentiate(
    tree: Tree,
    log_prior: Vector,
    rows: Matrix,
    weights: Vector,
    log_density: Vector,
    path: Workspace,
    sums: Sums,
    d_rows: Matrix,
) -> None:
    """Fill in the rows' `log_density`, and add the gradient of its weighted sum to `sums` and `d_rows`.

    `sums.leaves` gains each configuration's posterior mass.
    """
    for first in range(0, len(rows), WIDTH):
        block = slice(first, first + WIDTH)
        score(tree, log_prior, rows[block], path, log_density[block])
        weigh(path.tally, weights[block])
        _walk_back(tree, log_prior, path, sums)
        unload(tree, path.d_residual, path.cells, sums.d_mean, d_rows[block])


@inlined
def transpose(block: Matrix, cells: Matrix) -> None:
    """Give each row a lane. Lanes to spare repeat the last row."""
    for column in range(len(cells)):
        store(cells, column, block[-1, column])
    for row in range(len(block)):
        for column in range(len(cells)):
            cells[column, row] = block[row, column]


@inlined
def centre(tree: Tree, cells: Matrix, residual: Matrix) -> None:
    for entry, column in enumerate(tree.column):
        store(residual, entry, load(cells, column) - tree.mean[entry])


@inlined
def unload(tree: Tree, d_residual: Matrix, d_cells: Matrix, d_mean: Vector, d_block: Matrix) -> None:
    """`centre` and `transpose` backwards."""
    for column in range(len(d_cells)):
        store(d_cells, column, 0.0)
    for entry, column in enumerate(tree.column):
        d_mean[entry] -= across(load(d_residual, entry))
        store(d_cells, column, load(d_cells, column) + load(d_residual, entry))
    for row in range(len(d_block)):
        for column in range(len(d_cells)):
            d_block[row, column] = d_cells[column, row]


@inlined
def settle(tally: Matrix, log_density: Vector) -> bool:
    """Turn the tally into scores. If a row's sum is out of range, shift it, and ask for another walk."""
    done = True
    store(tally, SCALE, 0.0)
    for row in range(len(log_density)):
        if abs(tally[PEAK, row]) < _REACH:
            log_density[row] = tally[SHIFT, row] + math.log(tally[TOTAL, row])
            tally[SCALE, row] = 1 / tally[TOTAL, row]
        else:
            tally[SHIFT, row] += tally[PEAK, row]
            log_density[row], done = tally[SHIFT, row], False
    for row in range(len(log_density), WIDTH):  # the lanes that repeat the last row
        tally[SHIFT, row] = tally[SHIFT, row - 1]
    return done


@inlined
def weigh(tally: Matrix, weights: Vector) -> None:
    for row in range(len(weights)):
        tally[SCALE, row] *= weights[row]


@inlined
def _sum_leaves(tree: Tree, log_prior: Vector, path: Workspace) -> None:
    tour, last = tree.tour, len(path.nodes) - 1
    store(path.log_weight, 0, 0.0 - load(path.tally, SHIFT))
    total, peak, leaf = full(0.0), full(-np.inf), 0
    for node in range(len(tour.pivot)):
        if tour.depth[node] < last:
            _descend(tree, node, path)
            continue
        term = _log_weight(tree, node, log_prior[leaf], path)
        share = exp(term)
        if leaf < len(path.kept):
            store(path.kept, leaf, share)
            prefetch(path.kept, leaf + _AHEAD)
        total, peak, leaf = total + share, larger(term, peak), leaf + 1
    store(path.tally, TOTAL, total)
    store(path.tally, PEAK, peak)


@inlined
def _walk_back(tree: Tree, log_prior: Vector, path: Workspace, sums: Sums) -> None:
    tour, last, leaf = tree.tour, len(path.nodes) - 1, 0
    for node in range(len(tour.pivot)):
        if tour.depth[node] < last:
            path.nodes[tour.depth[node]] = node
            if len(path.kept) < len(log_prior):
                _descend(tree, node, path)
            else:
                carry_down(tree, node, path.residual)
            continue
        mass = load(path.tally, SCALE)
        if leaf < len(path.kept):
            mass *= load(path.kept, leaf)
            prefetch(path.kept, leaf + _AHEAD)
        else:
            mass *= exp(_log_weight(tree, node, log_prior[leaf], path))
        sums.leaves[leaf] += across(mass)
        leaf += 1
        _ascend(tree, node, mass, path, sums.d_factors)
        for depth in range(last - 1, tour.depth[node + 1] - 1, -1):  # the nodes that this leaf ends
            _ascend(tree, path.nodes[depth], load(path.mass, depth + 1), path, sums.d_factors)


@inlined
def pivot_line(tour: TreeTopology, node: int) -> int:
    """The line of a path's residuals that the node eliminates."""
    return int(tour.base[tour.depth[node]] + tour.pivot[node])


@inlined
def _log_weight(tree: Tree, node: int, log_prior: float, path: Workspace) -> Lanes:
    """w' + log_prior."""
    e = load(path.residual, pivot_line(tree.tour, node))
    before = load(path.log_weight, tree.tour.depth[node])
    return before + (log_prior - float(tree.log_norms[node])) - float(tree.half_precisions[node]) * e * e


@inlined
def _descend(tree: Tree, node: int, path: Workspace) -> None:
    store(path.log_weight, tree.tour.depth[node] + 1, _log_weight(tree, node, 0.0, path))
    carry_down(tree, node, path.residual)


@inlined
def carry_down(tree: Tree, node: int, residual: Matrix) -> None:
    """r' = r[rest] - g e."""
    tour, depth = tree.tour, tree.tour.depth[node]
    e, above, below = load(residual, pivot_line(tour, node)), tour.base[depth], tour.base[depth + 1]
    for live, at in enumerate(range(tour.first[node], tour.first[node + 1])):
        store(residual, below + live, load(residual, above + tour.kept[at]) - tree.factors.gains[at] * e)


@inlined
def _ascend(tree: Tree, node: int, mass: Lanes, path: Workspace, d_factors: Factors) -> None:
    """`_descend` backwards, given the `mass` of the node's leaves."""
    depth, precision = tree.tour.depth[node], 2 * tree.half_precisions[node]
    e = load(path.residual, pivot_line(tree.tour, node))
    pull = mass * precision * e
    d_factors.pivots[node] += 0.5 * precision * across(pull * e - mass)
    _hand_up(path.mass, depth, mass, tree.tour.pivot[node] == 0)
    carry_up(tree, node, pull, path.residual, path.d_residual, d_factors)


@inlined
def carry_up(
    tree: Tree, node: int, pull: Lanes, residual: Matrix, d_residual: Matrix, d_factors: Factors
) -> None:
    """`carry_down` backwards. The gradient in e loses `pull` besides.

    Siblings have the entries of later blocks in common, and those of their own block to themselves.
    """
    tour, depth, pivot = tree.tour, tree.tour.depth[node], pivot_line(tree.tour, node)
    e, above, below = load(residual, pivot), tour.base[depth], tour.base[depth + 1]
    is_eldest, n_own = tour.pivot[node] == 0, tour.rest[depth]
    for live, at in enumerate(range(tour.first[node], tour.first[node + 1])):
        child = load(d_residual, below + live)
        _hand_up(d_residual, above + tour.kept[at], child, is_eldest or live < n_own)
        d_factors.gains[at] -= across(child * e)
        pull += child * tree.factors.gains[at]
    store(d_residual, pivot, 0.0 - pull)


@inlined
def _hand_up(sums: Matrix, line: int, part: Lanes, is_first: bool) -> None:
    """The first part overwrites the line, so that it never needs clearing."""
    store(sums, line, part if is_first else load(sums, line) + part)
