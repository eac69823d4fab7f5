import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from fmog_cli import FactorialMixture, load
from fmog_cli.errors import InputError
from fmog_cli.fitting.planning import resolve
from fmog_cli.inference.queries import log_density
from fmog_cli.model.regression import Arrows
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.storage.model_file import load_model, save_model
from fmog_cli.uncertainty.posterior import stacking_weights
from tests import fits, typed

BRIEF = {"estimator": "bayes", "chains": 1, "draws": 8, "starts": 1}


@pytest.mark.slow
def test_a_gaussian_regression_has_the_posterior_of_its_closed_form():
    """Under priors this vague it is Student's t around least squares, with a scaled inverse chi-square."""
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.normal([50, 0], [10, 0.1], (26, 2)), np.ones(26)])
    frame = pd.DataFrame(design[:, :2], columns=["u", "v"]).assign(
        y=design @ [2, 30, 5] + rng.normal(0, 4, 26)
    )
    model = FactorialMixture(kind="gaussian", covariates=["u", "v"], estimator="bayes", draws=500).fit(frame)
    found = model.estimates(frame, level=0.9)

    slopes, (squares,), *_ = np.linalg.lstsq(design, frame.y)
    df, unscaled = 23, np.linalg.inv(design.T @ design)
    exact = [
        stats.t(df, b, np.sqrt(squares / df * v)) for b, v in zip(slopes, np.diag(unscaled), strict=True)
    ]
    exact.append(stats.invgamma(df / 2, scale=squares / 2))
    assert found.kind[:4].tolist() == ["coefficient", "coefficient", "intercept", "covariance"]
    for row, law in zip(found.itertuples(), exact, strict=False):
        assert row.estimate == pytest.approx(law.mean(), abs=0.12 * law.std())
        assert row.se == pytest.approx(law.std(), rel=0.12)
        assert law.cdf([row.lower, row.upper]) == pytest.approx([0.05, 0.95], abs=0.025)
    assert found.r_hat.max() < 1.02
    assert found.ess.min() > 500
    assert model._model.record.posterior.weights is None

    far = np.array([90, 0.3, 1])
    law = stats.t(df, far @ slopes, np.sqrt(squares / df * (1 + far @ unscaled @ far)))
    predicted = model.predict_columns(pd.DataFrame({"u": [90], "v": [0.3]}), "y")
    assert law.cdf(predicted[["y_q05", "y_q95"]].iloc[0]) == pytest.approx([0.05, 0.95], abs=0.025)

    draws = pickle.loads(pickle.dumps(model)).posterior_draws()["coefficient[y, u]"]
    assert draws.shape == (4, 250)
    assert draws.mean() == pytest.approx(found.estimate[0])
    with pytest.raises(ValueError, match="takes no other standard errors"):
        model.estimates(frame, se="bootstrap")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["independent", "coupled", "shared"])
def test_every_draw_keeps_the_independences_and_survives_the_file(family, tmp_path):
    frame = fits.draw(fits.planted(), 60).assign(d=np.sin(np.arange(60)))[list("dcab")]
    frame.loc[::20, "a"] = np.nan
    margins, prior = "flexible" if family == "coupled" else "none", {"strength": 20, "ridge": 2}
    classes = 2 if family == "coupled" else None
    model = fits.fit(
        frame, fits.CHAIN, indicators=family, margins=margins, classes=classes, prior=prior, **BRIEF
    )
    save_model(tmp_path / "m.json", model)
    opened, rows = load_model(tmp_path / "m.json").density, frame.to_numpy()
    np.testing.assert_allclose(log_density(opened, rows), log_density(model.density, rows), atol=1e-9)

    def score(draw, names):
        return log_density(draw, np.where(frame.columns.isin(list(names)), rows, np.nan))

    for draw in opened.draws:
        np.testing.assert_allclose(score(draw, "acd"), sum(score(draw, name) for name in "acd"), atol=1e-9)
    assert len({score(draw, "abcd").sum() for draw in opened.draws}) > 4


def test_stacking_weights_modes_by_the_rows_that_they_predict():
    rng = np.random.default_rng(0)
    rows, means = np.repeat([-4.0, 4.0], [90, 30]), rng.normal([[-4], [4], [20]], 0.1, (3, 50))
    scores = stats.norm.logpdf(rows[:, None, None], means)
    assert stacking_weights(scores, np.ones(120)) == pytest.approx(np.array([91, 31, 1]) / 123)
    assert stacking_weights(scores, np.where(rows > 0, 3, 1)) == pytest.approx(np.array([91, 91, 1]) / 183)


def test_stacking_prefers_a_chain_that_predicts_to_one_that_only_fits():
    """The second has the higher mean density at every row, but owes it to some of its draws alone."""
    scores = np.log(np.tile([[1.0, 1.0], [3.0, 0.1]], (100, 1, 20)))
    assert stacking_weights(scores, np.ones(100))[0] > 0.95


def test_types_with_regressors_and_a_search():
    frame = typed.table(80)[["nominal", "bounded", "plain"]]
    model = typed.fit(frame, covariates=["plain"], effort="low", margins="none", **BRIEF)
    (search,) = model.record.searches
    assert search.chosen.particles is None
    assert np.ptp([draw.regression.coefficients[-1] for draw in model.density.draws], axis=0).all()


