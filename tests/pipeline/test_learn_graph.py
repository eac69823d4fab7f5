from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli import learn_graph as learn_from_frame
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests.structure.cases import repeated_measures, selected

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


@pytest.mark.parametrize("groups", [None, np.arange(90) // 6])
def test_a_frequency_equals_repeated_rows_with_a_covariate(groups):
    rng = np.random.default_rng(4)
    rows = observed(rng.normal(size=(90, 4)) + rng.normal(size=(90, 1)), 1, groups)
    counts = rng.integers(1, 4, 90)
    weighted = learn_graph(replace(rows, weights=1.0 * counts), DEFAULT)
    expanded = learn_graph(rows.take(np.repeat(np.arange(90), counts)), DEFAULT)
    for one, other in zip(weighted.tests, expanded.tests, strict=True):
        assert (one.statistic, one.p_value) == pytest.approx(
            (other.statistic, other.p_value), rel=1e-6, abs=0
        )


def test_each_individual_of_a_cross_table_gets_an_error_of_its_own():
    cells = pd.MultiIndex.from_product([[0, 1]] * 4, names=list("abcx")).to_frame(index=False)
    odds = [cells.a == cells.x, cells.b == cells.x, cells.c == cells.b]
    table = cells.assign(n=20 * np.prod(1 + 2 * np.array(odds), axis=0))
    learnt = learn_from_frame(table, frequencies="n", covariates=["x"], alpha=0.001)
    assert learnt.edges == (("b", "c"),)


def test_sampling_weights_reach_the_tests_and_their_scale_changes_no_bit():
    values, weights = selected(np.random.default_rng(5), 1000)
    rows = observed(np.column_stack([values, np.random.default_rng(6).normal(size=len(values))]), 1)
    learnt = learn_graph(rows.surveyed(weights), DEFAULT)
    assert learn_graph(rows, DEFAULT).verdicts == ["edge"]
    assert learnt.verdicts == ["no evidence"]
    assert learnt == learn_graph(rows.surveyed(1000 * weights), DEFAULT)
