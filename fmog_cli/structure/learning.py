"""From a table to its graph: test every pair of columns, and join those that are dependent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.errors import InputError
from fmog_cli.model.graph import Graph
from fmog_cli.structure import hyppo_hsic, joint, lowrank, pearson, permutation
from fmog_cli.structure.columns import Column, Evidence, Progress, Sample
from fmog_cli.structure.corrections import adjust
from fmog_cli.structure.embedding import GroupEmbedding
from fmog_cli.structure.learnt import LearntGraph, PairTest
from fmog_cli.structure.settings import IndependenceSettings, TestName

__all__ = ["LearntGraph", "PairTest", "check_size", "learn_graph"]


class _Test(NamedTuple):
    """How to test all pairs of complete columns, and the features (rank, n_rows) of a prepared column."""

    pairs: Callable[[Sequence[Column], Progress], Evidence]
    features: Callable[[Column], Matrix]
    min_rows: int
    prepare: Callable[[Column], Column] = np.asarray


_TESTS: dict[TestName, _Test] = {
    "lowrank": _Test(lowrank.lowrank_tests, lowrank.kernel_features, permutation.MIN_ROWS, lowrank.ranked),
    "hyppo": _Test(hyppo_hsic.hyppo_tests, lowrank.kernel_features, hyppo_hsic.MIN_ROWS),
    "pearson": _Test(pearson.pearson_tests, pearson.features, permutation.MIN_ROWS),
}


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
    if settings.joint and n_vars > joint.MAX_COLUMNS:
        raise InputError(
            f"The joint tests take at most {joint.MAX_COLUMNS} columns, and have {n_vars}. "
            "Choose fewer with --columns, or leave out --joint."
        )
    if settings.stability:
        _check_halves(n_rows, _TESTS[settings.test].min_rows, "rows")


def _check_halves(count: int, fewest: int, noun: str) -> None:
    if count // 2 < fewest:
        raise InputError(
            f"Half-samples need at least {2 * fewest} {noun}, and there are {count}. Leave out --stability."
        )


def learn_graph(
    values: Matrix,
    names: Sequence[str],
    settings: IndependenceSettings,
    progress: Progress | None = None,
    *,
    groups: Indices | None = None,
    nominal: Collection[str] = (),
    residuals: Mapping[str, Matrix] | None = None,
    seed: int = 0,
) -> LearntGraph:
    """The graph with an edge for each pair whose adjusted p-value is at most `settings.alpha`.

    `values` (n_rows, n_vars) are finite, or NaN at blanks. Each pair is tested on the rows that have both
    its cells. If those are too few it gets an edge and p = 1, and does not count in the correction.

    Rows with one code in `groups` (n_rows,) may depend on each other. The `nominal` columns hold category
    codes. A column in `residuals` is replaced by that matrix (n_rows, width): its indicators less their
    regression. `seed` draws half-samples, and rows for the joint tests. `progress` is told how many more
    pairs are done.
    """
    sample = Sample.of(values, names, groups, nominal, residuals or {})
    sample = sample.rows(np.asarray(sample.known.any(axis=0)))
    check_size(sample.n_rows, len(names), settings)
    if settings.stability and sample.groups is not None and len(names) > 1:
        _check_halves(len(np.unique(sample.groups)), permutation.MIN_ROWS, "groups")

    rng, n_halves = np.random.default_rng(seed), settings.stability or 0
    report = _in_rounds(progress or (lambda _: None), 1 + n_halves)
    learnt = _learn(sample, names, settings, report, rng)
    if n_halves and learnt.tests:
        halves = (_learn(sample.drawn(0.5, rng), names, settings, report, rng) for _ in range(n_halves))
        shares = sum(np.array(_shown(half)) for half in halves) / np.full(len(learnt.tests), n_halves)
        tests = (replace(test, stability=float(s)) for test, s in zip(learnt.tests, shares, strict=True))
        learnt = replace(learnt, tests=tuple(tests))
    return learnt


def _in_rounds(progress: Progress, n_rounds: int) -> Progress:
    """Count a pair as done once for every `n_rounds` tests."""
    pending = 0

    def report(n_tests: int) -> None:
        nonlocal pending
        done, pending = divmod(pending + n_tests, n_rounds)
        progress(done)

    return report


def _shown(learnt: LearntGraph) -> list[bool]:
    """For each pair, whether a test gave it an edge."""
    edges = set(map(frozenset, learnt.graph.edges)) - set(map(frozenset, learnt.untested))
    return [frozenset((test.a, test.b)) in edges for test in learnt.tests]


def _learn(
    sample: Sample,
    names: Sequence[str],
    settings: IndependenceSettings,
    progress: Progress,
    rng: np.random.Generator,
) -> LearntGraph:
    results = _test_pairs(sample, _TESTS[settings.test], progress)
    p_values = np.array([p_value for _, p_value, _ in results.values()])
    adjusted = dict(zip(results, adjust(p_values, settings.correction).tolist(), strict=True))
    tests, untested, adjacent = [], [], np.zeros((len(names), len(names)), bool)
    for a, b in combinations(range(len(names)), 2):
        if (a, b) in results:
            statistic, p_value, strength = results[a, b]
            tests.append(PairTest(names[a], names[b], statistic, p_value, adjusted[a, b], strength))
        else:
            tests.append(PairTest(names[a], names[b], 0.0, 1.0, 1.0))
            untested.append((names[a], names[b]))
        adjacent[a, b] = adjusted.get((a, b), 0) <= settings.alpha

    edges = [(names[a], names[b]) for a, b in np.argwhere(adjacent)]
    found = (
        joint.joint_tests(sample, names, adjacent | adjacent.T, settings.alpha, rng) if settings.joint else ()
    )
    edges += [edge for test in found for edge in test.edges]
    return LearntGraph(Graph.of(names, edges), tuple(tests), settings, tuple(untested), found)


def _test_pairs(sample: Sample, test: _Test, progress: Progress) -> dict[tuple[int, int], list[float]]:
    """The evidence on each pair that has enough rows. Columns with no blanks share one run."""
    is_whole = np.asarray(sample.known.all(axis=1))
    runs: list[Sequence[int]] = [np.flatnonzero(is_whole).tolist()] if is_whole.sum() > 1 else []
    runs += [(a, b) for a, b in combinations(range(len(is_whole)), 2) if not (is_whole[a] and is_whole[b])]
    results: dict[tuple[int, int], list[float]] = {}
    for members in runs:
        complete, pairs = sample.complete(members), list(combinations(members, 2))
        if complete.n_rows < test.min_rows or complete.units().max() + 1 < permutation.MIN_ROWS:
            progress(len(pairs))
        else:
            found = np.transpose(_test_complete(complete, test, progress)).tolist()
            results.update(zip(pairs, found, strict=True))
    return results


def _test_complete(sample: Sample, test: _Test, progress: Progress) -> Evidence:
    """Groups leave statistics and strengths as they are, and change what chance would give."""
    evidence = test.pairs(sample.columns, progress)
    if sample.groups is None:
        return evidence
    units = sample.units()
    embeddings = [GroupEmbedding.of_column(test.prepare(own), test.features, units) for own in sample.columns]
    return evidence._replace(p_values=np.array([a.p_value(b) for a, b in combinations(embeddings, 2)]))
