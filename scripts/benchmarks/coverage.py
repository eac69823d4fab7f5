"""How often the 95% intervals of coefficients hold the truth, and how wide they are beside least squares'.

    python -m scripts.benchmarks.coverage [--tables 20] [--models default,gaussian] [--jobs 1]

Each simulated table has two equations on the same covariates, with correlated errors. Least squares is then
the Gaussian maximum likelihood estimate, and its interval is the textbook one.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.uncertainty.estimates import Request, estimates

N_ROWS, N_COVARIATES, CORRELATION, RESAMPLES = 400, 8, 0.5, 30

# Each makes errors from correlated standard normals.
ERRORS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "Gaussian": lambda normals, _: normals,
    "skewed": lambda normals, _: np.exp(0.6 * normals),
    "bimodal": lambda normals, rng: normals + rng.choice([-3, 3], normals.shape),
}
MODELS = {
    "gaussian": ModelSettings(kind="gaussian"),
    "two-levels": ModelSettings(k=2, indicators="independent", margins="none", estimator="ml"),
    "default": ModelSettings(),
}


def trial(model: str, errors: str, seed: int) -> tuple[float, float]:
    """For one table, the share of the intervals that cover, and their width over least squares'."""
    rng = np.random.default_rng(seed)
    covariates, truth = rng.normal(size=(N_ROWS, N_COVARIATES)), rng.normal(size=(N_COVARIATES, 2))
    normals = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], N_ROWS)
    columns = covariates @ truth + ERRORS[errors](normals, rng)
    arrows = checked_arrows(["y1", "y2"], [f"x{at}" for at in range(N_COVARIATES)], {})
    rows = Rows(arrows, np.hstack([columns, covariates]), {})
    fitted = fit_model(rows, Graph.complete(arrows.columns), resolve(MODELS[model]), seed, Runtime())
    table = estimates(fitted, rows, Request(resamples=RESAMPLES, seed=seed)).table
    lower, upper = table.loc[table.kind == "coefficient", ["lower", "upper"]].to_numpy().T
    covers = (lower <= truth.T.ravel()) & (truth.T.ravel() <= upper)
    return covers.mean(), np.mean(upper - lower) / least_squares_width(columns, covariates)


def least_squares_width(columns: np.ndarray, covariates: np.ndarray) -> float:
    design, df = covariates - covariates.mean(axis=0), N_ROWS - N_COVARIATES - 1
    squares = np.linalg.lstsq(design, columns - columns.mean(axis=0))[1]
    variances = np.outer(np.diag(np.linalg.inv(design.T @ design)), squares / df)
    return 2 * stats.t.ppf(0.975, df) * np.sqrt(variances).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=20, help="for each model and kind of error")
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--jobs", type=int, default=1)
    asked = parser.parse_args()
    print("| Model | Errors | Coverage | Width over least squares' |\n|---|---|--:|--:|")
    for model in asked.models.split(","):
        for errors in ERRORS:
            trials = Parallel(asked.jobs)(delayed(trial)(model, errors, seed) for seed in range(asked.tables))
            found = pd.DataFrame(trials)  # a table's intervals are not independent, but the tables are
            (covered, width), (of_covered, of_width) = found.mean(), found.sem()
            cells = f"{100 * covered:.1f} ± {100 * of_covered:.1f}% | {width:.2f} ± {of_width:.2f}"
            print(f"| {model} | {errors} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
