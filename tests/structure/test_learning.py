from itertools import combinations

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import norm

from fmog_cli.errors import InputError
from fmog_cli.structure.learning import check_size, learn_graph
from fmog_cli.structure.learnt import IndependenceSettings, adjust
from tests import oracles
from tests.structure.cases import NULLS, dependent_pairs, repeated_measures


@pytest.fixture(params=["lowrank", "hyppo", "pearson"])
def settings(request):
    return IndependenceSettings(test=request.param)


@pytest.fixture
def table():
    """Four weakly dependent columns, of which one is heavy-tailed and two are tied."""
    rng = np.random.default_rng(0)
    common, a, b, c, d = rng.normal(size=(5, 120)) * [[0.5], [1], [1], [1], [1]]
    return np.column_stack([common + a, np.sinh(common + b), np.maximum(common + c, 0.5), d.round(1)])


def p_values(values, settings, names=None):
    names = names or [str(index) for index in range(values.shape[1])]
    return {frozenset((test.a, test.b)): test.p_value for test in learn_graph(values, names, settings).tests}


@pytest.mark.parametrize("kind", NULLS)
def test_lowrank_rejects_independent_pairs_at_its_level(kind):
    values = NULLS[kind](np.random.default_rng(1), (200, 100))
    found = np.array(list(p_values(values, IndependenceSettings()).values()))
    assert 0.035 < np.mean(found <= 0.05) < 0.065
    assert 0.005 < np.mean(found <= 0.01) < 0.016
    assert np.mean(found <= 0.001) < 0.003


@pytest.mark.parametrize("kind", NULLS)
def test_hyppo_rejects_independent_pairs_at_about_its_level_or_less(kind):
    values = NULLS[kind](np.random.default_rng(1), (150, 40))
    found = np.array(list(p_values(values, IndependenceSettings(test="hyppo")).values()))
    assert 0.005 < np.mean(found <= 0.05) < 0.07


@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e8), (-1, 0), (1e200, 0)])
@pytest.mark.parametrize("column", range(4))
def test_units_do_not_matter(table, settings, column, factor, offset):
    changed = table.copy()
    changed[:, column] = factor * table[:, column] + offset
    assert p_values(changed, settings) == pytest.approx(p_values(table, settings), rel=1e-5)


def test_the_order_of_rows_and_columns_does_not_matter(table, settings):
    shuffled = np.random.default_rng(2).permutation(table)[:, ::-1]
    assert p_values(shuffled, settings, "dcba") == pytest.approx(p_values(table, settings, "abcd"), rel=1e-8)


def test_lowrank_is_unchanged_by_a_rising_transform(table):
    assert p_values(table**3, IndependenceSettings()) == p_values(table, IndependenceSettings())


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_column_of_mostly_zeros_keeps_its_edge(settings, order):
    rng = np.random.default_rng(3)
    x = np.append(np.zeros(80), rng.normal(size=20))
    values = np.column_stack([x, x + 0.05 * rng.normal(size=100)])
    assert learn_graph(values[:, order], "xy", settings).tests[0].p_value < 1e-6


@pytest.mark.parametrize("kind", ["parabola", "ring", "fan"])
@pytest.mark.parametrize("test", ["lowrank", "hyppo"])
def test_dependence_without_correlation_is_found(test, kind):
    settings = IndependenceSettings(test=test)
    values = dependent_pairs(np.random.default_rng(4), 600)[kind]
    assert learn_graph(values, "xy", settings).tests[0].p_value < 1e-4


@pytest.mark.parametrize("test", ["lowrank", "hyppo"])
def test_a_planted_graph_is_recovered(test):
    u, v, *noise = np.random.default_rng(5).normal(size=(6, 400))
    values = np.column_stack([u, u + v**2, v, np.zeros(400)]) + 0.3 * np.transpose(noise)
    learnt = learn_graph(values, "abcd", IndependenceSettings(test=test, alpha=0.001))
    assert learnt.graph.edges == (("a", "b"), ("b", "c"))


