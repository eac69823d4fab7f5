"""Multiple imputation: of the training table, and of any other."""

import json

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load
from tests import fits


def holed(n_rows, slope, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n_rows))
    return pd.DataFrame({"x": x, "y": np.where(np.arange(n_rows) < 0.3 * n_rows, slope * x + noise, np.nan)})


def slopes(copies):
    return np.array([np.polyfit(copy.x, copy.y, 1)[0] for _, copy in copies.groupby("imputation")])


def test_an_edge_that_a_test_missed_shrinks_no_slope_but_one_that_the_user_denied_does():
    table = holed(200, 0.2, seed=4)
    known = np.polyfit(*table.dropna().T.values, 1)[0]
    learnt = FactorialMixture(kind="gaussian").fit(table)
    assert not learnt.graph_.edges
    assert known > 0.15
    assert slopes(learnt.impute(table, draws=60)).mean() == pytest.approx(known, abs=0.04)
    denied = FactorialMixture(kind="gaussian", graph=[]).fit(table)
    assert slopes(denied.impute(table, draws=60)).mean() < 0.6 * known


def bent(outcome, blank, cause, n_rows=400):
    """The whole table, and the same with blanks that are likelier where the `cause` is high."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, n_rows))
    whole = pd.DataFrame({"y": outcome(a, b) + noise, "a": a, "b": b})
    chances = whole[cause].rank(pct=True) * 0.8
    return whole, whole.assign(**{blank: whole[blank].mask(rng.random(n_rows) < chances)})


def copies_of(table, n_copies=6, **settings):
    model = FactorialMixture(**{"k": 1, "margins": "none", "n_jobs": 1} | settings).fit(table)
    return model.impute(table, draws=n_copies)


def product_slope(table):
    return np.linalg.lstsq(table.assign(y=table.a * table.b, one=1)[["y", "a", "b", "one"]], table.y)[0][0]


@pytest.mark.parametrize("settings", [{}, {"covariates": ["a", "b"]}])
def test_a_blank_outcome_keeps_its_curve(settings):
    whole, table = bent(lambda a, b: a + a**2 / 2, "y", "a")
    copies = copies_of(table, **settings)
    assert np.polyfit(copies.a, copies.y, 2)[0] == pytest.approx(np.polyfit(whole.a, whole.y, 2)[0], abs=0.08)


@pytest.mark.parametrize(("blank", "cause"), [("y", "a"), ("a", "y")])
def test_an_interaction_survives_blanks_on_either_side_unless_lines_were_asked_for(blank, cause):
    whole, table = bent(lambda a, b: a + b + a * b, blank, cause)
    assert product_slope(copies_of(table)) == pytest.approx(product_slope(whole), abs=0.15)
    assert product_slope(copies_of(table, regression="linear")) < product_slope(whole) - 0.25


def test_a_yes_or_no_keeps_its_interaction():
    whole, table = bent(lambda a, b: 2 * a * b, "y", "a")
    copies = copies_of(table.assign(y=(table.y > 0).map({True: "yes", False: "no"}).mask(table.y.isna())))
    assert product_slope(copies.assign(y=copies.y == "yes")) == pytest.approx(
        product_slope(whole.assign(y=whole.y > 0)), rel=0.12
    )


def test_no_regression_overrides_an_edge_that_the_user_denied():
    _, table = bent(lambda a, b: a**2, "y", "b")
    fills = copies_of(table, graph=[("y", "b")])[np.tile(table.y.isna(), 6)]
    assert abs(np.corrcoef(fills.a**2, fills.y)[0, 1]) < 0.15


def test_an_edge_that_was_deleted_from_a_learnt_file_stays_deleted(tmp_path):
    table, path = holed(200, 1.0), tmp_path / "graph.json"
    FactorialMixture(kind="gaussian").fit(table).graph_.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"edges": []}))
    fills = copies_of(table, kind="gaussian", k=None, margins=None, graph=path)[np.tile(table.y.isna(), 6)]
    assert abs(fills.x.corr(fills.y)) < 0.1


@pytest.mark.filterwarnings("ignore")
def test_a_target_keeps_its_interaction_though_its_covariates_have_blanks():
    whole, table = bent(lambda a, b: a + b + a * b, "y", "a")
    table.loc[table.y.dropna().index[:2], ["a", "b"]] = [[np.nan, 0], [0, np.nan]]
    assert product_slope(copies_of(table, target="y")) == pytest.approx(product_slope(whole), abs=0.15)


@pytest.mark.filterwarnings("ignore:.*rules hold")
def test_no_regression_breaks_a_rule():
    whole, table = bent(lambda a, b: a * b, "y", "a")
    copies = copies_of(
        table.round(2).assign(total=(whole.y.round(2) + whole.b.round(2)).mask(table.y.isna()))
    )
    np.testing.assert_allclose(copies.total, copies.y + copies.b, atol=1e-9)


def test_near_copies_that_both_have_blanks_stay_near():
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(300, 1)) + 0.01 * rng.normal(size=(300, 2)), columns=["a", "b"])
    copies = copies_of(whole.assign(a=whole.a.mask(whole.index < 90), b=whole.b.mask(whole.index >= 210)))
    assert (copies.a - copies.b).std() == pytest.approx((whole.a - whole.b).std(), rel=0.25)


def test_what_never_varies_within_a_subject_does_not_in_any_copy():
    rng, subject = np.random.default_rng(0), np.arange(120) // 4
    sex = rng.choice(["f", "m"], 30)[subject]
    table = pd.DataFrame({"y": rng.normal(size=120), "sex": sex, "subject": subject})
    table.loc[::5, "sex"] = table.loc[:3, "sex"] = None
    copies = copies_of(table, 12, groups="subject")
    assert (copies.groupby(["imputation", "subject"]).sex.nunique() == 1).all()
    assert (copies.sex == np.tile(sex, 12))[copies.subject > 0].all()
    assert copies.sex[copies.subject == 0].nunique() == 2


def panel(n_subjects=80):
    """The slope is 1 within subjects, and nearly 0 between them."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(n_subjects), rng.integers(4, 9, n_subjects))
    (usual, level), (change, noise) = (
        rng.normal(size=(2, n_subjects))[:, subject],
        rng.normal(size=(2, len(subject))),
    )
    return pd.DataFrame({"x": usual + change, "y": 2 * level + change + noise, "subject": subject}), rng


