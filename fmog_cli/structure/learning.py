"""From a table to its graph: test every pair of columns, and join those that are dependent."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.model.graph import Graph
from fmog_cli.structure import joint, lowrank, pairwise
from fmog_cli.structure.columns import MIN_ROWS, Column, Evidence, Progress, Sample, indicators, silent
from fmog_cli.structure.embedding import Embedding, Finding
from fmog_cli.structure.learnt import Allowance, IndependenceSettings, LearntGraph, PairTest, TestName, adjust


class _Test(NamedTuple):
    """How to test all pairs of complete columns, and the features (rank, n_rows) of a prepared column."""

    pairs: Callable[[Sequence[Column], Vector, Progress], Evidence]
    features: Callable[[Column, Vector], Matrix]
    min_rows: int = MIN_ROWS
    prepare: Callable[[Column, Vector], Column] = lambda column, _: column


_TESTS: dict[TestName, _Test] = {
    "lowrank": _Test(lowrank.lowrank_tests, lowrank.kernel_features, prepare=lowrank.ranked),
    "hyppo": _Test(pairwise.hyppo_tests, lowrank.kernel_features, pairwise.HYPPO_MIN_ROWS),
    "pearson": _Test(pairwise.pearson_tests, pairwise.linear_features),
}
_USE_LOWRANK = "Use test: lowrank (--test lowrank)."


def check_size(n_rows: int, n_vars: int, settings: IndependenceSettings) -> None:
    """Refuse a table that the chosen test cannot handle."""
    if n_vars < 2:
        return
    if n_rows < MIN_ROWS:
        remedy = "Use more rows, or give the graph by its edges."
        raise InputError(f"Learning a graph needs at least {MIN_ROWS} rows, and has {n_rows}. {remedy}")
    if settings.test == "hyppo" and not pairwise.HYPPO_MIN_ROWS <= n_rows <= pairwise.HYPPO_MAX_ROWS:
        limits = f"{pairwise.HYPPO_MIN_ROWS} to {pairwise.HYPPO_MAX_ROWS}"
        raise InputError(f"The hyppo test takes {limits} rows, and has {n_rows}. {_USE_LOWRANK}")
    too_wide = f"columns, and there are {n_vars}. Choose fewer with --columns"
    if settings.test == "lowrank" and n_vars > lowrank.MAX_COLUMNS:
        raise InputError(f"The lowrank test takes at most {lowrank.MAX_COLUMNS} {too_wide}.")
    if settings.joint and n_vars > joint.MAX_COLUMNS:
        raise InputError(f"Joint tests take at most {joint.MAX_COLUMNS} {too_wide}, or leave out --joint.")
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
    progress: Progress = silent,
    *,
    weights: Vector | None = None,
    is_survey: bool = False,
    groups: Indices | None = None,
    times: Vector | None = None,
    nominal: Collection[str] = (),
    residuals: Mapping[str, Matrix] | None = None,
    seed: int = 0,
) -> LearntGraph:
    """The graph with an edge for each pair whose adjusted p-value is at most `settings.alpha`.

    `values` (n_rows, n_vars) are finite, or NaN at blanks. Each pair is tested on the rows that have both
    its cells. If those are too few it gets an edge and p = 1, and does not count in the correction.

    `weights` to `times` are as in `Rows`. The `nominal` columns hold category codes. A column in `residuals`
    is replaced by that matrix (n_rows, width): its indicators less their regression. `seed` draws
    half-samples, and rows for the joint tests. `progress` is told how many more pairs are done.
    """
    columns, known = list(values.T), ~np.isnan(values.T)
    for at, name in enumerate(names):
        if residuals and name in residuals:
            columns[at], known[at] = residuals[name], ~np.isnan(residuals[name]).any(axis=1)
        elif name in nominal:
            columns[at] = indicators(name, columns[at])
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=float)
    sample = _checked(Sample(columns, known, weights, is_survey, groups, times), settings)

    rng = np.random.default_rng(seed)
    learnt = _learn(sample, names, settings, silent if settings.stability else progress, rng)
    if not (settings.stability and learnt.tests):
        return learnt
    shown = []
    for batch in np.array_split(np.arange(len(learnt.tests)), settings.stability):
        half = _learn(sample.half(rng), names, settings, silent, rng)
        shown.append(np.isin(half.verdicts, ["edge", "edge (weak)", "edge (joint)"]))
        progress(len(batch))
    shares = zip(learnt.tests, np.mean(shown, axis=0).tolist(), strict=True)
    return replace(learnt, tests=tuple(replace(test, stability=share) for test, share in shares))


def _checked(sample: Sample, settings: IndependenceSettings) -> Sample:
    """Without blank rows, or groups of one. A blank time lies between those of the rows around it."""
    if sample.groups is not None and sample.units.max(initial=0) + 1 == sample.frequencies.sum():
        sample = replace(sample, groups=None)
    if sample.times is not None:
        dated, rows = np.flatnonzero(~np.isnan(sample.times)), np.arange(len(sample.times))
        sample = replace(sample, times=np.interp(rows, dated, sample.times[dated]) if len(dated) else None)
    if not (is_filled := np.asarray(sample.known.any(axis=0))).all() or sample.is_survey:
        sample = sample.rows(is_filled)
    check_size(int(sample.frequencies.sum()), len(sample.columns), settings)
    if len(sample.columns) < 2:
        return sample
    if settings.stability and sample.groups is not None:
        _check_halves(sample.units.max() + 1, MIN_ROWS, "groups")
    if settings.test != "hyppo":
        return sample
    if sample.is_survey or np.any(sample.weights % 1):
        raise InputError(f"The hyppo test takes no weights but whole frequencies. {_USE_LOWRANK}")
    rows = np.repeat(np.arange(len(sample.weights)), sample.weights.astype(np.int64))
    return replace(sample.rows(rows), weights=np.ones(len(rows)))


def _learn(
    sample: Sample,
    names: Sequence[str],
    settings: IndependenceSettings,
    progress: Progress,
    rng: np.random.Generator,
) -> LearntGraph:
    results = dict(_test_pairs(sample, _TESTS[settings.test], progress))
    p_values = np.array([finding.p_value for _, _, finding in results.values()])
    adjusted = dict(zip(results, adjust(p_values, settings.correction).tolist(), strict=True))
    tests, untested, adjacent = [], [], np.zeros((len(names), len(names)), bool)
    for pair in combinations(range(len(names)), 2):
        a, b = names[pair[0]], names[pair[1]]
        if pair not in results or results[pair][2].suspicion <= settings.alpha < adjusted[pair]:
            tests.append(PairTest(a, b, 0.0, 1.0, 1.0))
            untested.append((a, b))
            adjacent[pair] = True
        else:
            statistic, strength, finding = results[pair]
            tests.append(PairTest(a, b, statistic, finding.p_value, adjusted[pair], strength))
            adjacent[pair] = adjusted[pair] <= settings.alpha

    sets = (
        joint.joint_tests(sample, names, adjacent | adjacent.T, settings.alpha, rng) if settings.joint else ()
    )
    edges = [(names[a], names[b]) for a, b in np.argwhere(adjacent)]
    edges += [edge for test in sets for edge in test.edges]
    allowances: dict[Allowance, bool] = {
        "frequencies": bool(np.any(sample.frequencies != 1)),
        "weights": sample.is_survey,
        "groups": sample.groups is not None,
        "series": any(finding.is_serial for _, _, finding in results.values()),
    }
    allowed_for = tuple(filter(allowances.get, allowances))
    return LearntGraph(Graph.of(names, edges), tuple(tests), settings, tuple(untested), sets, allowed_for)


def _test_pairs(
    sample: Sample, test: _Test, progress: Progress
) -> Iterator[tuple[tuple[int, int], tuple[float, float, Finding]]]:
    """The statistic, strength and finding of each pair with enough rows. Complete columns share one run."""
    is_whole = np.asarray(sample.known.all(axis=1))
    runs: list[Sequence[int]] = [np.flatnonzero(is_whole).tolist()] if is_whole.sum() > 1 else []
    runs += [(a, b) for a, b in combinations(range(len(is_whole)), 2) if not (is_whole[a] and is_whole[b])]
    for members in runs:
        part, pairs = sample.complete(members), list(combinations(members, 2))
        if not part.has(test.min_rows):
            progress(len(pairs))
            continue
        statistics, p_values, strengths = np.array(test.pairs(part.columns, part.weights, progress)).tolist()
        findings = list(map(Finding, p_values))
        if part.is_survey or part.groups is not None or part.times is not None:
            sides = [Embedding(test.prepare(x, part.weights), test.features, part) for x in part.columns]
            findings = [a.test(b, p) for (a, b), p in zip(combinations(sides, 2), p_values, strict=True)]
        yield from zip(pairs, zip(statistics, strengths, findings, strict=True), strict=True)
