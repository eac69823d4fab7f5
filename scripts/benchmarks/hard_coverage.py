"""How often 95% intervals hold the truth on tables where the textbook ones are known to fail.

    python -m scripts.benchmarks.hard_coverage [--tables 150] [--designs groups,rare] [--models default]

A blank cell makes no claim, so the coverage is that of the intervals that are given.
"""

import argparse
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fmog_cli import FactorialMixture
from scripts.benchmarks.coverage import RESAMPLES

LEAST_COVERAGE = 92
MODELS = {"gaussian": {"kind": "gaussian"}, "default": {"effort": "low", "starts": 1}}


class Simulated(NamedTuple):
    """A table, the roles of its columns, and the true coefficients of `y` that are hard to cover."""

    table: pd.DataFrame
    roles: dict[str, Any]
    truth: dict[str, float]


def groups(rng: np.random.Generator) -> Simulated:
    """12 groups of 3 to 14 rows. Half of the error is the group's, as is all of each covariate."""
    subject = np.repeat(np.arange(12), rng.permutation(np.arange(3, 15)))
    dose, shared = rng.normal(size=(2, 12))[:, subject]
    treated = (subject < 4).astype(float)
    y = 0.5 * dose + treated + shared + rng.normal(size=len(subject))
    table = pd.DataFrame({"y": y, "dose": dose, "treated": treated, "subject": subject})
    roles = {"covariates": ["dose", "treated"], "groups": "subject", "types": "continuous"}
    return Simulated(table, roles, {"dose": 0.5, "treated": 1.0})


def rare(rng: np.random.Generator) -> Simulated:
    """Categories of 1, 2, 3 and 5 rows, beside one of 89."""
    level, x = np.repeat(np.arange(5), [89, 1, 2, 3, 5]), rng.normal(size=100)
    y = x + 0.5 * (level > 0) + rng.normal(size=100)
    table = pd.DataFrame({"y": y, "x": x, "site": np.array(list("abcde"))[level]})
    return Simulated(table, {"covariates": ["x", "site"]}, {f"site={name}": 0.5 for name in "bcde"})


def separation(rng: np.random.Generator) -> Simulated:
    """A probit, whose treated arm of 40 rows is wholly cured in a good share of tables."""
    treated, x = np.arange(80) % 2.0, rng.normal(size=80)
    y = np.where(2.2 * treated + 0.5 * x + rng.normal(size=80) > 0, "yes", "no")
    table = pd.DataFrame({"y": y, "x": x, "arm": np.where(treated, "new", "control")})
    return Simulated(table, {"covariates": ["x", "arm"]}, {"arm=new": 2.2, "x": 0.5})


def instrument(rng: np.random.Generator) -> Simulated:
    """z -> x -> y in 200 rows, where the errors of x and y share one exponential cause."""
    z, (hidden, of_x, of_y) = rng.normal(size=200), (rng.exponential(size=(3, 200)) - 1) / np.sqrt(2)
    x = 0.5 * z + hidden + of_x
    table = pd.DataFrame({"y": x + hidden + of_y, "x": x, "z": z})
    roles = {"parents": {"x": ["z"], "y": ["x"]}, "covariates": []}
    return Simulated(table, roles | {"graph": [("x", "y")]}, {"x": 1.0})


DESIGNS = {design.__name__: design for design in (groups, rare, separation, instrument)}


def trial(design: str, model: str, seed: int) -> pd.Series:
    """For each coefficient, 1 if its interval covers, 0 if it misses, and NaN if it is blank."""
    table, roles, truth = DESIGNS[design](np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fitted = FactorialMixture(**roles, **MODELS[model]).fit(table)
        estimates = fitted.estimates(table, resamples=RESAMPLES, random_state=seed)
    rows = estimates.query("kind == 'coefficient' and a == 'y'").set_index("b").loc[list(truth)]
    covers = (rows.lower <= pd.Series(truth)) & (pd.Series(truth) <= rows.upper)
    return covers.astype(float).where(rows.lower.notna())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=150, help="for each design and model")
    parser.add_argument("--designs", default=",".join(DESIGNS))
    parser.add_argument("--models", default=",".join(MODELS))
    asked, is_missed = parser.parse_args(), False
    print("| Design | Model | Coefficient | Coverage | Blank |\n|---|---|---|--:|--:|")
    for design in asked.designs.split(","):
        for model in asked.models.split(","):
            trials = 100 * pd.DataFrame([trial(design, model, seed) for seed in range(asked.tables)])
            for name, covers in trials.items():
                coverage = f"{covers.mean():.1f} ± {covers.sem():.1f}%" if covers.count() else ""
                print(
                    f"| {design} | {model} | {name} | {coverage} | {covers.isna().mean():.0%} |", flush=True
                )
                is_missed |= covers.mean() < LEAST_COVERAGE
    sys.exit(f"Some coverage is under {LEAST_COVERAGE}%." if is_missed else 0)


if __name__ == "__main__":
    main()
