"""Whether chains have mixed, by ArviZ's rank-normalised split R-hat and bulk effective sample size."""

import numpy as np

from fmog_cli.arrays import Stack, Vector

_WORST = 1e6  # stands for the infinite R-hat of chains that never move


def r_hat_and_ess(traces: Stack) -> tuple[Vector, Vector]:
    """For `traces` (n_quantities, n_chains, n_draws). Both are NaN for a quantity that is fixed."""
    from arviz_stats.base import array_stats

    moves, (r_hat, ess) = np.ptp(traces, axis=(1, 2)) > 0, np.full((2, len(traces)), np.nan)
    if moves.any():
        own, half = traces[moves], traces.shape[2] // 2
        chains = own if own.shape[1] > 1 else own[:, 0, : 2 * half].reshape(-1, 2, half)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat[moves] = np.fmin(array_stats.rhat(chains), _WORST)
            ess[moves] = np.fmax(array_stats.ess(own), 1)
    return r_hat, ess