def within_subjects(table):
    """The slope, and the share of the variance of y."""
    within = table[["x", "y"]] - table.groupby(["imputation", "subject"])[["x", "y"]].transform("mean")
    return np.polyfit(within.x, within.y, 1)[0], within.y.var() / table.y.var()


@pytest.mark.filterwarnings("ignore:.*blank in every")
@pytest.mark.parametrize(("blanks", "is_binary"), [("x", False), ("y", False), ("xy", False), ("y", True)])
def test_the_copies_keep_what_happens_within_subjects(blanks, is_binary):
    whole, rng = panel()
    whole["y"] = 1.0 * (whole.y > 0) if is_binary else whole.y
    table = whole.assign(**{name: whole[name].mask(rng.random(len(whole)) < 0.35) for name in blanks})
    expected = within_subjects(whole.assign(imputation=0))
    assert within_subjects(copies_of(table, groups="subject")) == pytest.approx(expected, rel=0.15)


@pytest.mark.filterwarnings("ignore:.*blank in every")
def test_a_lone_column_is_filled_near_its_subjects_other_rows():
    whole = panel()[0].drop(columns="x")
    copies = copies_of(whole.assign(y=whole.y.where(whole.index % 3 > 0)), groups="subject")
    is_filled = np.tile(whole.index % 3 == 0, 6)
    assert np.corrcoef(copies.y[is_filled], np.tile(whole.y, 6)[is_filled])[0, 1] > 0.5


def test_subjects_of_very_different_sizes_each_keep_their_own():
    whole, rng = panel()
    table = whole.assign(y=np.exp(whole.y / 10 + 2 * rng.normal(size=80)[whole.subject]))
    copies = copies_of(table.assign(y=table.y.where(table.index % 3 > 0)), groups="subject")
    expected = within_subjects(table.assign(y=np.log(table.y), imputation=0))
    assert within_subjects(copies.assign(y=np.log(copies.y))) == pytest.approx(expected, rel=0.15)


