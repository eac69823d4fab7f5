"""The tests' level and power: python -m tests.structure.study [level] [power] [types] ..."""

import sys

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from fmog_cli.structure.columns import silent
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from fmog_cli.structure.lowrank import lowrank_tests
from fmog_cli.structure.pairwise import hyppo_tests
from tests.structure.cases import (
    DESIGNS,
    NULLS,
    dependent_pairs,
    dependent_visits,
    in_bandwidths,
    p_values,
    p_values_by_types,
    plain_hsic,
    repeated_measures,
    selected,
    series,
    three_way,
)

NAMES = ("lowrank", "hyppo", "pearson")
TESTS = {
    "lowrank": lambda values: lowrank_tests(values.T, np.ones(len(values)), silent),
    "hyppo": lambda values: hyppo_tests(values.T, np.ones(len(values)), silent),
}
VARIANTS = {
    "on values": lambda values: plain_hsic([in_bandwidths(x) for x in values.T]),
    "on ranks": lambda values: plain_hsic([in_bandwidths(rankdata(x)) for x in values.T]),
}


def row(*cells):
    sys.stdout.write(f"| {' | '.join(cells)} |\n")


def level(rng):
    """The share of 11,175 independent pairs of 200 rows that is rejected at 0.05, 0.01 and 0.001."""
    row("columns", *TESTS)
    for name, draw in NULLS.items():
        values = draw(rng, (200, 150))
        p_values = [test(values)[1] for test in TESTS.values()]
        row(name, *(", ".join(f"{np.mean(p <= a):.4f}" for a in (0.05, 0.01, 0.001)) for p in p_values))


def power(rng):
    """The share of 500 dependent pairs of 100 rows that is rejected at 0.05."""
    tests = TESTS | VARIANTS
    draws = [dependent_pairs(rng, 100) for _ in range(500)]
    shares = {
        kind: [np.mean([test(draw[kind])[1] <= 0.05 for draw in draws]) for test in tests.values()]
        for kind in draws[0]
    }
    shares["mean"] = np.mean(list(shares.values()), axis=0)
    row("dependence", *tests)
    for kind, found in shares.items():
        row(kind, *(f"{share:.2f}" for share in found))


def types(rng):
    """The share rejected at 0.05 and 0.01 in 150 rows, over all 55 pairs of types and for the worst."""
    row("test", "all", "worst at 0.05", "worst at 0.01")
    for test in NAMES:
        found = p_values_by_types(rng, test, 150, 15, n_tables=4)
        shares = [{kinds: np.mean(p <= alpha) for kinds, p in found.items()} for alpha in (0.05, 0.01)]
        worst = (f"{max(own.values()):.3f} ({' with '.join(max(own, key=own.get))})" for own in shares)
        row(test, ", ".join(f"{np.mean(list(own.values())):.3f}" for own in shares), *worst)


def groups(rng):
    """The share of 1,900 independent pairs rejected at 0.05, and then of 300 dependent ones."""
    row("design", "without groups", *NAMES)
    for design in DESIGNS:
        tables = [repeated_measures(rng, design, 20) for _ in range(10)]
        found = [[p_values(values) for values, _ in tables]]
        found += [[p_values(values, test, groups=codes) for values, codes in tables] for test in NAMES]
        row(design, *(f"{np.mean(np.array(p) <= 0.05):.3f}" for p in found))
    row("between, within", "first visits", "subjects' means", "with groups")
    for correlations in [(0.6, 0), (0, 0.5), (0.4, 0.4)]:
        tables = [dependent_visits(rng, *correlations) for _ in range(300)]
        found = [
            (p_values(x[::6]), p_values(x.reshape(30, 6, 2).mean(axis=1)), p_values(x, groups=codes))
            for x, codes in tables
        ]
        row(str(correlations), *(f"{share:.2f}" for share in np.mean(np.array(found) <= 0.05, axis=0)[:, 0]))


def joint(rng):
    """Of 200 tables of six columns, the share where joint tests add an edge, and just the planted ones."""
    settings, planted = IndependenceSettings(joint=True), {frozenset(pair) for pair in ("ab", "ac", "bc")}

    def is_exact(learnt):
        pairwise = {frozenset((pair.a, pair.b)) for pair in learnt.tests if pair.p_adjusted <= 0.05}
        return set(map(frozenset, learnt.graph.edges)) == pairwise | planted

    row("rows", "independent", "three-way")
    for n_rows in (50, 200):
        null = [
            bool(learn_graph(rng.normal(size=(n_rows, 6)), "abcdef", settings).joint_tests)
            for _ in range(200)
        ]
        exact = [is_exact(learn_graph(three_way(rng, n_rows), "abcdef", settings)) for _ in range(200)]
        row(str(n_rows), f"{np.mean(null):.3f}", f"{np.mean(exact):.3f}")


def weights(rng):
    """The share of 500 independent pairs rejected at 0.05, in rows that were drawn by the pair's sum."""
    row("rows before selection", "unweighted", "weighted")
    for n_rows in (200, 1500):
        tables = [selected(rng, n_rows) for _ in range(500)]
        results = [(p_values(x), p_values(x, weights=w, is_survey=True)) for x, w in tables]
        row(str(n_rows), *(f"{share:.3f}" for share in np.mean(np.array(results) <= 0.05, axis=0)[:, 0]))


def times(rng):
    """The shares of 1,225 independent pairs of 200 rows that are rejected at 0.05, and that are untested."""
    row("autocorrelation", "without dates", "with dates", "untested")
    for memory in (0.5, 0.8, 0.9, 1):
        values, names = series(rng, (200, 50), memory), list(map(str, range(50)))
        learnt = learn_graph(values, names, IndependenceSettings(), times=np.arange(200.0))
        dated = np.array([pair.p_value for pair in learnt.tests])
        shares = np.mean(p_values(values) <= 0.05), np.mean(dated <= 0.05), len(learnt.untested) / len(dated)
        row(str(memory), *(f"{share:.3f}" for share in shares))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (level, power, types, groups, joint, weights, times)}
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or studies:
            studies[chosen](np.random.default_rng(0))
