"""How often the 95% interval of a confounded coefficient holds the truth, when the errors are skewed.

    python -m scripts.benchmarks.instrument_coverage [--tables 50]

In each simulated table z -> x -> y, and the errors of x and y share one exponential cause.
"""

import argparse

import numpy as np
import pandas as pd

from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.uncertainty.estimates import Request, estimates
from scripts.benchmarks.coverage import MODELS, N_ROWS, RESAMPLES

FIRST_STAGE, EFFECT = 0.35, 1.0


def trial(model: str, seed: int) -> tuple[float, float]:
    """For one table, whether the interval covers, and the estimate's squared error."""
    rng = np.random.default_rng(seed)
    z, (hidden, of_x, of_y) = rng.normal(size=N_ROWS), (rng.exponential(size=(3, N_ROWS)) - 1) / np.sqrt(2)
    x = FIRST_STAGE * z + hidden + of_x
    arrows = checked_arrows("xy", [], {"x": ["z"], "y": ["x"]})
    rows = Rows(arrows, np.column_stack([x, EFFECT * x + hidden + of_y, z]), {})
    fitted = fit_model(rows, Graph.complete(arrows.columns), resolve(MODELS[model]), 0, Runtime())
    found = estimates(fitted, rows, Request(resamples=RESAMPLES)).table.query("a == 'y' and b == 'x'").iloc[0]
    return float(found.lower <= EFFECT <= found.upper), (found.estimate - EFFECT) ** 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=50, help="for each model")
    n_tables = parser.parse_args().tables
    print("| Model | Coverage | Root mean square error |\n|---|--:|--:|")
    for model in ("gaussian", "default"):
        found = pd.DataFrame([trial(model, seed) for seed in range(n_tables)])
        (covered, squared), of_covered = found.mean(), found.sem()[0]
        print(f"| {model} | {100 * covered:.0f} ± {100 * of_covered:.0f}% | {squared**0.5:.3f} |", flush=True)


if __name__ == "__main__":
    main()
