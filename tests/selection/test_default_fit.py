"""What the plain fit gets right on awkward tables, through the Python API."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid

from fmog_cli import FactorialMixture, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STAR = [("a", "y"), ("b", "y"), ("kind", "y")]


def driven(n_rows, seed=0):
    """Three independent columns drive y, two of them through curves."""
    rng = np.random.default_rng(seed)
    (a, b), is_up = rng.uniform(-1, 1, (2, n_rows)), rng.random(n_rows) < 0.3
    y = np.sin(4 * a) + np.cos(4 * b) + 2 * is_up + 0.15 * rng.normal(size=n_rows)
    return pd.DataFrame({"a": a, "b": b, "kind": np.where(is_up, "up", "down"), "y": y})


@cache
def with_sources():
    return FactorialMixture(graph=STAR, effort="low").fit(driven(900))


def only(rows, *names):
    return rows.assign(**{name: np.nan for name in rows if name not in names})


def test_independent_columns_may_drive_another_through_curves():
    test, model = driven(500, seed=1), with_sources()
    errors = model.predict_columns(test, "y")["y_mean"] - test.y
    assert errors.std() < 0.35  # either curve alone would leave 0.7
    alone = sum(model.score_samples(only(test, name)) for name in ("a", "b", "kind"))
    assert model.score_samples(only(test, "a", "b", "kind")) == pytest.approx(alone, abs=1e-9)


def test_a_source_tells_nothing_of_another_unless_what_they_drive_is_known():
    test, model = driven(40, seed=1), with_sources()
    assert np.ptp(model.predict_columns(only(test, "b", "kind"), "a")["a_mean"]) < 1e-9
    assert np.ptp(model.predict_columns(only(test, "a", "b"), "kind")["kind_p_up"]) < 1e-9
    assert (model.predict_columns(test, "kind")["kind_mode"] == test.kind).mean() > 0.9


def test_the_driven_column_sums_out_to_the_sources_own_density():
    row, grid = driven(1, seed=1), np.linspace(-8, 10, 2000)
    heights = np.exp(with_sources().score_samples(row.loc[[0] * len(grid)].assign(y=grid)))
    assert np.log(trapezoid(heights, grid)) == pytest.approx(
        with_sources().score(only(row, "a", "b", "kind")), abs=0.01
    )


def test_draws_have_independent_sources_and_follow_the_curves():
    draws = with_sources().sample(6000, random_state=0)
    errors = draws.y - np.sin(4 * draws.a) - np.cos(4 * draws.b) - 2 * (draws.kind == "up")
    assert errors.abs().median() < 0.25
    assert abs(np.corrcoef(draws.a, draws.b)[0, 1]) < 0.04
    assert (draws.kind == "up").mean() == pytest.approx(0.3, abs=0.04)


def test_sources_are_saved_with_the_true_graph(tmp_path):
    with_sources().save(tmp_path / "m.json")
    again, test = load(tmp_path / "m.json"), driven(50, seed=1)
    assert '"sources"' in (tmp_path / "m.json").read_text()
    assert again.score_samples(test) == pytest.approx(with_sources().score_samples(test), abs=1e-9)
    assert set(map(frozenset, again.graph_.edges)) == set(map(frozenset, STAR))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"groups": "g"}, {"k": 2}], ids=str)
def test_the_order_of_the_rows_changes_nothing(settings):
    table = driven(150).round(1).assign(g=np.arange(150) // 3)
    table = table if "groups" in settings else table.drop(columns="g")
    first, second = (
        FactorialMixture(effort="low", **settings).fit(rows)
        for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert first.score_samples(table) == pytest.approx(second.score_samples(table), abs=1e-9)


@pytest.mark.slow
def test_a_few_ties_at_zero_leave_the_other_rows_predictions_narrow():
    rng = np.random.default_rng(0)
    length, width = rng.uniform(1, 5, (2, 1000))
    table = pd.DataFrame(
        {"length": length, "width": width, "area": length * width * rng.normal(1, 0.02, 1000)}
    ).round(3)
    tied = table.assign(width=table.width.mask(table.index < 25, 0.0))
    models = (
        FactorialMixture(types="continuous", rules="none", effort="low").fit(rows) for rows in (table, tied)
    )
    clean, with_ties = (
        model.predict_columns(table[25:200], "width", quantiles=[0.1, 0.9]) for model in models
    )
    widths = [np.median(each.iloc[:, -1] - each.iloc[:, -2]) for each in (clean, with_ties)]
    assert widths[1] < 1.3 * widths[0]


def test_columns_of_many_categories_keep_their_agreement():
    rng = np.random.default_rng(0)
    codes = np.where(
        rng.random((700, 3)) < 0.7, rng.integers(24, size=(700, 1)), rng.integers(24, size=(700, 3))
    )
    table = pd.DataFrame(codes, columns=list("abc")).map("c{}x".format)
    draws = FactorialMixture(copies="keep", groups=False).fit(table).sample(2000, random_state=0)
    assert (draws.a == draws.b).mean() == pytest.approx((table.a == table.b).mean(), abs=0.12)


def test_rare_categories_keep_their_own_measurements():
    rng = np.random.default_rng(0)
    species = np.repeat(range(22), [60, 40, *rng.integers(3, 6, 20)])
    lengths = rng.uniform(20, 80, 22)[species] + 2 * rng.normal(size=len(species))
    table = pd.DataFrame({"species": [f"s{code}x" for code in species], "length": lengths})
    draws = FactorialMixture(groups=False).fit(table).sample(8000, random_state=0)
    assert (draws.groupby("species").median() - table.groupby("species").mean()).abs().max().item() < 5


def test_a_tight_curve_is_followed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    table = pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.05 * rng.normal(size=600)})
    assert 0.04 < FactorialMixture().fit(table).predict_columns(table[:200], "y")["y_sd"].median() < 0.09


def test_no_level_describes_one_outlying_row(tmp_path):
    rows = np.random.default_rng(0).normal(size=(150, 3)).cumsum(axis=1)
    rows[7] = 14, -9, 21
    draws = FactorialMixture().fit(pd.DataFrame(rows, columns=list("abc"))).sample(20_000, random_state=0)
    assert (np.abs(draws.to_numpy() - rows[7]).max(axis=1) < 1).sum() < 3  # such a level would get 130


@pytest.mark.slow
def test_prediction_intervals_allow_for_few_rows():
    covered = []
    for seed in range(12):
        rows = np.random.default_rng(seed).normal(size=(240, 4)) @ (np.eye(4) + 0.5)
        table = pd.DataFrame(rows, columns=list("abcd"))
        ends = (
            FactorialMixture(n_jobs=1)
            .fit(table[:40])
            .predict_columns(table[40:], "a", quantiles=[0.05, 0.95])
        )
        covered.append(table.a[40:].between(ends.iloc[:, -2], ends.iloc[:, -1]).mean())
    assert 0.865 < np.mean(covered) < 0.94  # whose own error is 0.01
