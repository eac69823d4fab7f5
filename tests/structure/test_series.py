from dataclasses import replace

import numpy as np
import pytest

from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests.structure.cases import p_values, series

DAYS = np.arange(200.0)


def learnt_from(values, times=DAYS, settings=None, **options):
    names = list(map(str, range(values.shape[1])))
    return learn_graph(values, names, settings or IndependenceSettings(), times=times, **options)


def rejected(learnt, alpha=0.05):
    return np.mean([test.p_value <= alpha for test in learnt.tests])


@pytest.mark.parametrize("test", ["lowrank", "pearson"])
@pytest.mark.parametrize("kind", ["walks", "trends", "smooth", "seasons"])
def test_series_that_drift_get_no_tiny_p_values_and_keep_their_edges(kind, test):
    noise = np.random.default_rng(0).normal(size=(200, 10))
    values = {
        "walks": noise.cumsum(axis=0),
        "trends": DAYS[:, None] / 20 + noise,
        "smooth": noise.cumsum(axis=0).cumsum(axis=0),
        "seasons": 3 * np.sin(DAYS * np.pi / 6)[:, None] + noise,
    }[kind]
    learnt = learnt_from(values, settings=IndependenceSettings(test=test))
    assert np.median(p_values(values, test)) < 1e-6
    assert rejected(learnt, 0.001) == 0
    assert learnt.verdicts.count("edge (untested)") > 0.7 * len(learnt.tests)
    assert "drift" in learnt.warnings()[0]


@pytest.mark.parametrize("memory", [0.5, 0.8, -0.7])
def test_independent_series_hold_the_level(memory):
    learnt = learnt_from(series(np.random.default_rng(1), (200, 24), memory))
    assert 0.02 < rejected(learnt) < 0.085
    assert len(learnt.untested) < 0.05 * len(learnt.tests)


def test_related_series_are_found():
    a, b = series(np.random.default_rng(2), (200, 2), 0.7).T
    learnt = learnt_from(np.column_stack([a, a + b]))
    assert (learnt.verdicts, learnt.allowed_for) == (["edge"], ("series",))
    assert learnt.tests[0].p_value < 1e-4


@pytest.mark.parametrize("groups", [None, np.arange(200) % 10])
def test_dates_change_nothing_where_at_most_one_column_follows_them(groups):
    values = np.random.default_rng(3).normal(size=(200, 8))
    values[:, 0] = values[:, 0].cumsum() + values[:, 1]
    assert learnt_from(values, DAYS // 10, groups=groups) == learnt_from(values, None, groups=groups)


def test_the_dates_give_the_order_and_a_blank_one_takes_its_place_from_the_rows():
    rng = np.random.default_rng(4)
    values, order = series(rng, (200, 3), 0.7), rng.permutation(200)
    expected = p_values(values, times=DAYS)
    assert p_values(values[order], times=DAYS[order] ** 2) == pytest.approx(expected)
    assert p_values(values, times=np.where(DAYS % 7 == 2, np.nan, DAYS)) == pytest.approx(expected)


def test_the_level_holds_with_shared_dates_blanks_and_missing_rows():
    rng = np.random.default_rng(5)
    dates = np.repeat(np.arange(120), rng.poisson(3, 120))
    values = series(rng, (120, 12), 0.6)[dates] + rng.normal(size=(len(dates), 12))
    values[:, :3] = np.where(rng.random((len(dates), 3)) < 0.2, np.nan, values[:, :3])
    assert rejected(learnt_from(values, None)) > 0.2
    assert rejected(learnt_from(values, 1.0 * dates)) < 0.1


def test_a_panel_with_trends_in_common_is_tested_on_what_they_leave():
    rng = np.random.default_rng(6)
    groups, dates = np.divmod(np.arange(600), 20)
    values = dates[:, None] / 4 + rng.normal(size=(30, 8))[groups] + np.vstack(series(rng, (30, 20, 8), 0.5))
    values[:, 1] += values[:, 0]
    assert rejected(learnt_from(values, None, groups=groups), 1e-6) == 1
    learnt = learnt_from(values, 1.0 * dates, groups=groups)
    assert learnt.tests[0].p_value < 1e-4
    assert rejected(replace(learnt, tests=learnt.tests[1:]), 0.001) == 0
    assert len(learnt.graph.edges) == 28


def test_the_joint_tests_and_sampling_weights_allow_for_series_too():
    rng = np.random.default_rng(7)
    values, settings = series(rng, (200, 4), 0.85), IndependenceSettings(joint=True, alpha=0.01)
    assert not learnt_from(values, settings=settings).joint_tests
    weights = rng.uniform(1, 2, 200)
    assert rejected(learnt_from(values.cumsum(axis=0), weights=weights, is_survey=True), 0.001) == 0
