"""The distribution of a row's blanks given its known cells: a mixture of Gaussians, one for each c.

The algebra is the tree's, on listed configurations. It is slower than the tree, but it keeps
every configuration's answer, and it also serves a budgeted mixture's projected covariances.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference.base import Marginals, Visitor
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.dense.gaussians import DenseGaussians
from fmog_cli.inference.shares import alike, in_order
from fmog_cli.model.mixture import Budgeted, Mixture

_CELLS_AT_ONCE = 2**21
_KEPT_BATCHES = 8  # of factorised configurations, at 32 MB each


class MissingCells(NamedTuple):
    """Given c, a row's m blanks are `means` + e `roots`, where the row vector e is standard normal."""

    log_joint: Matrix  # (n_configs, n_rows) log Pi(c) N(known cells)
    means: Stack  # (n_configs, n_rows, m)
    roots: Stack  # (n_configs, n_rows, m, m)

    def marginals(self) -> Marginals:
        weights = np.broadcast_to(softmax(self.log_joint, axis=0)[:, :, None], self.means.shape)
        return Marginals(weights, self.means, np.sqrt(np.einsum("crij,crij->crj", self.roots, self.roots)))


class DenseEngine:
    """An `Engine`. A budgeted mixture's covariances are projected above its `floor`."""

    def __init__(self, mixture: Mixture, floor: Vector) -> None:
        self._mixture, self._floor = mixture, floor
        self._batches = lru_cache(1)(lambda: budgeted.scored(mixture))
        self._factorised = lru_cache(_KEPT_BATCHES)(self._factorise)

    def log_density(self, rows: Matrix, threads: int = 1) -> Vector:
        """Of each row's known cells. It is a lower bound if `budgeted.is_bound`."""
        scores = np.full(len(rows), -np.inf)
        for batch, levels in enumerate(self._batches()):
            for at in self._shares(rows, len(levels)):
                log_joint = _condition(self._factorised(batch), rows[at]).log_joint
                scores[at] = np.logaddexp(scores[at], logsumexp(log_joint, axis=0))
        return np.where(np.isnan(rows).all(axis=1), 0.0, scores)

    def conditionals(self, rows: Matrix, visit: Visitor, threads: int = 1) -> None:
        shares = self._shares(rows, sum(map(len, self._batches())))
        list(in_order(lambda at: visit(at, self._missing_cells(rows[at]).marginals()), shares, threads))

    def sample(self, row: Vector, n_rows: int, rng: np.random.Generator) -> Matrix:
        blank, rows = np.isnan(row), np.tile(row, (n_rows, 1))
        if blank.all():
            return self._draw_afresh(n_rows, rng)
        log_joint, means, roots = (part[:, 0] for part in self._missing_cells(row[None]))
        config = rng.choice(len(means), n_rows, p=softmax(log_joint))
        noise = rng.standard_normal((n_rows, blank.sum()))
        rows[:, blank] = means[config] + np.einsum("ri,rij->rj", noise, roots[config])
        return rows

    def _draw_afresh(self, n_rows: int, rng: np.random.Generator) -> Matrix:
        """c ~ Pi, then mu^c + chol(Sigma^c) e, which needs no list of the configurations."""
        levels, config = np.unique(self._mixture.indicators.sample(n_rows, rng), axis=0, return_inverse=True)
        means, covariances = self._gaussians(levels)
        noise = rng.standard_normal((n_rows, means.shape[1]))
        spread: Matrix = np.einsum("rij,rj->ri", np.linalg.cholesky(covariances)[config], noise)
        return means[config] + spread

    def _missing_cells(self, rows: Matrix) -> MissingCells:
        parts = [_condition(self._factorised(batch), rows) for batch in range(len(self._batches()))]
        return MissingCells(*map(np.concatenate, zip(*parts, strict=True)))

    def _factorise(self, batch: int) -> DenseGaussians:
        levels = self._batches()[batch]
        return DenseGaussians.of(self._mixture, levels, self._gaussians(levels)[1])

    def _gaussians(self, levels: Indices) -> tuple[Matrix, Stack]:
        means, covariances = self._mixture.pool.gaussians(levels)
        is_valid = not isinstance(self._mixture.inference, Budgeted)
        return means, covariances if is_valid else budgeted.project(covariances, self._floor)

    @staticmethod
    def _shares(rows: Matrix, n_configs: int) -> Iterator[Indices]:
        return alike(rows, lambda m: max(_CELLS_AT_ONCE // (n_configs * rows.shape[1] * (m + 1)), 1))


def _condition(listed: DenseGaussians, rows: Matrix) -> MissingCells:
    """For rows that all have m blanks: a least squares problem, min over x of |w + U x|^2.

    w is the whitened row with 0 at its blanks, and U the blanks' columns of the whitening matrix. With
    A = U'U = L L' and t = inv(L) U'w, the blanks have the mean -inv(L)' t and the covariance inv(A).
    """
    blank = np.isnan(rows)
    n_configs, n_vars, size = listed.whiten.shape
    filled = np.column_stack([np.where(blank, 0, rows), np.ones(len(rows))])
    white = (listed.whiten.reshape(-1, size) @ filled.T).reshape(n_configs, n_vars, -1)

    columns = np.nonzero(blank)[1].reshape(len(rows), -1)
    patterns, pattern = np.unique(columns, axis=0, return_inverse=True)
    transposed = listed.whiten.mT
    units = transposed[:, patterns]
    roots = np.linalg.inv(np.linalg.cholesky(units @ units.mT))
    log_volumes = np.log(np.einsum("cpii->cpi", roots) * np.sqrt(2 * np.pi)).sum(axis=2)

    roots = roots[:, pattern]
    pulls = (transposed @ white)[:, columns, np.arange(len(rows))[:, None]]
    t = np.einsum("crij,crj->cri", roots, pulls)
    squares = np.einsum("cir,cir->cr", white, white) - np.einsum("cri,cri->cr", t, t)
    log_joint = listed.log_heights[:, None] + log_volumes[:, pattern] - squares / 2
    return MissingCells(log_joint, -np.einsum("cri,crij->crj", t, roots), roots)
