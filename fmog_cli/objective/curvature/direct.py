"""The information as a matrix, and its Cholesky factor.

The parts meet only in the common parameters. So the matrix is an arrow, and its factor is one too:

    A_1                 L_1                      L_p L_p' = A_p
        A_2                 L_2                  X_p L_p' = B_p
    B_1 B_2 C           X_1 X_2 L                L L' = C - sum_p X_p X_p'
"""

import numpy as np
from scipy.linalg.blas import dtrsm

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Indices, Matrix, Stack, Unsigned, Vector
from fmog_cli.objective.curvature.information import Information, Terms
from fmog_cli.optimize.linear_solvers import Preconditioner, damped_root, dense_solver


def direct_solver(information: Information) -> Preconditioner:
    own, common = information.own, information.common
    panels, corner = _arrow(information, own, common)
    for root, cross in zip(panels[:, : own.shape[1]], panels[:, own.shape[1] :], strict=True):
        root[:] = damped_root(root)
        if len(common):
            cross[:] = dtrsm(1.0, root.T, cross.T, trans_a=True).T
            corner -= cross @ cross.T
    solve_common = dense_solver(corner)

    def solve(gradient: Vector) -> Vector:
        step, of_own, of_common = np.zeros(len(gradient)), gradient[own], gradient[common]
        _forward(panels, of_own, of_common)
        step[common] = of_common = solve_common(of_common)
        _backward(panels, of_own, of_common)
        step[own] = of_own
        return step

    return solve


def whole_matrix(information: Information) -> Matrix:
    """Over all of the means and covariances."""
    none = np.empty((len(information.own), 0), dtype=np.int64)
    _, lower = _arrow(information, none, np.arange(len(information.least)))
    return lower + np.tril(lower, -1).T


def _arrow(information: Information, own: Indices, common: Indices) -> tuple[Stack, Matrix]:
    """Each part's panel, which is A_p above B_p, and the corner C. Only lower triangles are filled."""
    parameters, terms, (n_parts, n_own) = information.parameters, information.terms, own.shape
    size, pairs = n_own + len(common), parameters.pairs.astype(np.uint32)
    position = np.empty(len(information.least), dtype=np.uint32)
    position[own], position[common] = np.arange(n_own), np.arange(n_own, size)
    places = np.hstack(
        [terms.picked, parameters.place[terms.picked[:, pairs[:, 0]], terms.picked[:, pairs[:, 1]]]]
    )
    panels, corner = np.zeros((n_parts, size, n_own)), np.zeros((len(common), len(common)))
    work = np.empty(terms.w.shape[1:]), np.empty(places.shape[1])
    _accumulate(terms, pairs, np.ascontiguousarray(position[places]), *work, panels, corner)
    for diagonal, at in (
        (np.einsum("pii->pi", panels[:, :n_own]), own),
        (np.einsum("ii->i", corner), common),
    ):
        diagonal[:] = np.maximum(diagonal, information.least[at]) + information.extra[at]
    return panels, corner


@kernel
def _accumulate(
    terms: Terms,
    pairs: Unsigned,
    positions: Unsigned,
    product: Matrix,
    line: Vector,
    panels: Stack,
    corner: Matrix,
) -> None:
    """Add every term, a line at a time. `positions` are those of its means, and then of its `pairs`."""
    n_vars, n_own = len(product), panels.shape[2]
    for term in range(len(terms.mass)):
        mass, w, v, wall = terms.mass[term], terms.w[term], terms.v[term], terms.wall[term]
        panel = panels[terms.part[term]]
        for a in range(positions.shape[1]):
            if a < n_vars:
                at = positions[term, : a + 1]
                for b in range(a + 1):
                    line[b] = mass * w[a, b]
            else:  # the traces, for an E that is 1 at (i, j) and another at (m, n)
                at, i, j = positions[term, n_vars : a + 1], pairs[a - n_vars, 0], pairs[a - n_vars, 1]
                for m in range(i + 1):
                    of_w, of_v, of_wall = mass * w[i, m], v[i, m], wall[i, m]
                    for n in range(i + 1):
                        product[m, n] = of_w * w[j, n] + of_v * wall[j, n] + of_wall * v[j, n]
                half = 0.5 if i == j else 1.0  # a variance has no mirror image
                for b in range(len(at)):
                    first, second = pairs[b, 0], pairs[b, 1]
                    mirrored = 0.0 if first == second else product[second, first]
                    line[b] = half * (product[first, second] + mirrored)
            here = at[-1]
            for b in range(len(at)):
                row, column = max(here, at[b]), min(here, at[b])
                if column < n_own:
                    panel[row, column] += line[b]
                else:
                    corner[row - n_own, column - n_own] += line[b]


@kernel
def _forward(panels: Stack, own: Matrix, common: Vector) -> None:
    """own_p <- inv(L_p) own_p, and then common -= X_p own_p."""
    n_own = own.shape[1]
    for part in range(len(panels)):
        panel, x = panels[part], own[part]
        for i in range(len(panel)):
            total = 0.0
            for j in range(min(i, n_own)):
                total += panel[i, j] * x[j]
            if i < n_own:
                x[i] = (x[i] - total) / panel[i, i]
            else:
                common[i - n_own] -= total


@kernel
def _backward(panels: Stack, own: Matrix, common: Vector) -> None:
    """own_p <- inv(L_p') (own_p - X_p' common)."""
    n_own = own.shape[1]
    for part in range(len(panels)):
        panel, x = panels[part], own[part]
        for i in range(len(panel) - 1, -1, -1):
            if i < n_own:
                x[i] /= panel[i, i]
            known = x[i] if i < n_own else common[i - n_own]
            for j in range(min(i, n_own)):
                x[j] -= panel[i, j] * known
