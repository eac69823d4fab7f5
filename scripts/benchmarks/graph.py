"""The graph of a table of Cauchy columns, with every pair's p-value."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.results import Figure
from benchmarks.timing import cpu_seconds, peak_megabytes
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings


def learning(n_rows: int, n_vars: int, test: str = "lowrank") -> Callable[[], object]:
    values = np.random.default_rng(0).standard_cauchy((n_rows, n_vars))
    return partial(learn_graph, values, [f"x{at}" for at in range(n_vars)], IndependenceSettings(test=test))


def seconds(n_rows: int, n_vars: int) -> float:
    return cpu_seconds(learning(n_rows, n_vars), rounds=3)[0]


def measure() -> Iterator[Figure]:
    longest, with_table = learning(1_000_000, 20), peak_megabytes()
    long = {n_rows: seconds(n_rows, 20) for n_rows in (1000, 10_000)}
    tenth = learning(
        100_000, 20
    )  # run ten times over, since a short run would more easily dodge disturbances
    tenths, whole = cpu_seconds(lambda: [tenth() for _ in range(10)], longest, rounds=2)
    long |= {100_000: tenths / 10, 1_000_000: whole}
    beyond = peak_megabytes() - with_table
    ours, theirs = cpu_seconds(learning(1500, 10), learning(1500, 10, "hyppo"), rounds=3)

    yield Figure("Seconds for 1,500 rows of 10 columns", ours)
    yield Figure("hyppo's time, over that", theirs / ours, least=100)
    for fewer, more in pairwise(long):
        yield Figure(
            f"Time for {more:,} rows of 20 columns, over {fewer:,}", long[more] / long[fewer], most=12
        )
    yield Figure("Seconds for the million rows", whole)
    yield Figure("Their peak megabytes beyond the table", beyond, most=1000)
    yield Figure("Seconds for 1,500 rows of 200 columns", seconds(1500, 200))
