"""Reading a million clean rows, beside `pandas.read_csv` on the same file. Both may use every core.

Run it on an idle machine, with the Python of an environment that has fmog.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from benchmark import best_seconds
from joblib import cpu_count
from pyarrow.csv import write_csv

from fmog_cli.tables.reading import read_table

N_ROWS, N_VARS = 1_000_000, 10
MOST_RATIO = 1.5


def compare(title: str, frame: pd.DataFrame, path: Path) -> bool:
    write_csv(pa.table(frame), path)
    exact = np.array_equal(read_table(path).numbers(list(frame)), frame.to_numpy(), equal_nan=True)
    ours, theirs = best_seconds(lambda: read_table(path, cores=cpu_count()), lambda: pd.read_csv(path))
    print(f"{title:<14}{ours:.2f} s; pandas {theirs:.2f} s; ratio {ours / theirs:.2f}; exact: {exact}")
    return exact and ours <= MOST_RATIO * theirs


def main() -> None:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, N_VARS))).add_prefix("x")
    tables = {
        "3 decimals": frame.round(3),
        "17 digits": frame,
        "5% blank": frame.round(3).mask(rng.random(frame.shape) < 0.05),
    }
    print(f"{N_ROWS:,} rows, {N_VARS} columns")
    with TemporaryDirectory() as folder:
        passed = [compare(title, table, Path(folder, "t.csv")) for title, table in tables.items()]
    if not all(passed):
        sys.exit(f"Missed the target: the exact numbers in at most {MOST_RATIO} times pandas' time.")


if __name__ == "__main__":
    main()
