"""The time to impute or predict for 5,000 rows, over the time to score the same table.

The models are shaped like default fits: 70 shared levels, and a margin of 100 knots for every column.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.results import Figure
from benchmarks.timing import cpu_seconds
from fmog_cli.inference.prediction import impute, predict
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

N_ROWS, N_LEVELS, N_KNOTS = 5000, 70, 100


def measure() -> Iterator[Figure]:
    for n_vars in 8, 30:
        rng = np.random.default_rng(0)
        density = _density(n_vars, rng)
        complete = sample(density, N_ROWS, rng)
        holed = np.where(rng.random(complete.shape) < 0.2, np.nan, complete)
        score, score_holed, imputing, predicting = cpu_seconds(
            partial(log_density, density, complete),
            partial(log_density, density, holed),
            partial(impute, density, holed),
            partial(predict, density, complete, density.columns[:1]),
        )
        yield Figure(f"{n_vars} columns: impute, with 20% blanks", imputing / score_holed, most=10)
        yield Figure(f"{n_vars} columns: the same, over a score with no blanks", imputing / score)
        yield Figure(f"{n_vars} columns: predict one, with three quantiles", predicting / score, most=10)


def _density(n_vars: int, rng: np.random.Generator) -> Density:
    """Its levels overlap, as those of averaged fits do, so that few can be passed over."""
    layout, names = Layout((n_vars,), (N_LEVELS,)), tuple(f"x{at}" for at in range(n_vars))
    loadings = rng.normal(0, (4 * n_vars) ** -0.5, (layout.n_entries, n_vars))
    covariance = loadings @ loadings.T + 0.2 * np.eye(layout.n_entries)
    pool = Pool(layout, rng.normal(0, 0.5, layout.n_entries), covariance)
    mixture = Mixture(pool, Indicators.independent([np.log(rng.dirichlet(np.full(N_LEVELS, 5.0)))]))
    margin = Margin(np.linspace(-3, 3, N_KNOTS), np.ones(N_KNOTS), -3.0, (1.0, 1.0), (-9.0, 9.0))
    margins = {name: replace(margin, slopes=rng.lognormal(0, 0.3, N_KNOTS)) for name in names}
    scaling = Scaling(np.zeros(n_vars), np.ones(n_vars))
    return Density(Graph.complete(names), scaling, np.zeros(n_vars), {names: mixture}, margins)
