import numpy as np
import pytest

from fmog_cli.errors import InputError
from fmog_cli.structure.columns import Sample
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests.structure.cases import p_values, p_values_by_types

TESTS = ["lowrank", "hyppo", "pearson"]


@pytest.mark.parametrize(("test", "n_each"), [("lowrank", 14), ("hyppo", 7), ("pearson", 7)])
def test_the_level_holds_on_every_pair_of_types(test, n_each):
    found = p_values_by_types(np.random.default_rng(0), test, 100, n_each)
    assert len(found) == 55
    assert 0.025 < np.mean(np.concatenate(list(found.values())) <= 0.05) < 0.065
    for kinds, each in found.items():
        assert np.mean(each <= 0.05) < 0.05 + 4 * np.sqrt(0.05 * 0.95 / len(each)), kinds


@pytest.fixture
def table():
    """Eight categories, a number that depends on them in no order, and a blank."""
    rng = np.random.default_rng(1)
    codes = rng.integers(8, size=120)
    values = np.column_stack([codes, codes % 2 + 0.7 * rng.normal(size=120)])
    values[0, 0] = np.nan
    return values


@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
@pytest.mark.parametrize("test", TESTS)
def test_a_nominal_columns_codes_are_only_names(table, test, groups):
    found = p_values(table, test, nominal=["0"], groups=groups)
    table[:, 0] = (3 * table[:, 0] + 2) % 8
    assert p_values(table, test, nominal=["0"], groups=groups) == pytest.approx(found)
    assert found < 0.01


def test_two_nominal_columns_have_the_delta_kernels_statistic():
    values = np.random.default_rng(2).integers(5, size=(50, 2)).astype(float)
    centring = np.eye(50) - 1 / 50
    a, b = (centring @ np.equal.outer(codes, codes) @ centring for codes in values.T)
    (test,) = learn_graph(values, "ab", IndependenceSettings(), nominal="ab").tests
    assert test.statistic == pytest.approx(np.vdot(a, b) / 50)


@pytest.mark.parametrize("test", TESTS)
def test_residual_columns_stand_in_for_a_nominal_one(table, test):
    indicators = (table[:, :1] == np.arange(8)) + 0 * table[:, :1]
    found = p_values(table, test, residuals={"0": indicators - np.nanmean(indicators, axis=0)})
    assert found == pytest.approx(p_values(table, test, nominal=["0"]))


def test_too_many_categories_are_refused():
    with pytest.raises(InputError, match=r"'0' has 200 categories.*Pool"):
        p_values(np.arange(400.0).reshape(200, 2), nominal=["0"])


def test_a_half_sample_has_whole_groups_and_no_row_twice():
    sample = Sample([np.arange(60.0)], np.ones((1, 60), bool), np.ones(60), groups=np.arange(60) % 20)
    half = sample.half(np.random.default_rng(3))
    assert len(set(half.columns[0])) == 30
    assert list(np.unique(half.groups, return_counts=True)[1]) == [3] * 10
