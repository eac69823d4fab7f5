"""The estimates of a model that has a posterior: summaries of its draws."""

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.draws import Draws

_WORST = 1e6  # stands for the infinite R-hat of chains that never move


def r_hat_and_ess(traces: Stack) -> tuple[Vector, Vector]:
    """ArviZ's rank-normalised split R-hat and bulk effective sample size, which tell if chains have mixed.

    For `traces` (n_quantities, n_chains, n_draws). Both are NaN for a quantity that is fixed.
    """
    from arviz_stats.base import array_stats

    moves, (r_hat, ess) = np.ptp(traces, axis=(1, 2)) > 0, np.full((2, len(traces)), np.nan)
    if moves.any():
        moving, half = traces[moves], traces.shape[2] // 2
        chains = moving if moving.shape[1] > 1 else moving[:, 0, : 2 * half].reshape(-1, 2, half)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat[moves] = np.fmin(array_stats.rhat(chains), _WORST)
            ess[moves] = np.fmax(array_stats.ess(moving), 1)
    return r_hat, ess


def summary_table(draws: Draws, quantities: Quantities, level: float) -> pd.DataFrame:
    """Intervals have equal tails. `p_value` is twice the share of draws on the lesser side of zero."""
    labels, traces = quantities.labels, draws.traces(quantities)
    values, (r_hat, ess) = traces.reshape(len(traces), -1), r_hat_and_ess(traces)
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=1)
    beyond = np.minimum(np.sum(values <= 0, axis=1), np.sum(values >= 0, axis=1))
    p_value = np.where(np.isnan(r_hat), np.nan, np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1))
    return pd.DataFrame(labels).assign(
        estimate=values.mean(axis=1),
        se=values.std(axis=1, ddof=1),
        lower=lower,
        upper=upper,
        p_value=p_value,
        r_hat=r_hat,
        ess=ess,
    )


def named_traces(draws: Draws) -> dict[str, Matrix]:
    """(n_chains, n_each) for each quantity, under a name such as `coefficient[y, x]`."""
    quantities = Quantities(draws.mode)
    pairs = zip(quantities.labels, draws.traces(quantities), strict=True)
    return {f"{kind}[{', '.join(filter(None, names))}]": trace for (kind, *names), trace in pairs}
