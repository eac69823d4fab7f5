"""The tree's walk for rows with blanks, at a cost that depends on their number and not on their pattern.

Let x be the m blank cells of a row, less their means. Every residual is linear in the cells, so a node's is
e = u . (x, 1), where u has the residuals of the blank columns' unit vectors, and last that of the row at
x = 0. The path adds

    G = sum u u' / d = [[A, b], [b', q]]

in which A is the precision of the blanks. At a leaf, x is integrated out:

    x | known ~ N(-inv(A) b, inv(A))
    -2 log N(known) = sum log(2 pi d) + q - b' inv(A) b + log |A / (2 pi)|

The gradient is the expected one of the completed rows, so the way back adds up moments of (x, 1).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, Lanes, across, aligned_zeros, full, larger, load, store, where_known
from fmog_cli._numba.simd_math import exp, log
from fmog_cli.arrays import Indices, Matrix, Stack, Unsigned, Vector
from fmog_cli.inference.tree import complete_rows
from fmog_cli.inference.tree.cholesky import Factors
from fmog_cli.inference.tree.complete_rows import PEAK, SCALE, SHIFT, TOTAL, Sums, Tree

_LOOK_UP_COST = 6  # of fetching a line lane by lane, in lines carried down


class Workspace(NamedTuple):
    """One thread's working memory, in lines. Symmetric matrices keep their lower triangles, row by row.

    The last sheet of residuals is the block's. Where nodes have few gains, each blank i has a sheet too, with
    the unit vector of each row's own blank i. Otherwise the rows look their unit vectors up in `units`.
    """

    nodes: Indices  # (n_vars,) the node at each depth
    stage: Unsigned  # (n_vars + 1,) where each depth's G starts: an only child takes its parent's
    blanks: Unsigned  # (m, WIDTH) each row's blank columns
    cells: Matrix  # (n_vars,) the block, or the gradient in it
    residual: Stack  # (n_sheets, n_live)
    d_residual: Stack  # like residual, summed over the children that are done
    u: Matrix  # (m + 1,)
    gram: Matrix  # each stage's G, with sum log(2 pi d) added to q
    moments: Matrix  # like gram: E (x, 1)(x, 1)' times the posterior, over the leaves that are done
    units: Matrix  # `_unit_residuals`, or empty
    pulls: Matrix  # minus the gradient in them
    pull: Matrix  # (1,)
    tally: Matrix  # (4,)

    @classmethod
    def empty(cls, tree: Tree, m: int) -> Self:
        tour, n_vars, size = tree.tour, len(tree.tour.branches), (m + 1) * (m + 2) // 2
        look_up = len(tour.kept) > _LOOK_UP_COST * len(tour.pivot)
        units = _unit_residuals(tree) if look_up else aligned_zeros(0)
        stage = np.zeros(n_vars + 1, dtype=np.uint32)
        stage[1:] = size * (1 + np.cumsum(tour.branches > 1) - (tour.branches[0] > 1))
        residual, d_residual = aligned_zeros(2, 1 if look_up else m + 1, int(tour.base[-1]))
        gram, moments = aligned_zeros(2, int(stage[-1]) + size)
        nodes, blanks = np.zeros(n_vars, dtype=np.int64), np.zeros((m, WIDTH), dtype=np.uint32)
        work = aligned_zeros(n_vars), residual, d_residual, aligned_zeros(m + 1), gram, moments
        return cls(
            nodes, stage, blanks, *work, units, np.zeros(units.shape), aligned_zeros(1), aligned_zeros(4)
        )


@kernel
def score(tree: Tree, log_prior: Vector, rows: Matrix, path: Workspace, log_density: Vector) -> None:
    """log_density[i] = log sum_c exp(log_prior[c]) N(the known cells of rows[i]; mu^c, Sigma^c)."""
    for first in range(0, len(rows), WIDTH):
        _load(tree, rows[first : first + WIDTH], path)
        store(path.tally, SHIFT, 0.0)
        for _ in range(2):
            _sum_leaves(tree, log_prior, path)
            if complete_rows.settle(path.tally, log_density[first : first + WIDTH]):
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
    """Fill in the rows' `log_density`, and add the gradient of its weighted sum to `sums` and `d_rows`."""
    tour, last = tree.tour, rows.shape[1] - 1
    for first in range(0, len(rows), WIDTH):
        block, leaf = slice(first, first + WIDTH), 0
        score(tree, log_prior, rows[block], path, log_density[block])
        complete_rows.weigh(path.tally, weights[block])
        for node in range(len(tour.pivot)):
            _descend(tree, node, path)
            if tour.depth[node] == last:
                term = log_prior[leaf] + _integrate(path, True)
                mass = exp(term - load(path.tally, SHIFT)) * load(path.tally, SCALE)
                _set_moments(mass, path)
                sums.leaves[leaf] += across(mass)
                leaf += 1
                for depth in range(last, tour.depth[node + 1] - 1, -1):  # the nodes that this leaf ends
                    _ascend(tree, path.nodes[depth], path, sums.d_factors)
        _forget_blanks(tree, path.cells, path.d_residual[-1])
        complete_rows.unload(tree, path.d_residual[-1], path.cells, sums.d_mean, d_rows[block])


