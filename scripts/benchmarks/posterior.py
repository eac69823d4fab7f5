"""The posterior: how often predictive intervals cover after few rows, and what a gradient costs.

    PYTHONPATH=scripts python -m benchmarks.posterior [--tables 12] [--release PYTHON]

The release is installed from this checkout's git history, unless its Python is given.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fits import ROOT, released_python
from benchmarks.results import Figure, table
from fmog_cli import FactorialMixture

WINE = ["malic_acid", "ash", "alcalinity", "magnesium", "total_phenols", "flavanoids", "nonflavanoid_phenols"]
HEART = ["age", "trestbps", "chol", "thalach"]
PAPERS = {"k": 2, "indicators": "independent", "margins": "none"}

# Both sides fit the paper's model to Wine. Each line that they are then sent times a batch of gradients.
_PROGRAM = """
import sys, time, pandas as pd
from fmog_cli import FactorialMixture
{spy}
rows = pd.read_csv(sys.argv[1])[{columns}]
model = FactorialMixture(**{settings}, types="continuous", prior=dict(strength=3, ridge=2))
model.fit(rows[rows.index % 5 > 0])
{gradient}
for _ in sys.stdin:
    began = time.process_time()
    for _ in range({repeats}):
        gradient()
    print((time.process_time() - began) / {repeats}, flush=True)
"""
_SPY = """
from {module} import {owner}
calls, original = [], {owner}.{method}
def spy(*arguments):
    if (found := original(*arguments)) is not None:
        calls.append(arguments)
    return found
{owner}.{method} = spy
"""
_LARGEST = "objective, point, *rest = max(reversed(calls), key=lambda call: len(call[1]))\n"
_OURS = {
    "spy": _SPY.format(module="fmog_cli.objective.target", owner="Target", method="evaluate"),
    "gradient": _LARGEST + "from fmog_cli.uncertainty.unconstrained import Unconstrained\n"
    "Target.evaluate, chart = original, Unconstrained(objective, False)\n"
    "gradient = lambda at=chart.position(point): chart.log_density(at)",
    "repeats": 100,
}
_THEIRS = {
    "spy": _SPY.format(module="fmog_cli.fitting.objective", owner="Objective", method="probe"),
    "gradient": _LARGEST + "gradient = lambda: original(objective, point, *rest)",
    "repeats": 10,
}


def gradient_seconds(release: Path) -> tuple[float, float]:
    """This checkout's and the release's: the least over rounds in which they take turns."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            subprocess.Popen(
                [python, "-c", _PROGRAM.format(settings=PAPERS, columns=WINE, **own), ROOT / "data/wine.csv"],
                cwd=folder,
                env=environment | {"PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for python, path, own in ((sys.executable, str(ROOT), _OURS), (release, "", _THEIRS))
        ]

        def timed(run: subprocess.Popen) -> float:
            print(file=run.stdin, flush=True)
            return float(run.stdout.readline())

        ours, theirs = np.min([list(map(timed, runs)) for _ in range(40)], axis=0)
        for run in runs:
            run.communicate()
    return ours, theirs


def simulated(rng: np.random.Generator) -> pd.DataFrame:
    """Four correlated columns, two of them with two clusters."""
    rows = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 300)
    rows[:, :2] += 2.5 * (rng.random((300, 2)) < 0.4)
    return pd.DataFrame(rows, columns=list("abcd"))


def covered(rows: pd.DataFrame, n_rows: int, **settings: object) -> float:
    """The share of the later rows' cells in their 90% intervals, each given the rest of its row."""
    edges = [(a, b) for a in rows for b in rows if a < b]
    model = FactorialMixture(graph=edges, types="continuous", **PAPERS, **settings).fit(rows[:n_rows])
    return float(np.mean(model.score_cells(rows[n_rows:]) > 0.1))


def measure(n_tables: int = 12, release: Path | None = None) -> Iterator[Figure]:
    warnings.simplefilter("ignore", UserWarning)
    rng, heart = np.random.default_rng(0), pd.read_csv(ROOT / "data" / "heart.csv")[HEART]
    sizes = np.resize([30, 40, 50], n_tables).tolist()
    sources = {"Simulated": simulated, "Heart": lambda rng: heart.sample(frac=1, random_state=rng)}
    for name, source in sources.items() if n_tables else ():
        tables = [(source(rng), n_rows) for n_rows in sizes]
        for estimator in ("ml", "map"):
            shares = [covered(*own, estimator=estimator) for own in tables]
            yield Figure(f"{name}, {estimator}: percent in 90% intervals", 100 * np.mean(shares))
        shares = 100 * np.array([covered(*own, estimator="bayes", chains=1, draws=200) for own in tables])
        yield Figure(f"{name}, bayes: percent in 90% intervals", shares.mean(), least=87)
        yield Figure("The same", shares.mean(), most=93)
        yield Figure("Its standard error", shares.std(ddof=1) / np.sqrt(n_tables))
    ours, theirs = gradient_seconds(release or released_python())
    yield Figure("A gradient on Wine, in milliseconds", 1000 * ours)
    yield Figure("The release's time, over that", theirs / ours, least=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=12, help="of each kind")
    parser.add_argument("--release", type=Path, metavar="PYTHON")
    arguments = parser.parse_args()
    figures = list(measure(arguments.tables, arguments.release))
    print(table(figures), end="")
    sys.exit(any(figure.missed for figure in figures))


if __name__ == "__main__":
    main()
