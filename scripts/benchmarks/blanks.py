"""The time to score 2,000 rows with 10% of their cells blank, over that with none."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.problems import problem, two_levels
from benchmarks.results import Figure
from benchmarks.timing import cpu_seconds
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.layout import Layout

LAYOUTS = {
    "13 columns with 2 levels each": two_levels(13),
    "8 columns sharing 60 levels": Layout((8,), (60,)),
    "30 columns, of which 25 share 4 levels": Layout((25, 4, 1), (4, 1, 1)),
    "60 columns, of which 50 share 4 levels": Layout((50, 8, 2), (4, 1, 1)),
}


def measure() -> Iterator[Figure]:
    for name, layout in LAYOUTS.items():
        pool, log_prior, complete = problem(layout, 2000)
        holed = np.where(np.random.default_rng(1).random(complete.shape) < 0.1, np.nan, complete)
        tasks = (partial(tree.log_density, pool, log_prior, rows) for rows in (complete, holed))
        without, with_blanks = cpu_seconds(*tasks, rounds=30)
        yield Figure(name, with_blanks / without, most=5)
