"""The residuals of the columns' unit vectors at every node, which rows with blanks can look up.

They walk the tree as a block of rows would, with a lane for each column.
"""

import math

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, aligned_zeros, load, store
from fmog_cli.arrays import Indices, Matrix, Stack
from fmog_cli.inference.tree.cholesky import Factors
from fmog_cli.inference.tree.complete_rows import Tree, carry_down, carry_up, pivot_line


def unit_residuals(tree: Tree) -> Matrix:
    """(n_nodes, n_vars rounded up to whole lines): e at each node, for a row with 1 in one column."""
    units = aligned_zeros(len(tree.tour.pivot), math.ceil(len(tree.tour.branches) / WIDTH))
    _tabulate(tree, aligned_zeros(int(tree.tour.base[-1])), units)
    return units.reshape(len(units), -1)


def pull_back_units(tree: Tree, pulls: Matrix, d_factors: Factors) -> None:
    """Add to `d_factors` what comes of the gradient -`pulls` in `unit_residuals`."""
    residual, d_residual = aligned_zeros(2, int(tree.tour.base[-1]))
    nodes = np.zeros(len(tree.tour.branches), dtype=np.int64)
    _pull_back(tree, pulls.reshape(len(pulls), -1, WIDTH), nodes, residual, d_residual, d_factors)


@kernel
def _tabulate(tree: Tree, residual: Matrix, units: Stack) -> None:
    for part in range(units.shape[1]):
        _load(tree, part, residual)
        for node in range(len(units)):
            store(units[node], part, load(residual, pivot_line(tree.tour, node)))
            carry_down(tree, node, residual)


@kernel
def _pull_back(
    tree: Tree, pulls: Stack, nodes: Indices, residual: Matrix, d_residual: Matrix, d_factors: Factors
) -> None:
    depths = tree.tour.depth
    for part in range(pulls.shape[1]):
        _load(tree, part, residual)
        for node in range(len(pulls)):
            nodes[depths[node]] = node
            carry_down(tree, node, residual)
            for depth in range(int(depths[node]), depths[node + 1] - 1, -1):  # the nodes that a leaf ends
                carry_up(tree, nodes[depth], load(pulls[nodes[depth]], part), residual, d_residual, d_factors)


@inlined
def _load(tree: Tree, part: int, residual: Matrix) -> None:
    for entry, column in enumerate(tree.column):
        store(residual, entry, 0.0)
        residual[entry, column % WIDTH] = column // WIDTH == part
