"""The default fit against the best ordinary mixture on planted rows, as their number grows.

It prints a table, and draws docs/learning-curve.png.
"""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
from leaderboard import fmog
from matplotlib.figure import Figure
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

N_VARS, SIZES, N_TEST = 8, (125, 250, 500, 1000, 2000, 4000), 10_000
PICTURE = Path(__file__).parents[1] / "docs" / "learning-curve.png"


def planted(rng: np.random.Generator) -> Density:
    """A chain of columns with two modes each, and a correlation for each pair of modes."""
    names = tuple(f"x{at}" for at in range(N_VARS))
    correlation = np.eye(2 * N_VARS)
    for at in range(0, 2 * N_VARS - 2, 2):
        correlation[at + 2 : at + 4, at : at + 2] = rng.uniform(0.2, 0.5, (2, 2))
    spread = rng.uniform(0.7, 1.3, 2 * N_VARS)
    covariance = (correlation + np.tril(correlation, -1).T) * np.outer(spread, spread)
    pool = Pool(Layout.factorial(*[2] * N_VARS), np.tile([-1.75, 1.75], N_VARS), covariance)
    indicators = Indicators.independent(np.log(rng.dirichlet([10, 10], N_VARS)))
    scaling = Scaling(np.zeros(N_VARS), np.ones(N_VARS))
    return Density(
        Graph.of(names, pairwise(names)), scaling, np.zeros(N_VARS), {names: Mixture(pool, indicators)}
    )


def best_mixture(train: Matrix, test: Matrix) -> float:
    """Chosen with hindsight, by its score on the test rows."""
    return max(
        GaussianMixture(k, covariance_type=shape, reg_covar=1e-3, n_init=2, random_state=0)
        .fit(train)
        .score(test)
        for k, shape in product((1, 2, 4, 8, 16, 32, 64, 100), ("full", "diag", "tied"))
    )


def main() -> None:
    rng = np.random.default_rng(0)
    truth = planted(rng)
    rows, test = sample(truth, max(SIZES), rng), sample(truth, N_TEST, rng)
    scores = {n: (fmog(rows[:n], test).mean(), best_mixture(rows[:n], test)) for n in SIZES}
    losses = log_density(truth, test).mean() - pd.DataFrame(scores, index=["fmog", "best ordinary mixture"])
    print(losses.round(2).to_string())

    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = losses.T.plot(ax=figure.subplots(), marker="o", logx=True, grid=True, ylim=(0, None))
    axes.set(xlabel="training rows", ylabel="nats a row below the true density")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.minorticks_off()
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
