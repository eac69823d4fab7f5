import numpy as np
import pytest
from scipy.stats import chi2_contingency

from fmog_cli.errors import InputError
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests.structure.cases import p_values, selected, series, three_way, typed_table

DEFAULT = IndependenceSettings()


def numbers(learnt):
    return np.array([(test.statistic, test.p_value, test.strength or 0) for test in learnt.tests])


@pytest.fixture
def table():
    """A series, a tied one with blanks, a nominal one and two rare flags, with frequencies."""
    rng = np.random.default_rng(0)
    a, b, c = series(rng, (80, 3), 0.7).T
    b = np.where(rng.random(80) < 0.1, np.nan, (a / 2 + b).round())
    return np.column_stack([a, b, c.round(), rng.random((80, 2)) < 0.1]), rng.integers(1, 4, 80)


@pytest.mark.parametrize("test", ["lowrank", "hyppo", "pearson"])
@pytest.mark.parametrize("roles", ["", "groups", "times", "groups times"])
def test_a_frequency_equals_repeated_rows(table, test, roles):
    values, counts = table
    design = {role: {"groups": np.arange(80) % 8, "times": np.arange(80.0)}[role] for role in roles.split()}
    repeated = {role: np.repeat(cells, counts) for role, cells in design.items()}
    settings = IndependenceSettings(test=test)
    weighted = learn_graph(values, "abcde", settings, weights=counts, nominal="c", **design)
    expanded = learn_graph(np.repeat(values, counts, axis=0), "abcde", settings, nominal="c", **repeated)
    assert numbers(weighted) == pytest.approx(numbers(expanded), rel=1e-6, abs=1e-9)
    assert weighted.graph == expanded.graph


def test_a_frequency_equals_repeated_rows_in_the_joint_tests():
    values, counts = three_way(np.random.default_rng(1), 90)[:, :4], 1 + (np.arange(90) % 9 == 0)
    settings = IndependenceSettings(joint=True, correction="holm")
    weighted = learn_graph(values, "abcd", settings, weights=counts).joint_tests
    expanded = learn_graph(np.repeat(values, counts, axis=0), "abcd", settings).joint_tests
    assert weighted[0].others == expanded[0].others
    assert weighted[0].p_value == pytest.approx(expanded[0].p_value, rel=1e-5, abs=0)


@pytest.mark.parametrize("test", ["lowrank", "pearson"])
def test_a_cross_table_of_millions_agrees_with_the_chi_square_test(test):
    counts = np.array([[4_003_000, 2_000_000], [6_000_000, 3_001_500]])
    p_value = p_values(np.argwhere(counts).astype(float), test, weights=counts.ravel())
    assert p_value == pytest.approx([chi2_contingency(counts, correction=False).pvalue], rel=1e-3)


def test_half_samples_draw_the_individuals_that_frequencies_count():
    cells = np.argwhere(np.ones((2, 2, 2))).astype(float)
    counts = np.where(cells[:, 0] == cells[:, 1], 3e6, 2e6)
    tests = learn_graph(cells, "abc", IndependenceSettings(stability=20), weights=counts).tests
    assert [test.stability for test in tests] == pytest.approx([1, 0, 0], abs=0.1)


@pytest.mark.parametrize("is_survey", [False, True])
def test_hyppo_refuses_what_it_cannot_spell_out(table, is_survey):
    with pytest.raises(InputError, match=r"whole frequencies.*--test lowrank"):
        p_values(table[0], "hyppo", weights=table[1] + 0.5, is_survey=is_survey)


@pytest.mark.parametrize("test", ["lowrank", "pearson"])
def test_sampling_weights_undo_a_selection_on_the_sum(test):
    rng = np.random.default_rng(2)
    tables = [selected(rng, 600) for _ in range(80)]
    assert np.mean([p_values(x, test) <= 0.05 for x, _ in tables[:15]]) > 0.9
    assert np.mean([p_values(x, test, weights=w, is_survey=True) <= 0.05 for x, w in tables]) <= 0.1
    values, weights = selected(rng, 600, correlation=0.5)
    assert p_values(values, test, weights=weights, is_survey=True) < 0.001


@pytest.mark.parametrize("n_groups", [None, 40])
def test_the_level_holds_under_sampling_weights_on_every_type(n_groups):
    rng = np.random.default_rng(3)
    values, names, nominal = typed_table(rng, n_groups or 200, 2)
    rows = np.arange(200) % len(values)  # in a group, every row is the same
    design = {"weights": rng.lognormal(0, 0.7, 200), "is_survey": True, "groups": rows if n_groups else None}
    learnt = learn_graph(values[rows], names, DEFAULT, nominal=nominal, **design)
    assert 0.005 < np.mean(numbers(learnt)[:, 1] <= 0.05) < 0.08


def test_the_scale_of_sampling_weights_means_nothing(table):
    def surveyed(weights):
        return learn_graph(table[0], "abcde", DEFAULT, weights=weights, is_survey=True)

    assert surveyed(table[1]) == surveyed(1000 * table[1])
    assert surveyed(table[1]).allowed_for == ("weights",)
    assert surveyed(np.full(80, 1000)) == learn_graph(table[0], "abcde", DEFAULT)


def test_a_survey_that_one_row_rules_cannot_be_tested(table):
    weights = np.append(1e6, np.ones(79))
    assert learn_graph(table[0][:, [0, 2]], "ab", DEFAULT, weights=weights, is_survey=True).untested
