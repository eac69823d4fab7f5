"""Solving with the information by conjugate gradients, in products of n_vars by n_vars matrices.

One term of a complete graph has a plain inverse, which is about 2 Sigma G Sigma / N. The first guess shares
the gradient among the terms by their weight, and adds up what those inverses make of it. That is all but
exact for a shared clique. The iteration puts right the missing edges, and the terms that overlap.
"""

import numpy as np

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.objective.curvature.information import Information, Terms
from fmog_cli.optimize.linear_solvers import Preconditioner, conjugate_gradients, times


def is_cheaper(information: Information) -> bool:
    """Than a Cholesky factor, by rough counts of the nanoseconds that either adds to an iteration."""
    (n_terms, n_vars), n_pairs = information.terms.picked.shape, len(information.parameters.pairs)
    (n_parts, n_own), n_common = information.own.shape, len(information.common)
    to_factorise = n_parts * n_own * (n_own**2 / 3 + n_common * (n_own + n_common)) + n_common**3 / 3
    direct = n_terms * n_pairs**2 / 3 + n_parts * n_own * (n_own + n_common) + to_factorise / 150
    n_steps = 2 if n_terms == n_parts and 2 * n_pairs == n_vars * (n_vars + 1) else 12
    return bool(n_steps * (6e4 + n_terms * n_vars**2 * (15 + n_vars / 2)) < direct)


def iterative_solver(information: Information) -> Preconditioner:
    system = _System(information)
    return conjugate_gradients(system.product, system.guess)


class _System:
    def __init__(self, information: Information) -> None:
        parameters, terms = information.parameters, information.terms
        self._terms = terms
        self._size = size = len(information.least)
        self._places = parameters.place[terms.picked[:, :, None], terms.picked[:, None, :]] % (size + 1)
        self._halves = np.append(np.ones(parameters.means.stop), 1 / parameters.copies)

        w, v, wall = (np.einsum("cii->ci", matrices) for matrices in (terms.w, terms.v, terms.wall))
        mass = terms.mass[:, None]
        of_means = mass * w + np.finfo(float).tiny
        of_pairs = _outer(mass * w, w) / 2 + (_outer(v, wall) + _outer(wall, v)) / 2
        diagonal = self._gathered(of_means, of_pairs)
        self._added = np.maximum(information.least - diagonal, 0) + information.extra
        self._untouched = (diagonal < information.least) / (diagonal + self._added)
        total_means, total_pairs = self._spread((diagonal + self._added) * self._halves)
        self._mean_shares = of_means / total_means
        self._shares = np.divide(of_pairs, total_pairs, out=np.zeros_like(of_pairs), where=total_pairs > 0)

        self._basis = basis = _common_basis(terms)
        w, wall = (np.sum(basis * (matrices @ basis), axis=1) for matrices in (terms.w, terms.wall))
        self._of_means = mass * w + np.finfo(float).tiny
        self._of_pairs = (_outer(mass * w, w) + wall[:, :, None] + wall[:, None, :]) / 2

    def product(self, change: Vector) -> Vector:
        terms, (m, e) = self._terms, self._spread(change)
        weighed = terms.mass[:, None, None] * terms.w
        bent = self._gathered(times(weighed, m), weighed @ e @ terms.w / 2 + terms.v @ e @ terms.wall)
        return bent + self._added * change

    def guess(self, gradient: Vector) -> Vector:
        basis, (g, gs) = self._basis, self._spread(gradient * self._halves)
        m = times(basis, times(basis.mT, self._mean_shares * g) / self._of_means)
        e = basis @ (basis.mT @ (self._shares * gs) @ basis / self._of_pairs) @ basis.mT
        step = self._gathered(self._mean_shares * m, self._shares * e) * self._halves
        return step + self._untouched * gradient

    def _spread(self, values: Vector) -> tuple[Matrix, Stack]:
        """Each term's vector and symmetric matrix, which is zero where there is no edge."""
        return values[self._terms.picked], np.append(values, 0)[self._places]

    def _gathered(self, vectors: Matrix, matrices: Stack) -> Vector:
        """`_spread` backwards."""
        of_means = np.bincount(self._terms.picked.ravel(), vectors.ravel(), self._size)
        return np.add(of_means, np.bincount(self._places.ravel(), matrices.ravel(), self._size + 1)[:-1])


def _common_basis(terms: Terms) -> Stack:
    """B with B' V B = I, in which W and the wall are nearly diagonal: as one shrinks, the other grows."""
    values, vectors = np.linalg.eigh(terms.v)
    white = vectors / np.sqrt(np.abs(values))[:, None, :]
    contrast = 2 * terms.wall - terms.mass[:, None, None] * terms.w
    basis: Stack = white @ np.linalg.eigh(white.mT @ contrast @ white)[1]
    return basis


def _outer(first: Matrix, second: Matrix) -> Stack:
    return first[:, :, None] * second[:, None, :]
