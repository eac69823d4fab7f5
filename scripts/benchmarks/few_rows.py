"""How often the default fit's 90% prediction intervals cover new rows, after only a few training rows.

Each sample predicts another column from the rest. A whole number's interval includes both of its ends.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from fmog_cli import FactorialMixture

LEADERBOARD = Path(__file__).parents[2] / "data" / "leaderboard"
LEAST, MOST = 88, 93
NEW_ROWS = 200


def population(name: str) -> pd.DataFrame:
    if name == "gaussian":
        cells = np.random.default_rng(0).normal(size=(100_000, 4)) @ (np.eye(4) + 0.5)
        return pd.DataFrame(cells, columns=list("abcd"))
    return pd.read_csv(LEADERBOARD / f"{name}.csv").drop(columns="fold")


def coverage(whole: pd.DataFrame, n_rows: int, seed: int) -> float:
    rows, target = whole.sample(n_rows + NEW_ROWS, random_state=seed), whole.columns[seed % whole.shape[1]]
    with warnings.catch_warnings(action="ignore"):
        model = FactorialMixture(n_jobs=1).fit(rows[:n_rows])
        ends = model.predict_columns(rows[n_rows:], target, quantiles=[0.05, 0.95])
    return 100 * rows[target][n_rows:].between(ends[f"{target}_q05"], ends[f"{target}_q95"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["gaussian", "heart", "ccpp"])
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--samples", type=int, default=40)
    asked, is_missed = parser.parse_args(), False
    for name in asked.tables:
        whole = population(name)
        shares = pd.Series([coverage(whole, asked.rows, seed) for seed in range(asked.samples)])
        print(f"{name}: {shares.mean():.1f} ± {shares.sem():.1f}%", flush=True)
        is_missed |= not LEAST <= shares.mean() <= MOST
    sys.exit(f"Some coverage is outside {LEAST} to {MOST}%." if is_missed else 0)


if __name__ == "__main__":
    main()
