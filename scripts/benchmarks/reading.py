"""The time to read a million rows of ten columns, over that of `pandas.read_csv`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import cpu_count
from pyarrow.csv import write_csv

from benchmarks.results import Figure
from benchmarks.timing import best_seconds
from fmog_cli.tables.reading import read_table


def measure() -> Iterator[Figure]:
    rng, n_wrong = np.random.default_rng(0), 0
    frame = pd.DataFrame(rng.normal(size=(1_000_000, 10))).add_prefix("x")
    tables = {
        "3 decimals": frame.round(3),
        "17 digits": frame,
        "3 decimals, 5% blank": frame.round(3).mask(rng.random(frame.shape) < 0.05),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "t.csv")
        for name, table in tables.items():
            write_csv(pa.table(table), path)
            found = read_table(path).numbers(list(table))
            n_wrong += np.count_nonzero(~np.isclose(found, table, rtol=0, atol=0, equal_nan=True))
            ours, theirs = best_seconds(
                partial(read_table, path, cores=cpu_count()), partial(pd.read_csv, path)
            )
            yield Figure(name, ours / theirs, most=1.5)
    yield Figure("Cells not read exactly", n_wrong, most=0)
