import numpy as np
import pytest

from fmog_cli.errors import InputError
from fmog_cli.structure.learning import check_size, learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests import oracles
from tests.structure.cases import repeated_measures, three_way

JOINT = IndependenceSettings(joint=True, correction="holm")
TRIANGLE = (("a", "b"), ("a", "c"), ("b", "c"))


@pytest.mark.parametrize("seed", range(3))
def test_a_three_way_dependence_adds_just_its_three_edges(seed):
    values = three_way(np.random.default_rng(seed), 200)
    assert not learn_graph(values, "abcdef", IndependenceSettings(correction="holm")).graph.edges
    assert learn_graph(values, "abcdef", JOINT).graph.edges == TRIANGLE


def test_it_is_found_through_blanks_and_groups():
    rng = np.random.default_rng(3)
    values = oracles.with_blanks(three_way(rng, 300)[:, :4], 0.1, rng)
    assert learn_graph(values, "abcd", JOINT, groups=np.arange(300) // 3).graph.edges == TRIANGLE


def test_it_is_found_among_categories():
    values = np.random.default_rng(4).integers(3, size=(150, 4)).astype(float)
    values[:, 2] = (values[:, 0] + values[:, 1]) % 3
    assert learn_graph(values, "abcd", JOINT, nominal="abcd").graph.edges == TRIANGLE


def test_a_four_way_dependence_joins_only_its_own_columns():
    values = np.random.default_rng(5).normal(size=(400, 6))
    values[:, 3] = np.abs(values[:, 3]) * np.sign(values[:, :3].prod(axis=1))
    edges = learn_graph(values, "abcdef", JOINT).graph.edges
    assert edges == (*TRIANGLE[:2], ("a", "d"), ("b", "c"), ("b", "d"), ("c", "d"))


@pytest.mark.slow
def test_the_level_holds_on_independent_columns():
    rng = np.random.default_rng(6)
    assert (
        sum(bool(learn_graph(rng.normal(size=(50, 5)), "abcde", JOINT).joint_tests) for _ in range(50)) <= 4
    )


def test_the_level_holds_on_repeated_measures():
    values, groups = repeated_measures(np.random.default_rng(7), "alike", 5)
    assert not learn_graph(values, "abcde", JOINT, groups=groups).joint_tests


def test_a_wide_table_is_refused():
    with pytest.raises(InputError, match=r"at most 50 columns.*--joint"):
        check_size(100, 51, JOINT)
