"""Curves, products and a moving spread, from the table to the estimates."""

import json
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from fmog_cli import FactorialMixture, learn_graph, load
from fmog_cli.fitting import runtime
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline import curves
from fmog_cli.regression.outcome import Outcome
from fmog_cli.uncertainty.effects import Effects

QUICK = {"k": 1, "margins": "none", "prior": {"kind": "shrinkage", "strength": 1, "ridge": 0.1}}
TWO_LEVELS = QUICK | {"k": 2, "indicators": "shared", "starts": 1}


def fit(table, target="y", **settings):
    return FactorialMixture(target=target, **QUICK | settings).fit(table)


def curves_of(model, name="y"):
    return model._model.density.arrows.curves.get(name)


def estimated(model, table, resamples=10):
    return model.estimates(table, resamples=resamples).set_index(["kind", "a", "b"]).sort_index()


def rows(n_rows, seed=0, **extra):
    """Two standard normal covariates, and y as standard normal noise."""
    x, w, y = np.random.default_rng(seed).normal(size=(3, n_rows))
    return pd.DataFrame({"x": x, "w": w, "y": y, **extra})


@pytest.fixture(scope="module")
def bent():
    """A curve, a product and a text covariate in the mean of y, and a spread that grows with w."""
    table = rows(600, site=np.resize(["a", "b", "c"], 600))
    table.y = table.x**2 + table.x * table.w + 2 * (table.site == "c") + 0.3 * np.exp(0.5 * table.w) * table.y
    return table, fit(table)


def test_the_mean_and_the_spread_are_recovered(bent):
    new = pd.DataFrame({"x": [-1.0, 0, 1.5], "w": [1.0, -1, 0], "site": ["a", "b", "c"]})
    answers = bent[1].predict_columns(new, "y")
    assert answers.y_mean.tolist() == pytest.approx([0, 0, 4.25], abs=0.2)
    assert answers.y_sd.tolist() == pytest.approx((0.3 * np.exp(0.5 * new.w)).tolist(), rel=0.25)


def test_estimates_are_average_slopes(bent):
    table, model = bent
    estimates = estimated(model, table)
    expected = {"x": 2 * table.x.mean() + table.w.mean(), "w": table.x.mean(), "site=b": 0, "site=c": 2}
    assert estimates.estimate["coefficient", "y"].to_dict() == pytest.approx(expected, abs=0.07)
    assert estimates.estimate["spread", "y", "w"] == pytest.approx(0.5, abs=0.07)
    assert estimates.se["coefficient", "y", "x"] == pytest.approx(np.sqrt(5 / 600), rel=0.5)


def test_the_density_integrates_to_one_and_agrees_with_quantiles_and_draws(bent):
    model, given = bent[1], {"x": 1.0, "w": 1.5, "site": "b"}
    grid = pd.DataFrame({"y": np.linspace(-4, 9, 2001), **given})
    below = integrate.cumulative_trapezoid(np.exp(model.score_samples(grid)), grid.y, initial=0)
    high = model.predict_columns(grid[:1], "y").y_q95[0]
    assert (below[-1], np.interp(high, grid.y, below)) == pytest.approx((1, 0.95), abs=1e-4)
    assert np.mean(model.sample(4000, given=given).y < high) == pytest.approx(0.95, abs=0.012)


def test_a_saved_model_gives_the_same_scores_and_a_damaged_one_is_refused(bent, tmp_path):
    (table, model), path = bent, tmp_path / "model.json"
    model.save(path)
    assert load(path).score(table) == model.score(table)
    assert load(path).predict_columns(table).equals(model.predict_columns(table, "y"))
    document = json.loads(path.read_text())
    document["columns"][0]["curves"]["mean"]["smooths"][0]["heights"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="a height at each point"):
        load(path)


def test_the_order_and_the_units_of_the_rows_change_nothing(bent):
    table, model = bent
    other = table.assign(y=1000 * table.y + 5, x=table.x / 100)
    scores = fit(other[::-1]).score_samples(other) + np.log(1000)
    np.testing.assert_allclose(scores, model.score_samples(table), atol=1e-3)