@pytest.mark.slow
def test_an_average_of_fits_gives_way_to_the_draws():
    frame = fits.draw(fits.planted(), 150)[["a", "b"]]
    settings = {"indicators": "shared", "margins": "none", "prior": {"strength": 20, "ridge": 2}}
    assert fits.auto(frame, **settings).record.searches[0].chosen.members
    model = fits.auto(frame, **settings, **BRIEF)
    chosen, (mixture,) = model.record.searches[0].chosen, model.density.components.values()
    assert (chosen.members, mixture.pool.layout.levels) == (None, (chosen.levels("a"),))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inference": "particles"}, "inference: particles takes no estimator: bayes. Use inference: exact"),
        ({"inference": "budgeted"}, "takes no estimator: bayes"),
        ({"algorithm": "icf"}, "algorithm: icf takes no estimator: bayes. Use algorithm: direct"),
        ({"kind": "gaussian", "algorithm": "icf"}, "Use algorithm: direct"),
        *(({"kind": kind}, f"kind: {kind} takes no estimator: bayes") for kind in ("lvm", "gmm", "lcm")),
        ({"budget": 10}, "takes no budget"),
        ({"time_limit": 10}, "takes no time limit"),
        ({"estimator": "map", "draws": 10}, "Only estimator: bayes has draws"),
    ],
)
def test_what_cannot_be_sampled_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        resolve(ModelSettings(**{"estimator": "bayes"} | settings))


def test_too_many_parameters_and_blank_parents_are_refused(frame):
    with pytest.raises(InputError, match=r"parameters, and the limit is 3,000.*remove estimator: bayes"):
        fits.fit(frame, k=40, **BRIEF)
    frame.loc[:2, "a"] = np.nan
    with pytest.raises(InputError, match="rows have a blank parent"):
        fits.fit(frame, [], arrows=Arrows(tuple(frame), (), {"b": ("a",)}), **BRIEF)


def test_a_saved_posterior_keeps_its_answers():
    model, rows = load_model(fits.SAMPLES / "bayes-v2.json"), np.array([[1.0, 0.5, 3.0], [-2.0, np.nan, 0.0]])
    assert len(model.density.draws) == 16
    np.testing.assert_allclose(log_density(model.density, rows), [-8.9865596, -3.439288], atol=1e-6)


@pytest.mark.slow
def test_the_commands_answer_and_warn_of_short_chains(fmog, frame):
    model = "models.fmog={kind: gaussian, estimator: bayes, chains: 2, draws: 10}"
    fitted = fmog(f"fit t.csv --set '{model}' -o m.json --jobs 1")
    saved = json.loads(Path("m.json").read_text())
    assert saved["fit"]["posterior"]["ess"] < 100
    assert sum(saved["fit"]["posterior"]["weights"]) == pytest.approx(1)
    for result in (fitted, fmog("score m.json t.csv"), fmog("show m.json t.csv -o page.html")):
        assert "weight each chain by how well it predicts" in result.stderr
    shown = fmog("show m.json").stdout
    assert "worst R-hat" in shown
    assert "status and parameters are the posterior mode's" in shown
    assert "mean training score" in Path("page.html").read_text()
    assert fmog("estimates m.json t.csv").stdout.splitlines()[0].endswith("p_value,r_hat,ess")

    holed = frame.assign(b=np.nan)
    holed.to_csv("holed.csv", index=False)
    fmog("impute m.json holed.csv --draws 3 -o filled.csv")
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(pd.read_csv("filled.csv"), load("m.json").impute(holed, draws=3))
        assert clone(load("m.json")).fit(frame).score(frame) == pytest.approx(saved["fit"]["train_loglik"])

    scores = []
    for weights in [0.99, 0.01], [0.01, 0.99], [0.5, 0.5], [1.0]:
        saved["fit"]["posterior"]["weights"] = weights
        Path("m.json").write_text(json.dumps(saved))
        if len(weights) == 2:
            scores.append(log_density(load_model(Path("m.json")).density, frame.to_numpy()))
    np.testing.assert_allclose(np.exp(scores[:2]).mean(axis=0), np.exp(scores[2]))
    assert not np.allclose(*scores[:2])
    assert "a weight for each chain" in fmog("show m.json", status=2).stderr

    saved["draws"]["deviations"] = saved["draws"]["deviations"][8:]
    Path("m.json").write_text(json.dumps(saved))
    assert "deviations are damaged" in fmog("show m.json", status=2).stderr


@pytest.mark.slow
def test_slopes_are_the_means_where_skewed_errors_grow():
    """The errors' peak does not move with x at all."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 2, 300)
    frame = pd.DataFrame({"x": x + 100, "y": x * rng.exponential(size=300) - 0.3})
    settings = BRIEF | {
        "draws": 100,
        "k": 2,
        "margins": "none",
        "prior": {"kind": "shrinkage", "strength": 1},
    }
    with warnings.catch_warnings(action="ignore"):  # of short chains
        model = FactorialMixture(target="y", **settings).fit(frame)
    line, centred = stats.linregress(x, frame.y), x - x.mean()
    sandwich = np.linalg.norm(centred * (frame.y - line.intercept - line.slope * x)) / (centred @ centred)
    slopes = model.posterior_draws()["coefficient[y, x]"]
    assert slopes.mean() == pytest.approx(line.slope, abs=sandwich / 3)
    assert slopes.std() == pytest.approx(sandwich, rel=0.2)
    means = model.predict_columns(pd.DataFrame({"x": [100.5, 102]}), "y").y_mean
    assert means.tolist() == pytest.approx(line.intercept + line.slope * np.array([0.5, 2]), abs=0.1)
