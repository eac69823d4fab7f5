"""The budgeted variational approximation: only a few kept configurations get any posterior weight.

With S the kept set, the best such posterior gives the bound

    sum_y log sum_{c in S} Pi(c) N(y; mu^c, Sigma^c)  <=  log-likelihood

Fitting holds only the kept covariances above the floor, so prediction projects the others back there.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.model.mixture import MAX_LISTED, Budgeted, Mixture
from fmog_cli.parallel import consecutive

_UNCOVERED = 100.0  # nats under its best configuration, at which a row that none yet covers is counted
_CELLS_AT_ONCE = 2**22  # of covariances
_BATCH_CELLS = 2**21  # of whitened rows


def first_choice(mixture: Mixture, rows: Matrix, n_kept: int) -> Indices:
    """Levels (n_kept, n_vars) of the configurations that most rows favour.

    A row's favourite has each column at its likeliest level, given that column alone.
    """
    pool, layout = mixture.pool, mixture.pool.layout
    variances = np.diag(pool.covariance)
    log_joint = -(np.log(variances) + (rows[:, layout.column] - pool.mean) ** 2 / variances) / 2
    log_joint += np.concatenate(mixture.indicators.log_weights)
    favourites = np.column_stack(
        [log_joint[:, layout.column == i].argmax(axis=1) for i in range(layout.n_vars)]
    )
    levels, counts = np.unique(favourites, axis=0, return_counts=True)
    return levels[np.argsort(-counts, kind="stable")[:n_kept]]


def revise(mixture: Mixture, floor: Vector, rows: Matrix, kept: Indices, n_kept: int) -> Indices:
    """Local search, which never lowers the bound.

    For each column in turn, the kept configurations compete with the feasible ones that differ there.
    """
    layout = mixture.pool.layout
    log_joint = DenseGaussians.of(mixture, kept).log_joint(rows)
    for column, k in enumerate(layout.levels):
        rivals = _new(kept, _varied(kept, column, k))
        rivals = rivals[is_above_floor(mixture, floor, rivals)]
        if len(rivals):
            field = np.concatenate([log_joint, DenseGaussians.of(mixture, rivals).log_joint(rows)])
            chosen = _cover(field, n_kept)
            if logsumexp(field[chosen], axis=0).sum() > logsumexp(log_joint, axis=0).sum():
                kept, log_joint = np.concatenate([kept, rivals])[chosen], field[chosen]
    return kept


def is_above_floor(mixture: Mixture, floor: Vector, levels: Indices) -> Mask:
    return np.linalg.eigvalsh(mixture.pool.minus_diagonal(floor).gaussians(levels)[1])[:, 0] > 0


def project(covariances: Stack, floor: Vector) -> Stack:
    """The nearest matrices, in the Frobenius norm, that have Sigma - D in the positive semidefinite cone."""
    values, vectors = np.linalg.eigh(covariances - np.diag(floor))
    shortfall: Stack = vectors * np.maximum(-values, 0)[:, None, :] @ vectors.transpose(0, 2, 1)
    return covariances + shortfall


def is_bound(mixture: Mixture) -> bool:
    """Whether scores leave configurations out."""
    return isinstance(mixture.inference, Budgeted) and mixture.pool.layout.n_configs > MAX_LISTED


def scored(mixture: Mixture) -> list[Indices]:
    """In batches, the configurations that a score sums: all, or else the kept ones and their neighbours."""
    layout, inference = mixture.pool.layout, mixture.inference
    if not (isinstance(inference, Budgeted) and is_bound(mixture)):
        levels = layout.all_levels()
    else:
        varied = [_varied(inference.kept, column, k) for column, k in enumerate(layout.levels)]
        neighbours = _new(inference.kept, np.concatenate(varied))
        likeliest = np.argsort(-mixture.indicators.log_prior_of(neighbours), kind="stable")
        levels = np.concatenate([inference.kept, neighbours[likeliest]])[:MAX_LISTED]
    return [levels[at] for at in consecutive(len(levels), _CELLS_AT_ONCE // layout.n_vars**2)]


def _varied(levels: Indices, column: int, k: int) -> Indices:
    """The configurations with `column` at each of its k levels."""
    varied = np.repeat(levels, k, axis=0)
    varied[:, column] = np.tile(np.arange(k), len(levels))
    return varied


def _new(known: Indices, levels: Indices) -> Indices:
    """The distinct rows of `levels` that are not in `known`."""
    distinct, first = np.unique(np.concatenate([known, levels]), axis=0, return_index=True)
    return distinct[first >= len(known)]


def _cover(log_joint: Matrix, n_kept: int) -> list[int]:
    """Choose configurations one by one, each time the one that raises the bound most.

    A configuration's gain can only shrink as others join, so most gains need no recomputing.
    """
    covered = log_joint.max(axis=0) - _UNCOVERED
    queue = [(-np.inf, config) for config in range(len(log_joint))]
    chosen: list[int] = []
    while queue and len(chosen) < n_kept:
        _, config = heapq.heappop(queue)
        with_it = np.logaddexp(covered, log_joint[config])
        loss = float(np.sum(covered - with_it))
        if queue and loss > queue[0][0]:
            heapq.heappush(queue, (loss, config))
        else:
            chosen.append(config)
            covered = with_it
    return chosen


@dataclass(frozen=True)
class DenseGaussians:
    """Pi(c) N(y; mu^c, Sigma^c) = exp(log_heights[c] - |whiten[c] (y, 1)|^2 / 2) for each listed c.

    The tree is faster, but it visits every configuration and never forms their moments. EM needs the moments,
    and a budget needs to leave most configurations out.
    """

    whiten: Stack  # (n_configs, n_vars, n_vars + 1)
    log_heights: Vector  # (n_configs,)

    @classmethod
    def of(cls, mixture: Mixture, levels: Indices) -> Self:
        """The configurations in the rows of `levels`."""
        means, covariances = mixture.pool.gaussians(levels)
        inverse = np.linalg.inv(np.linalg.cholesky(covariances))
        log_norms = np.log(np.einsum("cii->ci", inverse) / np.sqrt(2 * np.pi)).sum(axis=1)
        whiten = np.concatenate([inverse, -inverse @ means[:, :, None]], axis=2)
        return cls(whiten, mixture.indicators.log_prior_of(levels) + log_norms)

    def log_joint(self, rows: Matrix) -> Matrix:
        """(n_configs, n_rows)."""
        return np.concatenate([log_joint for _, log_joint in self._batches(rows)], axis=1)

    def expect(self, rows: Matrix) -> tuple[float, Stack]:
        """The E-step: the log-likelihood, and the moments sum_y q(c | y) (y, 1)(y, 1)' of each c."""
        n_configs, _, size = self.whiten.shape
        total, moments = 0.0, np.zeros((n_configs, size * size))
        for batch, log_joint in self._batches(rows):
            peak = log_joint.max(axis=0)
            resp = np.exp(np.maximum(log_joint - peak, -200))  # clear of the slow subnormal numbers
            sums = resp.sum(axis=0)
            total += float(np.sum(peak + np.log(sums)))
            moments += resp / sums @ (batch[:, :, None] * batch[:, None, :]).reshape(len(batch), -1)
        return total, moments.reshape(n_configs, size, size)

    def _batches(self, rows: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
        """Some rows with a 1 appended, and their log joint densities (n_configs, n_rows)."""
        n_configs, n_vars, size = self.whiten.shape
        for at in consecutive(len(rows), _BATCH_CELLS // (size * max(n_configs, size))):
            batch = np.pad(rows[at], ((0, 0), (0, 1)), constant_values=1)
            white = (self.whiten.reshape(-1, size) @ batch.T).reshape(n_configs, n_vars, -1)
            yield batch, self.log_heights[:, None] - np.einsum("cir,cir->cr", white, white) / 2
