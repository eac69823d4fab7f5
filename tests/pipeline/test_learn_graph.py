import numpy as np
import pytest

from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.structure.settings import IndependenceSettings
from tests.structure.cases import repeated_measures

DEFAULT = IndependenceSettings()


def observed(values, n_covariates=0, groups=None):
    names = tuple(f"x{at:02}" for at in range(values.shape[1]))
    split = len(names) - n_covariates
    return Rows(Arrows(names[:split], names[split:], {}), values, {}, groups=groups)


@pytest.mark.parametrize("n_covariates", [0, 1])
def test_blank_rows_change_nothing(n_covariates):
    values = np.random.default_rng(0).normal(size=(60, 5)).round(2)
    padded = np.vstack([values, np.full((40, 5), np.nan)])
    assert learn_graph(observed(padded, n_covariates), DEFAULT) == learn_graph(
        observed(values, n_covariates), DEFAULT
    )


def test_rows_that_agree_by_chance_all_count():
    rng = np.random.default_rng(1)
    first = rng.integers(2, size=300)
    values = np.column_stack([first, first ^ (rng.random(300) < 0.3)]).astype(float)
    assert learn_graph(observed(values), DEFAULT).tests[0].p_value < 1e-6


def test_rows_that_share_a_spike_at_zero_all_count():
    rng = np.random.default_rng(1)
    values = rng.lognormal(size=(300, 2)) * (rng.random((300, 1)) < 0.7)
    assert learn_graph(observed(values), DEFAULT).tests[0].p_value < 1e-6


def test_a_part_of_the_rows_keeps_their_times():
    rows = Rows(Arrows(("a",), (), {}), np.zeros((3, 1)), {}, times=np.array([5.0, 3.0, 4.0]))
    assert rows.take(np.array([2, 0])).times.tolist() == [4, 5]


def test_columns_that_never_meet_get_an_edge_and_a_warning():
    values = np.random.default_rng(2).normal(size=(60, 2))
    values[:30, 0] = values[30:, 1] = np.nan
    learnt = learn_graph(observed(values), DEFAULT)
    assert learnt.graph.edges == (("x00", "x01"),)
    (warning,) = graph_warnings(observed(values), learnt)
    assert "gets an edge" in warning


@pytest.mark.parametrize("design", ["alike", "constant within"])
def test_the_level_holds_with_groups_and_a_covariate_that_varies_within_them(design):
    rng = np.random.default_rng(3)
    values, groups = repeated_measures(rng, design, 20)
    values = values + 10 * rng.normal(size=(30, 20))[groups]
    learnt = learn_graph(observed(values, 1, groups), DEFAULT)
    assert len(learnt.graph.edges) < 0.09 * len(learnt.tests)
