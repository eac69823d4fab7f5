"""From a table to its graph: test every pair of columns, and join those that are dependent."""

from collections.abc import Callable, Sequence
from itertools import combinations

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError
from fmog_cli.model.graph import Graph
from fmog_cli.structure import hyppo_hsic, lowrank, permutation
from fmog_cli.structure.corrections import adjust
from fmog_cli.structure.learnt import LearntGraph, PairTest
from fmog_cli.structure.settings import IndependenceSettings

__all__ = ["LearntGraph", "PairTest", "check_size", "learn_graph"]


def check_size(n_rows: int, n_vars: int, settings: IndependenceSettings) -> None:
    """Refuse a table that the chosen test cannot handle."""
    if n_vars < 2:
        return
    if n_rows < permutation.MIN_ROWS:
        raise InputError(
            f"Learning a graph needs at least {permutation.MIN_ROWS} rows, and has {n_rows}. "
            "Use more rows, or give the graph by its edges."
        )
    if settings.test == "hyppo" and not hyppo_hsic.MIN_ROWS <= n_rows <= hyppo_hsic.MAX_ROWS:
        raise InputError(
            f"The hyppo test takes {hyppo_hsic.MIN_ROWS} to {hyppo_hsic.MAX_ROWS} rows, and has {n_rows}. "
            "Use test: lowrank (--test lowrank)."
        )
    if settings.test == "lowrank" and n_vars > lowrank.MAX_COLUMNS:
        raise InputError(
            f"The lowrank test takes at most {lowrank.MAX_COLUMNS} columns, and has {n_vars}. "
            "Choose fewer with --columns."
        )


def learn_graph(
    values: Matrix,
    names: Sequence[str],
    settings: IndependenceSettings,
    progress: Callable[[int], object] | None = None,
) -> LearntGraph:
    """The graph with an edge for each pair whose adjusted p-value is at most `settings.alpha`.

    `values` (n_rows, n_vars) are finite and complete. `progress` is told how many more pairs are done.
    """
    check_size(len(values), len(names), settings)
    tests = _test_pairs(values, names, settings, progress or (lambda _: None)) if len(names) > 1 else ()
    edges = [(test.a, test.b) for test in tests if test.p_adjusted <= settings.alpha]
    return LearntGraph(Graph.of(names, edges), tests, settings)


def _test_pairs(
    values: Matrix, names: Sequence[str], settings: IndependenceSettings, progress: Callable[[int], object]
) -> tuple[PairTest, ...]:
    if settings.test == "hyppo":
        statistics, p_values = hyppo_hsic.hyppo_tests(values, progress)
    else:
        statistics, p_values = lowrank.lowrank_tests(values)
        progress(len(p_values))
    adjusted = adjust(p_values, settings.correction)
    rows = zip(combinations(names, 2), statistics, p_values, adjusted, strict=True)
    return tuple(PairTest(a, b, *map(float, numbers)) for (a, b), *numbers in rows)
