"""How long a command takes to start, once its kernels are compiled."""

import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.results import Figure
from benchmarks.timing import FMOG, WINE, best_seconds, fit_wine, run


def measure() -> Iterator[Figure]:
    commands = [
        (sys.executable, "-c", "pass"),
        (FMOG, "--help"),
        (sys.executable, "-c", "import pandas, numba"),
        (FMOG, "score", "m.json", WINE, "--quiet"),
    ]
    with TemporaryDirectory() as folder:
        fit_wine(folder)
        bare, help_, imports, score = best_seconds(
            *(partial(run, folder, *own) for own in commands), rounds=7
        )
    yield Figure("`fmog --help`, over a bare start of Python", help_ / bare, most=5)
    yield Figure("`fmog score` of 178 rows, over importing pandas and numba", score / imports, most=2)
    yield Figure("Seconds for that score", score)