@inlined
def _load(tree: Tree, block: Matrix, path: Workspace) -> None:
    complete_rows.transpose(block, path.cells)
    complete_rows.centre(tree, path.cells, path.residual[-1])
    _forget_blanks(tree, path.cells, path.residual[-1])
    for row in range(WIDTH):
        n_blanks = 0
        for column in range(len(path.cells)):
            path.blanks[n_blanks, row] = column
            n_blanks += math.isnan(path.cells[column, row])
            if n_blanks == len(path.blanks):
                break
    for i in range(len(path.residual) - 1):
        for entry, column in enumerate(tree.column):
            for row in range(WIDTH):
                path.residual[i, entry, row] = path.blanks[i, row] == column


@inlined
def _forget_blanks(tree: Tree, cells: Matrix, residual: Matrix) -> None:
    for entry, column in enumerate(tree.column):
        store(residual, entry, where_known(load(cells, column), load(residual, entry)))


@inlined
def _sum_leaves(tree: Tree, log_prior: Vector, path: Workspace) -> None:
    total, peak, leaf = full(0.0), full(-np.inf), 0
    for node in range(len(tree.tour.pivot)):
        _descend(tree, node, path)
        if tree.tour.depth[node] == len(path.nodes) - 1:
            term = log_prior[leaf] + _integrate(path, False) - load(path.tally, SHIFT)
            total, peak, leaf = total + exp(term), larger(term, peak), leaf + 1
    store(path.tally, TOTAL, total)
    store(path.tally, PEAK, peak)


@inlined
def _find_u(tree: Tree, node: int, path: Workspace) -> tuple[Matrix, int, int]:
    """An array, and the first line and the step at which it has the node's u."""
    line, m = complete_rows.pivot_line(tree.tour, node), len(path.blanks)
    if not len(path.units):
        return path.residual[0], line, path.residual.shape[1]  # on through the later sheets
    for i in range(m):
        units, columns, u = path.units[node], path.blanks[i], path.u[i]
        for row in range(WIDTH):
            u[row] = units[columns[row]]
    store(path.u, m, load(path.residual[-1], line))
    return path.u, 0, 1


@inlined
def _at(i: int, j: int) -> int:
    """Where a symmetric matrix keeps an entry."""
    return (max(i, j) * (max(i, j) + 1) >> 1) + min(i, j)


@inlined
def _descend(tree: Tree, node: int, path: Workspace) -> None:
    """G' = G + u u' / d."""
    depth, gram = tree.tour.depth[node], path.gram
    path.nodes[depth] = node
    u, first, step = _find_u(tree, node, path)
    above, here, at = path.stage[depth], path.stage[depth + 1], 0
    for i in range(len(path.u)):
        scaled = 2 * tree.half_precisions[node] * load(u, first + i * step)
        for j in range(i + 1):
            log_norm = 2 * tree.log_norms[node] if j == len(path.blanks) else 0.0
            store(gram, here + at, load(gram, above + at) + log_norm + scaled * load(u, first + j * step))
            at += 1
    if depth < len(path.nodes) - 1:
        for sheet in range(len(path.residual)):
            complete_rows.carry_down(tree, node, path.residual[sheet])


@inlined
def _ascend(tree: Tree, node: int, path: Workspace, d_factors: Factors) -> None:
    """`_descend` backwards: hand the node's sums to its parent, and clear them for its next sibling."""
    depth, m = tree.tour.depth[node], len(path.blanks)
    above, here, precision = path.stage[depth], path.stage[depth + 1], 2 * tree.half_precisions[node]
    u, first, step = _find_u(tree, node, path)
    excess = 0.0 - load(path.moments, here + _at(m, m))
    for i in range(m + 1):
        pull = full(0.0)
        for j in range(m + 1):
            pull += load(path.moments, here + _at(i, j)) * load(u, first + j * step)
        pull *= precision
        excess += pull * load(u, first + i * step)
        if len(path.units) and i < m:
            store(path.pull, 0, pull)
            for row in range(WIDTH):
                path.pulls[node, path.blanks[i, row]] += path.pull[0, row]
        else:
            sheet = i if i < m else -1
            complete_rows.carry_up(tree, node, pull, path.residual[sheet], path.d_residual[sheet], d_factors)
    d_factors.pivots[node] += 0.5 * precision * across(excess)
    for at in range(_at(m, m) + 1 if above < here else 0):
        store(path.moments, above + at, load(path.moments, above + at) + load(path.moments, here + at))
        store(path.moments, here + at, 0.0)


