"""Gaussians that agree with a row's cells: their draws, and their moments."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp, softmax

from fmog_cli.arrays import Matrix, Stack
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import choose

_PROPOSALS = 32
_FAR = 1e5  # standard deviations, which stand for infinity


def log_mass(low: Matrix, high: Matrix) -> Matrix:
    """log(Phi(high) - Phi(low))."""
    inner, share = _nearer_tail(low, high)
    return inner + np.log(share)


def draw(
    cells: Cells, means: Matrix, covariances: Stack, rng: np.random.Generator, n_proposals: int = _PROPOSALS
) -> Matrix:
    """For each row, a draw from its own Gaussian, given its points and its intervals.

    The coordinates are taken in turn: points, then intervals, then blanks. That is exact with up to one
    interval. With more, each of some proposals ignores the intervals that are still to come, and one is
    chosen by its probability of meeting them (the simulator of Geweke, Hajivassiliou and Keane).
    """
    is_blank, is_interval, each = cells.is_blank, cells.is_interval, np.arange(len(cells))[:, None]
    order = np.argsort(is_interval + is_blank * np.arange(is_blank.shape[1] + 1, 1, -1), kind="stable")
    root = np.linalg.cholesky(covariances[each[:, :, None], order[:, :, None], order[:, None, :]])
    noise = np.zeros(means.shape)
    noise[is_blank] = rng.standard_normal(is_blank.sum())
    lower, upper = ((ends - means)[each, order] for ends in (cells.lower, cells.upper))

    n_proposals = n_proposals if is_interval.sum(axis=1).max() > 1 else 1
    white = np.repeat(noise[each, order][:, :, None], n_proposals, axis=2)
    log_weights = np.zeros((len(cells), n_proposals))
    for j in range(np.sum(~is_blank, axis=1).max()):
        so_far = (root[:, None, j, :j] @ white[:, :j])[:, 0]
        low, high = ((ends[:, [j]] - so_far) / root[:, j, [j]] for ends in (lower, upper))
        at_point, within = lower[:, j] == upper[:, j], lower[:, j] < upper[:, j]
        white[at_point, j] = low[at_point]
        white[within, j], log_chance = truncated(low[within], high[within], rng)
        log_weights[within] += log_chance
    chosen = choose(softmax(log_weights, axis=1), rng.random(len(cells))) if n_proposals > 1 else 0
    drawn = np.empty_like(means)
    drawn[each, order] = np.einsum("rij,rj->ri", root, white[each[:, 0], :, chosen])
    return means + drawn


def moments(row: Cells, means: Matrix, variances: Matrix, cross: Stack) -> tuple[Matrix, Matrix]:
    """The `means` and `variances` (n_gaussians, n) given one `row` of q known cells, which are the first q.

    `cross` (n_gaussians, q, n) are their covariances with all. The sites are those of `dense.sweep`.
    """
    (lower,), (upper,), (is_interval,) = row.lower, row.upper, row.is_interval
    means, variances, done = means.copy(), variances.copy(), np.empty_like(cross)
    for k, j in enumerate(np.argsort(is_interval * (1 + row.is_category), kind="stable")):
        left = cross[:, j] - (done[:, None, :k, j] @ done[:, :k])[:, 0]
        sd = np.sqrt(left[:, [j]])
        low, high = (lower[j] - means[:, [j]]) / sd, (upper[j] - means[:, [j]]) / sd
        shift, shrinkage = matched(low, high) if is_interval[j] else (low, np.ones_like(low))
        done[:, k] = left / sd * np.sqrt(shrinkage)
        means += left / sd * shift
        variances -= done[:, k] ** 2
    return means, variances


def matched(low: Matrix, high: Matrix) -> tuple[Matrix, Matrix]:
    """The mean of a standard normal between the ends, and 1 less its variance."""
    low, high = low.clip(-_FAR, _FAR - 1), high.clip(1 - _FAR, _FAR)
    at_low, at_high = np.exp(-np.square([low, high]) / 2 - log_mass(low, high)) / np.sqrt(2 * np.pi)
    mean = at_low - at_high
    return mean, np.clip(mean**2 - low * at_low + high * at_high, 0, 1)


def truncated(low: Matrix, high: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
    """Standard normal draws between the ends, and the log probability of being there."""
    inner, share = _nearer_tail(low, high)
    below = inner + np.log1p(-rng.random(low.shape) * share)
    return np.where(low > -high, -1, 1) * ndtri_exp(np.minimum(below, -1e-17)), inner + np.log(share)


def _nearer_tail(low: Matrix, high: Matrix) -> tuple[Matrix, Matrix]:
    """The log probability of being beyond the inner end, and the share of it that is between the ends."""
    outer, inner = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
    return inner, np.maximum(-np.expm1(outer - inner), 1e-300)
