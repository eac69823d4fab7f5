"""Commands on a million rows of 6 columns with 10% blanks, under 64 configurations."""

import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.results import Figure
from benchmarks.timing import FMOG, fit_wine, run

# It runs apart, since a child's peak starts from its parent's.
MAKE_BLANKS = """
import numpy, pandas
table = pandas.read_csv("t.csv")
table.mask(numpy.random.default_rng(0).random(table.shape) < 0.1).to_csv("t.csv", index=False)
"""


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        fit_wine(folder)
        run(folder, FMOG, "sample", "m.json", "-n", "1000000", "-o", "t.csv", "--quiet")
        run(folder, sys.executable, "-c", MAKE_BLANKS)
        peer, _ = run(
            folder, sys.executable, "-c", "import pandas; pandas.read_csv('t.csv').to_csv('out.csv')"
        )
        yield Figure("Seconds for pandas to read and write the table", peer)
        for command, *flags in ["score"], ["impute"], ["predict", "--target", "flavanoids"]:
            seconds, peak = run(folder, FMOG, command, "m.json", "t.csv", *flags, "-o", "out.csv", "--quiet")
            yield Figure(f"`{command}`: time, over that", seconds / peer)
            yield Figure(f"`{command}`: peak megabytes", peak, most=1000)