def test_a_skewed_column_is_not_taken_in_logs_where_its_relation_is_straight():
    whole, rng = panel()
    whole["x"] = np.exp(0.7 * whole.x)
    whole["y"] = whole.x + rng.normal(size=80)[whole.subject] + rng.normal(size=len(whole)) / 2
    copies = copies_of(whole.assign(x=whole.x.where(whole.index % 3 > 0)), groups="subject")
    assert within_subjects(copies)[0] == pytest.approx(1, abs=0.08)


def test_subjects_with_no_known_cell_get_no_size_beyond_all_the_others():
    whole, rng = panel()
    sizes = np.exp(whole.y / 10 + rng.uniform(0, 8, 80)[whole.subject])
    table = whole.assign(y=sizes.where(whole.subject % 2 == 0))
    assert copies_of(table, groups="subject").y.max() < 1.5 * table.y.max()


def changes(table):
    """Of y between a subject's neighbouring rows, in a copy."""
    before = table.groupby(["imputation", "subject"]).y.shift()
    return (before.notna() & (before != table.y)).sum() / table.imputation.nunique()


def test_a_nominal_column_keeps_to_its_subjects_favourite():
    whole, rng = panel()
    brands = np.where(rng.random(len(whole)) < 0.8, whole.subject % 3, rng.integers(3, size=len(whole)))
    whole["y"] = np.array(["a", "b", "c"])[brands]
    copies = copies_of(whole.assign(y=whole.y.where(whole.index % 3 > 0)), groups="subject")
    assert changes(copies) == pytest.approx(changes(whole.assign(imputation=0)), rel=0.2)


def test_a_switch_that_seldom_changes_is_kept_between_known_rows_and_not_frozen_after_the_last():
    rng, (subject, time) = np.random.default_rng(0), np.divmod(np.arange(1000), 50)
    is_on = time >= rng.uniform(-15, 45, 20)[subject]
    whole = pd.DataFrame({"x": 4 * is_on + rng.normal(size=1000), "y": 1.0 * is_on, "subject": subject})
    has_left = (subject % 2 == 0) & (time >= 15)
    copies = copies_of(whole.assign(y=whole.y.mask(has_left)), groups="subject")
    assert copies.y[np.tile(has_left, 6)].mean() == pytest.approx(is_on[has_left].mean(), abs=0.05)
    copies = copies_of(whole.assign(x=rng.normal(size=1000), y=whole.y.mask(time % 4 == 2)), groups="subject")
    assert changes(copies) == changes(whole.assign(imputation=0))


@pytest.mark.filterwarnings("ignore:.*rules hold")
@pytest.mark.parametrize("answered", [0, 0.5, 1])
def test_a_blank_gate_keeps_its_share_however_often_its_follow_up_is_answered(answered):
    rng = np.random.default_rng(0)
    smokes, is_blank, is_answered = rng.random((3, 800)) < [[0.3], [0.4], [answered]]
    table = pd.DataFrame({"x": rng.normal(size=800), "smoker": np.where(smokes, "yes", "no")})
    table["smoker"] = table.smoker.mask(is_blank)
    table["cigarettes"] = np.where(smokes & (is_answered | ~is_blank), rng.poisson(12, 800), np.nan)
    copies = copies_of(table, 10)
    assert (copies.smoker == "yes").mean() == pytest.approx(smokes.mean(), abs=0.025)
    assert copies.cigarettes.notna().equals(copies.smoker == "yes")


def test_a_column_of_very_few_known_cells_gets_a_warning():
    with pytest.warns(UserWarning, match="Under 10 cells of y are known"):
        copies_of(holed(20, 1.0), 2)


@pytest.mark.slow
def test_a_ring_is_left_to_the_density():
    rng = np.random.default_rng(0)
    ring = np.exp(2j * np.pi * rng.random(400)) * rng.normal(1, 0.05, 400)
    table = pd.DataFrame({"x": ring.real, "y": np.where(np.arange(400) % 3, ring.imag, np.nan)})
    fills = FactorialMixture(effort="low").fit(table).impute(table, draws=3)[np.tile(table.y.isna(), 3)]
    assert np.mean(np.hypot(fills.x, fills.y) < 0.6) < 0.05