@inlined
def _integrate(path: Workspace, invert: bool) -> Lanes:
    """log N(known) at a leaf, by sweeping the blanks out of its G.

    With `invert`, A becomes -inv(A) and b becomes inv(A) b.
    """
    gram, m = path.gram[path.stage[-1] :], len(path.blanks)
    volume, log_volume = full(1.0), full(0.0)
    for s in range(m):
        pivot, start = load(gram, _at(s, s)), 0 if invert else s + 1
        volume, inverse = volume * pivot * (0.5 / math.pi), 1.0 / pivot
        if s % 8 == 7 or s == m - 1:  # logarithms are dear, but a longer product could overflow
            volume, log_volume = full(1.0), log_volume + log(volume)
        for i in range(m, start - 1, -1):
            if i != s:
                ratio = load(gram, _at(i, s)) * inverse
                for j in range(start, i + 1):
                    if j != s:
                        store(gram, _at(i, j), load(gram, _at(i, j)) - ratio * load(gram, _at(j, s)))
                if invert:
                    store(gram, _at(i, s), ratio)
        if invert:
            store(gram, _at(s, s), 0.0 - inverse)
    return -0.5 * (load(gram, _at(m, m)) + log_volume)


@inlined
def _set_moments(mass: Lanes, path: Workspace) -> None:
    """Set a leaf's moments from its swept G and its posterior mass."""
    swept, moments, m = path.gram[path.stage[-1] :], path.moments[path.stage[-1] :], len(path.blanks)
    store(moments, _at(m, m), mass)
    for i in range(m):
        centre = load(swept, _at(m, i))
        store(moments, _at(m, i), 0.0 - mass * centre)
        for j in range(i + 1):
            store(moments, _at(i, j), mass * (centre * load(swept, _at(m, j)) - load(swept, _at(i, j))))


def _unit_residuals(tree: Tree) -> Matrix:
    """(n_nodes, n_vars rounded up to whole lines): e at each node, for a row with 1 in one column.

    The columns' unit vectors walk the tree as a block of rows would, with a lane each.
    """
    units = aligned_zeros(len(tree.tour.pivot), math.ceil(len(tree.tour.branches) / WIDTH))
    _tabulate_units(tree, aligned_zeros(int(tree.tour.base[-1])), units)
    return units.reshape(len(units), -1)


def pull_back_units(tree: Tree, pulls: Matrix, d_factors: Factors) -> None:
    """Add to `d_factors` what comes of the gradient -`pulls` in `_unit_residuals`."""
    residual, d_residual = aligned_zeros(2, int(tree.tour.base[-1]))
    nodes = np.zeros(len(tree.tour.branches), dtype=np.int64)
    _pull_units(tree, pulls.reshape(len(pulls), -1, WIDTH), nodes, residual, d_residual, d_factors)


@kernel
def _tabulate_units(tree: Tree, residual: Matrix, units: Stack) -> None:
    for part in range(units.shape[1]):
        _load_units(tree, part, residual)
        for node in range(len(units)):
            store(units[node], part, load(residual, complete_rows.pivot_line(tree.tour, node)))
            complete_rows.carry_down(tree, node, residual)


@kernel
def _pull_units(
    tree: Tree, pulls: Stack, nodes: Indices, residual: Matrix, d_residual: Matrix, d_factors: Factors
) -> None:
    depths = tree.tour.depth
    for part in range(pulls.shape[1]):
        _load_units(tree, part, residual)
        for node in range(len(pulls)):
            nodes[depths[node]] = node
            complete_rows.carry_down(tree, node, residual)
            for depth in range(int(depths[node]), depths[node + 1] - 1, -1):  # the nodes that a leaf ends
                pull = load(pulls[nodes[depth]], part)
                complete_rows.carry_up(tree, nodes[depth], pull, residual, d_residual, d_factors)


@inlined
def _load_units(tree: Tree, part: int, residual: Matrix) -> None:
    for entry, column in enumerate(tree.column):
        store(residual, entry, 0.0)
        residual[entry, column % WIDTH] = column // WIDTH == part