@pytest.mark.parametrize("is_log", [False, True])
def test_beyond_the_training_range_a_curve_is_a_straight_line_with_a_note(is_log):
    table = rows(400)
    table.y = np.exp(table.x + table.w + 0.2 * table.y) if is_log else table.x**2 + 0.2 * table.y
    model = fit(table)
    with pytest.warns(UserWarning, match=r"beyond the training range of x \(rows: 3\)"):
        means = model.predict_columns(pd.DataFrame({"x": [0.0, 5, 6, 7], "w": 0.0}), "y").y_q50
    assert curves_of(model).is_log == is_log
    assert means[3] - means[2] == pytest.approx(means[2] - means[1])
    assert means[2] - means[1] > 2


@pytest.mark.parametrize("regression", ["auto", "linear"])
def test_the_slope_is_the_means_where_skewed_errors_grow(regression):
    """The errors' peak does not move with x at all."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 2, 800)
    table = pd.DataFrame({"x": x, "y": x * rng.exponential(size=800)})
    slope = estimated(fit(table, regression=regression, **TWO_LEVELS), table).loc["coefficient", "y", "x"]
    assert slope.estimate == pytest.approx(1, abs=0.15)
    assert 0.02 < slope.se < 0.15


def test_errors_that_are_independent_keep_the_lines_and_their_narrow_intervals():
    table = rows(400)
    table.y += table.x + np.random.default_rng(1).choice([-4, 4], 400)
    model = fit(table, **TWO_LEVELS)
    assert curves_of(model) is None
    assert estimated(model, table).se["coefficient", "y", "x"] == pytest.approx(400**-0.5, rel=0.2)


def test_a_heap_of_equal_values_does_not_pull_a_weak_slope_to_zero():
    table = rows(300)
    table.y = (0.1 * table.x + table.y).where(table.index % 3 > 0, 0)
    model = fit(table[["x", "y"]], **TWO_LEVELS)
    assert curves_of(model).slopes["x"] == pytest.approx(np.polyfit(table.x, table.y, 1)[0])


def test_spreads_that_follow_one_covariate_make_no_edge():
    table = rows(500)
    table[["y", "w"]] = table[["y", "w"]].mul(np.exp(0.7 * table.x), axis=0)
    assert learn_graph(table[["y", "w"]]).edges
    model = fit(table, ["y", "w"])
    apart = (model.score_samples(table.assign(**{name: np.nan})) for name in "yw")
    assert not model.graph_.edges
    np.testing.assert_allclose(model.score_samples(table), sum(apart), atol=1e-10)


@pytest.mark.parametrize(("n_rows", "n_covariates", "n_spreading"), [(300, 60, 2), (70, 90, 0)])
def test_a_sparse_fit_keeps_the_covariates_that_matter(n_rows, n_covariates, n_spreading):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, n_covariates))).add_prefix("v")
    spreads = np.exp(0.4 * table.iloc[:, 4 : 4 + n_spreading].sum(axis=1))
    table["y"] = 1.5 * table.iloc[:, :4].sum(axis=1) + spreads * rng.normal(size=n_rows)
    estimates = estimated(fit(table), table).loc[["coefficient", *["spread"][:n_spreading]]]
    kept, true = (
        {b for *_, b in estimates.index[estimates.estimate != 0]},
        {*table.columns[: 4 + n_spreading]},
    )
    assert true <= kept
    assert len(kept - true) <= 4
    assert estimates.se.isna().equals(estimates.estimate == 0)


def test_an_outcome_is_not_made_sparse_by_the_blanks_of_another():
    table = rows(200).eval("z = y + x")
    table = table.assign(y=table.y[:100], z=table.z[100:])
    slope = np.linalg.lstsq(table[["x", "w"]].assign(one=1)[:100], table.y[:100])[0][1]
    estimates = estimated(FactorialMixture(target=["y", "z"], kind="gaussian", graph=[]).fit(table), table)
    assert estimates.estimate["coefficient", "y", "w"] == pytest.approx(slope, abs=1e-4)


def test_a_search_on_some_rows_keeps_rare_categories_and_the_whole_range(monkeypatch):
    monkeypatch.setattr(curves, "_MOST_SEARCHED", 150)
    table = rows(1500, site=[*"bcd" * 3, *"a" * 1491])
    table.y = table.x**2 + 5 * (table.site != "a") + 0.3 * table.y
    fitted = curves_of(fit(table))
    assert [fitted.slopes[f"site={name}"] for name in "bcd"] == pytest.approx([5, 5, 5], abs=0.6)
    ends = {(one.knots["x"][0], one.knots["x"][-1]) for one in fitted.mean.smooths if "x" in one.knots}
    assert ends == {(table.x.min(), table.x.max())}


def test_a_time_limit_cuts_the_choice_of_curves_short_and_that_can_be_repeated(bent, monkeypatch):
    table = bent[0]
    monkeypatch.setattr(runtime, "monotonic", count(runtime.monotonic(), 100).__next__)
    with pytest.warns(UserWarning, match='"curves1": 1'):
        cut = fit(table, time_limit=1)
    with pytest.warns(UserWarning, match="time limit"):
        again = fit(table, stop_at=cut._model.plan.stop_at)
    assert cut.score(table) == again.score(table) < bent[1].score(table)


def test_a_time_limit_covers_the_curves_under_the_graph(bent, monkeypatch):
    table = bent[0]
    monkeypatch.setattr(runtime, "monotonic", count(runtime.monotonic(), 100).__next__)
    with pytest.warns(UserWarning, match='"residuals1": 1'):
        cut = fit(table, ["y", "w"], time_limit=1)
    with pytest.warns(UserWarning, match="time limit"):
        again = fit(table, ["y", "w"], stop_at=cut._model.plan.stop_at)
    assert cut.score(table) == again.score(table)


def test_a_refit_recovers_from_a_logarithm_that_sank_in_a_category_of_zeros():
    table = rows(400, site=np.resize([*"aaab"], 400))
    table.y = np.random.default_rng(1).poisson(np.exp(2 + table.x + 0.5 * table.w)) * (table.site == "a")
    arrows = fit(table)._model.density.arrows
    values = table.assign(site=table.site == "b")[[*arrows.inputs]].to_numpy(float)
    before, sunk = arrows.curves["y"], {"heights": (0, -800)}
    lines = [one.replace(**sunk) if [*one.knots] == ["site=b"] else one for one in before.mean.smooths]
    start = before.replace(mean=before.mean.replace(smooths=tuple(lines)))
    after = Outcome.of(Rows(arrows, values, {}), 0).fit(start).curves
    assert before.is_log
    assert after.slopes == pytest.approx(before.slopes, rel=0.05)


def test_a_few_zeros_leave_the_log_scale_and_its_slopes():
    table = rows(300)
    table.y = np.exp(table.x + table.w + 0.3 * table.y)
    tied = curves_of(fit(table.assign(y=table.y.where(table.y > table.y.quantile(0.04), 0))))
    assert tied.is_log
    assert tied.slopes == pytest.approx(curves_of(fit(table)).slopes, rel=0.1)


@pytest.mark.parametrize("kind", ["poisson", "negative binomial", "hurdle", "whole hurdle"])
def test_many_zeros_leave_multiplicative_effects_and_means_right(kind):
    table, rng = rows(2000), np.random.default_rng(1)
    means = np.exp(0.6 * table.x + 0.3 * table.w)
    spent = means * (rng.random(2000) < 0.7) * np.exp(0.8 * table.y - 0.32) / 0.7
    counts = rng.poisson(means if kind == "poisson" else means * rng.exponential(size=2000))
    unit = 500 if kind == "whole hurdle" else 1
    table.y = {"hurdle": spent, "whole hurdle": np.ceil(unit * spent)}.get(kind, counts)
    model = fit(table, **TWO_LEVELS | {"margins": "flexible"})
    density, new = model._model.density, pd.DataFrame({"x": [-1.0, 0, 1], "w": 0.0})
    effects = Effects(density, Rows(density.arrows, table[[*density.inputs]].to_numpy(float), {}))
    assert effects(density)[-2:] / unit == pytest.approx(means.mean() * np.array([0.6, 0.3]), rel=0.15)
    answers = model.predict_columns(new, "y").y_mean / unit
    assert answers.tolist() == pytest.approx(np.exp(0.6 * new.x).tolist(), rel=0.12)


@pytest.mark.parametrize(("shift", "is_skewed"), [(0, False), (-1, False), (0, True)])
def test_a_tobit_is_not_taken_for_a_logarithm(shift, is_skewed):
    table = rows(400)
    errors = np.random.default_rng(1).exponential(1.5, 400) - 1.5 if is_skewed else table.y
    table.y = (shift + table.x + 0.6 * table.w + errors).clip(0)
    fitted = curves_of(fit(table))
    assert fitted is None or not fitted.is_log


def test_without_sparse_more_covariates_than_rows_are_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30))).add_prefix("v")
    with pytest.raises(ValueError, match="linearly dependent"):
        fit(table, "v0", sparse=False, regression="linear")


def test_the_average_effect_of_a_probit_is_its_difference_of_risks():
    table = rows(500, dose=np.resize([0, 1], 500)).drop(columns="w")
    is_cured = (table.x + table.dose + table.y > 0.5).to_numpy()
    table.y, design = np.where(is_cured, "yes", "no"), np.column_stack([table.x**0, table.x, table.dose])
    a, b, c = optimize.minimize(
        lambda at: -stats.norm.logcdf((2 * is_cured - 1) * (design @ at)).sum(), [0, 0, 0]
    ).x
    risks = stats.norm.cdf(a + b * table.x + c) - stats.norm.cdf(a + b * table.x)
    expected = {"x": b * stats.norm.pdf(design @ [a, b, c]).mean(), "dose": risks.mean()}
    effects = estimated(FactorialMixture(target="y", kind="gaussian").fit(table), table).loc[
        "average_effect", "y"
    ]
    assert effects.estimate.to_dict() == pytest.approx(expected, rel=0.01)
    assert effects.se["dose"] == pytest.approx(0.035, rel=0.2)


@pytest.mark.parametrize(
    "cut",
    [
        lambda y: 1 * (y > 0),
        lambda y: np.digitize(y, [-1, 0, 2]),
        lambda y: y.clip(0),
        lambda y: y.clip(0).round(),
    ],
)
def test_discrete_and_bounded_outcomes_get_curves(cut):
    table, noise = rows(800), np.random.default_rng(1).normal(size=50_000)
    table.y = cut(table.x**2 - 1 + table.w + table.y)
    model = fit(table)
    means = model.predict_columns(pd.DataFrame({"x": [-1.2, 0, 1.2], "w": 0.0}), "y").y_mean
    assert means.tolist() == pytest.approx([cut(m + noise).mean() for m in (0.44, -1, 0.44)], abs=0.15)
    latent = np.resize(table.x**2 - 1 + table.w, len(noise)) + noise
    slope = (cut(latent + 0.2) - cut(latent - 0.2)).mean() / 0.4
    assert estimated(model, table).estimate["average_effect", "y", "w"] == pytest.approx(slope, rel=0.15)


def test_a_curve_is_unbiased_by_blanks_that_depend_on_another_outcome():
    table = rows(1000)
    table = table.assign(y=(table.x**2 + table.w + 0.5 * table.y).where(table.w < table.x))
    means = fit(table, ["y", "w"]).predict_columns(pd.DataFrame({"x": [-1.0, 1]}), ["y", "w"]).y_mean
    assert means.tolist() == pytest.approx([1, 1], abs=0.25)  # the known rows alone would give -0.5 and 0.7


def test_the_noise_of_groups_is_no_curve():
    rng = np.random.default_rng(0)
    table = rows(400, subject=np.arange(400) // 20)
    table.x = rng.normal(size=20)[table.subject]
    table.y += table.x + table.w**2 + 2 * rng.normal(size=20)[table.subject]
    smooths = curves_of(fit(table, groups="subject")).mean.smooths
    assert [[*smooth.knots] for smooth in smooths if smooth.shape != (2,)] == [["w"]]


def test_sampling_weights_choose_whose_average_slope_it_is():
    table = rows(600).drop(columns="w")
    table = table.assign(y=table.x**2 + 0.3 * table.y, weight=np.where(table.x > 0, 4, 1))
    expected = 2 * np.average(table.x, weights=table.weight)
    assert curves_of(fit(table, weights="weight")).slopes["x"] == pytest.approx(expected, abs=0.08)


def test_a_target_takes_a_column_with_blanks_as_a_parent():
    table = rows(200, id=range(200))
    table.y = table.x**2 + 2 * table.w + 0.3 * table.y
    table.loc[:19, "w"] = np.nan
    with pytest.warns(UserWarning, match="modelled too|left out id|blank parent"):
        model = fit(table, graph=[])
    assert model._model.density.arrows.parents == {"y": ("w",)}
    assert curves_of(model).slopes["w"] == pytest.approx(2, abs=0.1)
    with pytest.warns(UserWarning, match="seeded draws"):
        answers = model.predict_columns(pd.DataFrame({"x": 1.0, "w": [1, np.nan]}), "y")
    assert answers[["y_mean", "y_sd"]].to_numpy().ravel() == pytest.approx([3, 0.3, 1, 2], abs=0.35)
