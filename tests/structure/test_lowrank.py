from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from fmog_cli.structure import lowrank
from fmog_cli.structure.columns import silent
from fmog_cli.structure.kernel import condense, factorise
from fmog_cli.structure.permutation import Moments, kernel_sums, permutation_moments, upper_tail
from tests.structure.cases import NULLS, counted, in_bandwidths, plain_hsic

WINE = Path(__file__).parents[2] / "data" / "wine.csv"

# From dhsic.test in the R package dHSIC 2.2 (Pfister and Peters), on the z-scored Wine table:
# two columns, their bandwidths, and n HSIC.
DHSIC = [
    ((0, 1), (0.70750602899746318, 0.57126932772494265), 0.98355958385185738),
    ((0, 1), (1.0005646216689448, 0.80789683103637433), 0.4951756389071853),
    ((2, 5), (0.64617908647242306, 0.70247209217154261), 0.53420869596934972),
    ((2, 5), (0.91383522781115756, 0.99344555993759853), 0.34663272442903392),
    ((5, 6), (0.70247209217154261, 0.70991167745051664), 14.250778911804092),
    ((5, 6), (0.99344555993759853, 1.0039667223375548), 12.452151518229009),
]


def lowrank_tests(columns):
    return lowrank.lowrank_tests(columns, np.ones(len(columns[0])), silent)


def normal_scores(column):
    return lowrank.ranked(column, np.ones(len(column)))


def centred_kernel(x):
    kernel = np.exp(-((x[:, None] - x) ** 2) / 2)
    return kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()


def shuffled_traces(x, y, orders):
    a, b = centred_kernel(x), centred_kernel(y)
    return np.array([np.vdot(a, b.take(order, 0).take(order, 1)) for order in orders])


def moments_of(x, y):
    distinct = [np.unique(column, return_counts=True) for column in (x, y)]
    sums = [kernel_sums(factorise(values, counts)(values), counts) for values, counts in distinct]
    return [moment[0, 1] for moment in permutation_moments(sums, len(x))]


@pytest.mark.parametrize(("columns", "bandwidths", "expected"), DHSIC)
def test_statistic_equals_dhsic(columns, bandwidths, expected):
    values = np.loadtxt(WINE, delimiter=",", skiprows=1, usecols=columns)
    statistics, *_ = plain_hsic(list((values / values.std(axis=0) / bandwidths).T))
    assert statistics == pytest.approx([expected], abs=1e-8)


def test_statistics_equal_dense_computation_on_normal_scores():
    rng = np.random.default_rng(0)
    values = np.column_stack([draw(rng, 300) for draw in NULLS.values()])
    values[:, 0] += values[:, 3]
    kernels = [centred_kernel(in_bandwidths(norm.ppf(rankdata(x) / 301))) for x in values.T]
    expected = [np.vdot(a, b) / 300 for a, b in combinations(kernels, 2)]
    assert lowrank_tests(values.T)[0] == pytest.approx(expected, abs=1e-8)


def test_cutting_rows_into_blocks_changes_nothing(monkeypatch):
    values = np.random.default_rng(1).normal(size=(100, 3))
    whole = lowrank_tests(values.T)
    monkeypatch.setattr("fmog_cli.structure.lowrank._BLOCK_ROWS", 33)
    np.testing.assert_allclose(lowrank_tests(values.T), whole, rtol=1e-9)


@pytest.mark.parametrize("kind", NULLS)
def test_a_condensed_column_has_the_sums_of_the_whole(kind):
    rng = np.random.default_rng(4)
    column = NULLS[kind](rng, 5000)
    values, counts = counted(in_bandwidths(normal_scores(column)))[:2]
    points, weights = condense(values, counts)
    factor = factorise(points, weights)

    assert len(points) < 300
    expected = kernel_sums(factorise(values, counts)(values), counts)
    np.testing.assert_allclose(kernel_sums(factor(points), weights), expected, rtol=1e-6)


def test_long_columns_equal_dense_computation():
    values = np.random.default_rng(5).standard_cauchy((2000, 2))
    a, b = (centred_kernel(in_bandwidths(normal_scores(x))) for x in values.T)
    assert lowrank_tests(values.T)[0] == pytest.approx([np.vdot(a, b) / 2000], abs=1e-8)


def test_heavy_tails_need_few_features():
    scores = in_bandwidths(normal_scores(np.random.default_rng(2).standard_cauchy(50_000)))
    assert len(factorise(*counted(scores)[:2])(scores[:1])) < 35


@pytest.mark.parametrize("n_rows", [6, 7, 8])
def test_moments_equal_those_of_every_permutation(n_rows):
    x, y = np.random.default_rng(n_rows).normal(size=(2, n_rows))
    y[:3] = 0
    traces = shuffled_traces(x, y, permutations(range(n_rows)))
    expected = [traces.mean(), traces.var(), np.mean((traces - traces.mean()) ** 3)]
    assert moments_of(x, y) == pytest.approx(expected, rel=1e-8)


# When both columns are mostly zeros the true null is lumpy, and a smooth curve can only be near it.
@pytest.mark.parametrize(("kind", "slack"), [("normal", 1), ("rounded", 1), ("80% zeros", 4)])
def test_p_values_agree_with_real_permutations(kind, slack):
    rng = np.random.default_rng(3)
    x, y = (in_bandwidths(normal_scores(column)) for column in NULLS[kind](rng, (2, 80)))
    orders = np.array([rng.permutation(80) for _ in range(20_000)])
    rising = np.argsort(shuffled_traces(x, y, orders))
    for share, tolerance in [(0.2, 0.12), (0.05, 0.12), (0.01, 0.25)]:
        order = orders[rising[-round(share * len(orders))]]
        assert plain_hsic([x, y[order]])[1] == pytest.approx([share], rel=min(slack * tolerance, 0.5))


def test_p_is_one_when_every_permutation_gives_the_same_statistic():
    assert plain_hsic([np.repeat([0.0, 1.0], 10), np.eye(20)[0]])[1] == [1]


def test_a_negative_skew_does_not_cut_the_tail_off():
    null = Moments(*np.array([1.0, 1.0, -2.0]).reshape(3, 1, 1))
    assert upper_tail(np.array([[3.0]]), null)[0, 0] == pytest.approx(norm.sf(2))