def test_a_constant_column_a_copy_and_a_far_outlier_give_defined_results(settings):
    x = np.append(np.random.default_rng(6).normal(size=49), 1e12)
    learnt = learn_graph(np.column_stack([x, x, np.full(50, 0.1)]), "abc", settings)
    assert learnt.graph.edges == (("a", "b"),)
    assert [test.p_value for test in learnt.tests[1:]] == [1, 1]


def test_edges_follow_the_adjusted_p_values():
    values = np.random.default_rng(7).normal(size=(60, 12))
    plain = learn_graph(values, "abcdefghijkl", IndependenceSettings())
    strict = learn_graph(values, "abcdefghijkl", IndependenceSettings(correction="holm"))
    assert plain.graph.edges
    assert not strict.graph.edges
    expected = adjust(np.array([test.p_value for test in plain.tests]), "holm")
    assert [test.p_adjusted for test in strict.tests] == list(expected)


def test_an_edge_that_a_correction_would_drop_stays_and_is_called_weak():
    values = np.random.default_rng(7).normal(size=(60, 12))
    values[:, 1] += 2 * values[:, 0]
    learnt = learn_graph(values, "abcdefghijkl", IndependenceSettings())
    strict = learn_graph(values, "abcdefghijkl", IndependenceSettings(correction="bh"))
    assert learnt.weak_edges
    assert learnt.graph.edges == (*strict.graph.edges, *learnt.weak_edges)
    assert (strict.graph.edges, strict.weak_edges) == ((("a", "b"),), ())


def test_progress_counts_every_pair(table, settings):
    done = []
    learn_graph(table, "abcd", settings, done.append)
    assert sum(done) == 6


def test_one_column_needs_no_tests(settings):
    learnt = learn_graph(np.arange(3.0)[:, None], ["a"], settings)
    assert (learnt.graph.nodes, learnt.tests, learnt.settings) == (("a",), (), settings)


@pytest.mark.parametrize(
    ("test", "n_rows", "n_vars", "remedy"),
    [
        ("lowrank", 5, 2, "at least 6 rows"),
        ("lowrank", 100, 401, "--columns"),
        ("hyppo", 20, 2, "test: lowrank"),
        ("hyppo", 50_000, 2, "test: lowrank"),
    ],
)
def test_sizes_that_cannot_run_are_refused(test, n_rows, n_vars, remedy):
    settings = IndependenceSettings(test=test)
    with pytest.raises(InputError, match=remedy):
        check_size(n_rows, n_vars, settings)
    with pytest.raises(InputError, match=remedy):
        p_values(np.zeros((n_rows, n_vars)), settings)


@pytest.mark.parametrize(("test", "n_rows"), [("lowrank", 6), ("hyppo", 21)])
def test_the_shortest_table_gives_the_same_result_each_time(table, test, n_rows):
    first, second = (p_values(table[:n_rows], IndependenceSettings(test=test)) for _ in range(2))
    assert first == second
    assert all(0 < p <= 1 for p in first.values())


@pytest.mark.parametrize("alpha", [0, 1, 5, float("nan")])
def test_the_level_is_a_probability(alpha):
    with pytest.raises(ValidationError, match="alpha"):
        IndependenceSettings(alpha=alpha)


def test_with_blanks_each_pair_is_tested_on_its_complete_rows(table, settings):
    table[:, 1::2] = oracles.with_blanks(table[:, 1::2], 0.2, np.random.default_rng(3))
    found = p_values(table, settings)
    for a, b in combinations(range(4), 2):
        pair = table[:, [a, b]]
        (expected,) = p_values(pair[~np.isnan(pair).any(axis=1)], settings).values()
        assert found[frozenset((str(a), str(b)))] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("n_shared", [0, 5])
