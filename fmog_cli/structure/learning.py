"""From a table to its graph: test every pair of columns, and join those that are dependent."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from fmog_cli.arrays import Matrix, Vector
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

    `values` (n_rows, n_vars) are finite, or NaN at blanks. Each pair is tested on the rows that have both
    its cells. If those are too few it has p = 1, and does not count in the correction.
    `progress` is told how many more pairs are done.
    """
    check_size(len(values), len(names), settings)
    results = _test_pairs(values, settings, progress or (lambda _: None))
    adjusted = adjust(np.array([p_value for _, p_value in results.values()]), settings.correction)
    numbers = {pair: (*own, q) for (pair, own), q in zip(results.items(), adjusted, strict=True)}
    pairs = list(combinations(range(len(names)), 2))
    tests = [PairTest(names[a], names[b], *map(float, numbers.get((a, b), (0, 1, 1)))) for a, b in pairs]
    edges = [(test.a, test.b) for test in tests if test.p_adjusted <= settings.alpha]
    untested = tuple((names[a], names[b]) for a, b in pairs if (a, b) not in results)
    return LearntGraph(Graph.of(names, edges), tuple(tests), settings, untested)


def _test_pairs(
    values: Matrix, settings: IndependenceSettings, progress: Callable[[int], object]
) -> dict[tuple[int, int], tuple[float, float]]:
    """The statistic and p-value of each pair that has enough rows. Columns with no blanks share one run."""
    known = ~np.isnan(values)
    is_whole = np.array([column.all() for column in known.T])
    groups: list[Sequence[int]] = [np.flatnonzero(is_whole).tolist()] if is_whole.sum() > 1 else []
    groups += [(a, b) for a, b in combinations(range(len(is_whole)), 2) if not (is_whole[a] and is_whole[b])]
    fewest = hyppo_hsic.MIN_ROWS if settings.test == "hyppo" else permutation.MIN_ROWS
    results: dict[tuple[int, int], tuple[float, float]] = {}
    for group in groups:
        complete = values[np.flatnonzero(known[:, group].all(axis=1))[:, None], group]
        if len(complete) < fewest:
            progress(1)
        else:
            found = zip(*_test_complete(complete, settings, progress), strict=True)
            results.update(zip(combinations(group, 2), found, strict=True))
    return results


def _test_complete(
    values: Matrix, settings: IndependenceSettings, progress: Callable[[int], object]
) -> tuple[Vector, Vector]:
    if settings.test == "hyppo":
        return hyppo_hsic.hyppo_tests(values, progress)
    statistics, p_values = lowrank.lowrank_tests(values)
    progress(len(p_values))
    return statistics, p_values
