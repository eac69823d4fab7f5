"""Default fits of long tables, beside a neural spline flow, and the cost of a million rows.

From scripts/, run `python -m benchmarks.long TABLE...`. A table has standardised columns of numbers, and a
column `test` that is 1 in the held-out rows. docs/benchmarks.md says where ours come from.
"""

import argparse
import multiprocessing
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from benchmarks.results import Figure, table
from benchmarks.timing import peak_megabytes
from fmog_cli import FactorialMixture

_FLOW = str(Path(__file__).with_name("flow.py"))


def compare(path: Path, python: str, times: float) -> Iterator[Figure]:
    """The flow gets so many `times` fmog's processor seconds, if that `python` has zuko."""
    rows, name = pd.read_csv(path), path.name.partition(".")[0]
    is_test = rows.pop("test") == 1
    model, seconds = _fitted(rows[~is_test])
    ours = model.score(rows[is_test])
    yield Figure(f"{name}: held-out nats a row", ours)
    yield Figure(f"{name}: processor seconds", seconds)
    if not subprocess.run([python, "-c", "import zuko"], capture_output=True, check=False).returncode:
        flow = float(subprocess.check_output([python, _FLOW, path, str(times * seconds)]))
        yield Figure(f"{name}: lead over a flow with {times:g} times the time", ours - flow)


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        _, (short, _), (long, megabytes) = executor.map(_cost, [20_000, 100_000, 1_000_000])  # first, compile
    yield Figure("Processor time for a million rows of 10 columns, over 100,000's", long / short, most=10)
    yield Figure("Peak megabytes for the million", megabytes, most=1500)


def _cost(n_rows: int) -> tuple[float, float]:
    """The seconds and megabytes for ten noisy, curved functions of three hidden causes."""
    rng = np.random.default_rng(0)
    inner, outer = rng.normal(size=(3, 8)), rng.normal(size=(8, 10))
    rows = np.tanh(rng.normal(size=(n_rows, 3)) @ inner) @ outer + 0.2 * rng.standard_t(5, (n_rows, 10))
    return _fitted(pd.DataFrame(rows, columns=list("abcdefghij")))[1], peak_megabytes()


def _fitted(rows: pd.DataFrame) -> tuple[FactorialMixture, float]:
    began = process_time()
    return FactorialMixture(types="continuous", n_jobs=1).fit(rows), process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, metavar="TABLE")
    parser.add_argument("--flow-python", default=sys.executable, help="a Python that has zuko and pandas")
    parser.add_argument("--flow-times", type=float, default=10, help="the flow's time, over fmog's")
    parser.add_argument("--million", action="store_true", help="also fit 100,000 and a million rows")
    given = parser.parse_args()
    figures = [own for path in given.tables for own in compare(path, given.flow_python, given.flow_times)]
    figures += measure() if given.million else ()
    print(table(figures), end="")
    sys.exit(any(figure.missed for figure in figures))


if __name__ == "__main__":
    main()