def test_a_pair_with_too_few_complete_rows_has_an_edge_and_is_not_corrected_for(table, settings, n_shared):
    table = table[:, [0, 0, 0]] + table[:, [3]] * [0, 0, 0.5]
    table[60:, 0] = table[: 60 - n_shared, 1] = np.nan
    learnt = learn_graph(table, "abc", settings.model_copy(update={"correction": "holm"}))
    assert learnt.graph.edges == (("a", "b"), ("a", "c"), ("b", "c"))
    assert (learnt.tests[0].p_value, learnt.tests[0].p_adjusted) == (1, 1)
    assert "'a' with 'b'" in learnt.warnings()[0]
    least = min(learnt.tests, key=lambda test: test.p_value)
    assert least.p_adjusted / least.p_value == pytest.approx(2)


@pytest.mark.parametrize("correction", ["none", "holm", "bh"])
def test_columns_that_never_meet_have_an_edge(table, correction):
    table[60:, 0] = table[:60, 1] = np.nan
    assert learn_graph(table[:, :2], "ab", IndependenceSettings(correction=correction)).graph.edges


def test_a_column_that_is_constant_where_the_other_is_known_is_independent_of_it(table, settings):
    table[table[:, 2] > 0.5, 0] = np.nan
    assert p_values(table, settings)[frozenset("02")] == 1


def test_pearson_is_fishers_z_test(table):
    r = np.corrcoef(table.T)[np.triu_indices(4, k=1)]
    tests = learn_graph(table, "abcd", IndependenceSettings(test="pearson")).tests
    expected = np.transpose([r, 2 * norm.sf(np.abs(np.arctanh(r)) * np.sqrt(117)), np.abs(r)])
    assert np.array([(t.statistic, t.p_value, t.strength) for t in tests]) == pytest.approx(expected)


def test_strength_rises_from_0_for_independent_columns_to_1_for_a_copy(settings):
    x, noise = np.random.default_rng(8).normal(size=(2, 800))
    values = np.column_stack([x, noise, 0.5 * x + noise, 2 * x + noise, -x])
    none, weak, strong, whole = (test.strength for test in learn_graph(values, "abcde", settings).tests[:4])
    assert none < 0.1 < 0.3 < weak < 0.5 < 0.7 < strong < 0.95
    assert whole == pytest.approx(1)


def test_stability_tells_sure_edges_from_chance_ones_and_leaves_the_graph_alone():
    values, names, done = np.random.default_rng(9).normal(size=(60, 12)), "abcdefghijkl", []
    values[:, 1] += 2 * values[:, 0]
    settings = IndependenceSettings(stability=30)
    learnt = learn_graph(values, names, settings, done.append)
    planted, *noise = (test.stability for test in learnt.tests)
    assert planted == 1
    assert max(noise) < 0.8
    assert 0.02 < np.mean(noise) < 0.08  # copies from drawing with replacement would give far more
    assert learnt.graph == learn_graph(values, names, IndependenceSettings()).graph
    assert learnt == learn_graph(values, names, settings)
    assert learnt != learn_graph(values, names, settings, seed=1)
    assert sum(done) == 66


def test_half_samples_keep_the_level_with_groups():
    values, groups = repeated_measures(np.random.default_rng(10), "alike", 8)
    learnt = learn_graph(values, "abcdefgh", IndependenceSettings(stability=10), groups=groups)
    assert 0 < np.mean([test.stability for test in learnt.tests]) < 0.12


@pytest.mark.parametrize(
    ("n_rows", "groups", "noun"), [(11, None, "rows"), (44, np.arange(44) // 4, "groups")]
)
def test_half_samples_that_could_not_be_tested_are_refused(table, n_rows, groups, noun):
    with pytest.raises(InputError, match=f"at least 12 {noun}, and there are 11.*--stability"):
        learn_graph(table[:n_rows], "abcd", IndependenceSettings(stability=5), groups=groups)