def test_a_very_skewed_column_gets_no_heap_of_draws_below_its_least_cell():
    rng = np.random.default_rng(0)
    logs = 2 * rng.normal(size=(100, 1)) + rng.normal(size=(100, 2)) / 2
    table = pd.DataFrame(np.exp(logs), columns=["x", "y"]).assign(y=lambda t: t.y.where(t.index % 3 > 0))
    fills = copies_of(table, margins="flexible").y[np.tile(table.y.isna(), 6)]
    assert np.mean(fills < table.y.min()) < 0.1


@pytest.mark.parametrize("settings", [{"kind": "gaussian", "graph": []}, {"k": 1, "margins": "none"}])
def test_the_copies_vary_as_much_as_the_parameters_are_uncertain(settings):
    """The variance between copies is what the known rows' mean has, less what the whole table's would."""
    table = holed(200, 0.0)
    copies = FactorialMixture(**settings).fit(table).impute(table, draws=200)
    between = copies.groupby("imputation").y.mean().var()
    assert between == pytest.approx(table.y.var() * (1 / 60 - 1 / 200), rel=0.3)


@pytest.mark.filterwarnings("ignore:.*blank in every")
def test_groups_vary_together():
    rng, subject = np.random.default_rng(0), np.arange(400) // 20
    y = rng.normal(size=20)[subject] + 0.1 * rng.normal(size=400)
    table = pd.DataFrame({"y": np.where(np.arange(400) % 2, y, np.nan), "subject": subject})
    copies = FactorialMixture(kind="gaussian", groups="subject").fit(table).impute(table, draws=100)
    between = copies.groupby("imputation").y.mean().var()
    assert between == pytest.approx(y.var() * (1 / 20 + 1 / 200) / 4, rel=0.4)


def test_the_command_and_python_agree_on_typed_and_weighted_rows(fmog):
    table = holed(60, 1.0).assign(kind=["a", "b", None, "c"] * 15, n=[1, 2, 3] * 20)
    table.to_csv("t.csv", index=False)
    fmog("fit t.csv --frequencies n -k 2 --set models.fmog.margins=none --jobs 1 -o m.json")
    assert "training rows" not in fmog("impute m.json t.csv --draws 2 -o copies.csv").stderr
    copies = pd.read_csv("copies.csv")
    assert set(copies.kind) == {"a", "b", "c"}
    np.testing.assert_allclose(copies.y, load("m.json").impute(pd.read_csv("t.csv"), draws=2).y)


def test_sample_weight_gives_the_copies_of_a_column_of_frequencies(tmp_path):
    table, counts = holed(60, 1.0), [1, 2, 3] * 20
    named = FactorialMixture(kind="gaussian", frequencies="n").fit(table.assign(n=counts))
    expected = named.impute(table.assign(n=counts), draws=3).y
    model = FactorialMixture(kind="gaussian").fit(table, sample_weight=counts)
    np.testing.assert_allclose(model.impute(table, draws=3).y, expected)
    model.save(tmp_path / "m.json")
    opened = load(tmp_path / "m.json")
    np.testing.assert_allclose(opened.impute(table, draws=3, sample_weight=counts).y, expected)
    with pytest.warns(UserWarning, match="sample_weight, give that to impute"):
        opened.impute(table, draws=3)


def test_another_table_gets_draws_from_the_saved_model_and_a_note():
    model = FactorialMixture(kind="gaussian", graph=[]).fit(holed(200, 0.0))
    with pytest.warns(UserWarning, match="not known to be the model's training rows"):
        copies = model.impute(holed(200, 0.0, seed=1), draws=200)
    assert copies.groupby("imputation").y.mean().var() == pytest.approx(
        holed(200, 0.0).y.var() * 140 / 200**2, rel=0.35
    )


def test_a_file_that_does_not_say_what_its_rows_were_gets_the_note():
    model = load(fits.SAMPLES / "model-v1.json")
    with pytest.warns(UserWarning, match="not known to be the model's training rows"):
        model.impute(model.sample(5), draws=2)
