from itertools import product

import numpy as np
import pytest
from scipy.stats import pearson3, skew

from fmog_cli.structure.embedding import _split
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests.structure.cases import DESIGNS, dependent_visits, p_values, repeated_measures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "test"), [*product(DESIGNS, ["lowrank"]), ("serial", "pearson"), ("unequal sizes", "hyppo")]
)
def test_the_level_holds_on_repeated_measures(design, test):
    values, groups = repeated_measures(np.random.default_rng(0), design, 20 if design == "blanks" else 30)
    assert 0.015 < np.mean(p_values(values, test, groups=groups) <= 0.05) < 0.085


@pytest.mark.parametrize(("between", "within"), [(0.75, 0), (0, 0.4)])
def test_dependence_is_found_between_subjects_and_within_them(between, within):
    rng = np.random.default_rng(1)
    tables = [dependent_visits(rng, between, within) for _ in range(30)]
    assert np.mean([p_values(values, groups=groups) <= 0.05 for values, groups in tables]) > 0.8


def test_a_curve_that_all_subjects_lie_on_is_found():
    values, groups = repeated_measures(np.random.default_rng(2), "alike", 2)
    values[:, 1] += values[:, 0] ** 2
    assert p_values(values, groups=groups) < 1e-3


@pytest.mark.parametrize("rank", [1, 4])
def test_the_moments_within_groups_are_those_of_all_changes_of_sign(rank):
    rng, units = np.random.default_rng(3), np.repeat(np.arange(8), 10)
    walks = rng.normal(size=(2, rank, 80)).cumsum(axis=2)
    one, other = (_split(walk, units, np.ones(80))[1] for walk in walks)
    products = [one.features[:, units == unit] @ other.features[:, units == unit].T for unit in range(8)]
    flipped = np.sum(np.tensordot(list(product([1, -1], repeat=8)), products, 1) ** 2, axis=(1, 2))
    expected = pearson3.sf(flipped[0], skew(flipped), flipped.mean(), flipped.std())
    assert one.p_value(other) == pytest.approx(expected)


@pytest.mark.parametrize("test", ["lowrank", "hyppo", "pearson"])
def test_order_units_and_the_groups_codes_do_not_matter(test):
    rng = np.random.default_rng(4)
    values, groups = repeated_measures(rng, "constant within", 4)
    values[:, 3], order = values[:, 3].round(), rng.permutation(len(groups))
    changed = p_values(1e6 * values[order] + 3, test, groups=100 - 3 * groups[order])
    assert changed == pytest.approx(p_values(values, test, groups=groups), rel=1e-4)


def test_groups_of_one_row_change_nothing():
    values = np.random.default_rng(5).normal(size=(40, 3))
    assert (p_values(values, groups=np.arange(40)) == p_values(values)).all()


def test_too_few_groups_leave_pairs_untested_and_joined():
    values = np.random.default_rng(6).normal(size=(100, 2))
    learnt = learn_graph(values, "ab", IndependenceSettings(), groups=np.arange(100) % 5)
    assert learnt.untested == learnt.graph.edges == (("a", "b"),)
