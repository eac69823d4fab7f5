"""The budgeted variational approximation: only a few kept configurations get any posterior weight.

With S the kept set, the best such posterior gives the bound

    sum_y log sum_{c in S} Pi(c) N(y; mu^c, Sigma^c)  <=  log-likelihood

Fitting holds only the kept covariances above the floor, so prediction projects the others back there.
"""

import heapq

import numpy as np
from scipy.special import logsumexp

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.dense.gaussians import MAX_LISTED, DenseGaussians
from fmog_cli.model.mixture import Budgeted, Mixture
from fmog_cli.parallel import consecutive

_UNCOVERED = 100.0  # nats under its best configuration, at which a row that none yet covers is counted
_CELLS_AT_ONCE = 2**22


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
