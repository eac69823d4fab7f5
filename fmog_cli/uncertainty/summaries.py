"""The estimates of a model that has a posterior: summaries of its draws."""

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix, Stack
from fmog_cli.fitting.sampling.convergence import r_hat_and_ess
from fmog_cli.inference.quantities import Label, Quantities
from fmog_cli.model.draws import Draws


def summary_table(draws: Draws, level: float) -> pd.DataFrame:
    """Intervals have equal tails. `p_value` is twice the share of draws on the lesser side of zero."""
    labels, traces = _traces(draws)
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
    pairs = zip(*_traces(draws), strict=True)
    return {f"{kind}[{', '.join(filter(None, names))}]": trace for (kind, *names), trace in pairs}


def _traces(draws: Draws) -> tuple[list[Label], Stack]:
    quantities = Quantities(draws.mode)
    return quantities.labels, draws.traces(quantities)
