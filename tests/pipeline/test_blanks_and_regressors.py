import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from fmog_cli.model.regression import Arrows
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits

PRIOR = {"strength": 1, "ridge": 0.1}
MODELS = [
    {"estimator": "ml", "init": "lvm", "starts": 1},
    {"indicators": "coupled", "classes": 2, "prior": PRIOR},
    {"indicators": "shared", "margins": "flexible", "k": 3, "prior": PRIOR},
    {"kind": "lvm"},
    {"kind": "gaussian"},
    {"kind": "gmm", "k": 2, "starts": 6},  # two levels for three modes have several maxima
]
ARROWS = Arrows(("a", "b", "c"), ("x",), {"c": ("a",)})


def with_blanks(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


def mixed_table(n_rows):
    """a = 2 x + e, b = -x + e and c = 0.5 a + e, with planted errors."""
    errors, x = fits.draw(fits.planted(), n_rows), np.random.default_rng(2).normal(10, 2, n_rows)
    return pd.DataFrame({"a": 2 * x + errors.a, "b": errors.b - x, "c": x + errors.a / 2 + errors.c, "x": x})


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_a_fifth_of_the_cells_blank_costs_little(settings):
    train, test = fits.draw(fits.planted(), 3000), fits.draw(fits.planted(), 5000, seed=1).to_numpy()
    whole, holed = (
        fits.fit(table, fits.CHAIN, tol=1e-6, **settings) for table in (train, with_blanks(train, 0.2))
    )
    assert holed.record.status == "converged"
    assert log_density(holed.density, test).mean() > log_density(whole.density, test).mean() - 0.04


def test_the_gaussian_of_monotone_blanks_has_its_closed_form():
    table = fits.uci("wine", "total_phenols flavanoids")
    table.loc[table.total_phenols > 2.5, "flavanoids"] = np.nan
    slope, intercept = np.polyfit(*table.dropna().to_numpy().T, 1)
    model = fits.fit(table, kind="gaussian")
    ((names, mixture),) = model.density.components.items()
    mean = model.density.to_errors(mixture.pool.mean[None, [names.index(name) for name in table]])[0]
    assert mean[1] == pytest.approx(intercept + slope * table.total_phenols.mean(), abs=1e-4)
    assert model.record.trace[-1] == pytest.approx(model.record.train_loglik, abs=1e-5)


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_planted_coefficients_are_recovered_and_saved(settings, tmp_path):
    table = mixed_table(3000)
    model = fits.fit(table, fits.CHAIN, arrows=ARROWS, **settings)
    assert model.record.status == "converged"
    expected = [[0, 0, 0.5], [0, 0, 0], [0, 0, 0], [2, -1, 0]]
    np.testing.assert_allclose(model.density.regression.coefficients, expected, atol=0.1)
    save_model(tmp_path / "m.json", model)
    score = log_density(load_model(tmp_path / "m.json").density, table.to_numpy()).mean()
    assert score == pytest.approx(model.record.train_loglik, abs=1e-10)


def test_joint_coefficients_beat_least_squares_on_errors_with_two_modes():
    table = mixed_table(400)
    joint = fits.fit(table, fits.CHAIN, arrows=ARROWS, estimator="ml", regression="linear")
    ordinary = fits.fit(table, [], arrows=ARROWS, kind="gaussian").density.regression
    after = fits.fit(
        pd.DataFrame(ordinary.errors(table.to_numpy()).lower, columns=list("abc")), fits.CHAIN, estimator="ml"
    )
    assert joint.record.trace[-1] == pytest.approx(joint.record.train_loglik, abs=1e-4)
    assert joint.record.train_loglik > after.record.train_loglik + 1e-3


def test_the_default_fit_takes_blanks_and_regressors_together():
    table = mixed_table(300)
    table[["b", "c"]] = with_blanks(table[["b", "c"]], 0.2)
    model = fits.auto(table, fits.CHAIN, arrows=ARROWS, effort="low")
    assert all(
        trial.score or trial.failure.startswith("Not tried") for trial in model.record.searches[0].trials
    )
    assert model.density.regression.of_column(0)["x"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("algorithm", ["icf", "relaxed", "sequential"])
def test_the_talks_algorithms_refuse_blanks_and_name_one_that_takes_them(algorithm):
    with pytest.raises(InputError, match=r"takes no blanks\. Use algorithm: direct"):
        fits.fit(with_blanks(fits.draw(fits.planted(), 50), 0.1), algorithm=algorithm)


def test_a_column_that_its_regressors_determine_is_refused_by_name():
    table = mixed_table(50).assign(b=lambda t: 3 * t.x + 1)
    with pytest.raises(InputError, match="'b' and its regressors x are linearly dependent"):
        fits.fit(table, fits.CHAIN, arrows=ARROWS)


def test_a_covariate_that_one_row_has_does_not_stop_the_search():
    table = mixed_table(200).assign(rare=np.arange(200) == 7)[["a", "x", "rare"]]
    model = fits.auto(table, arrows=Arrows(("a",), ("x", "rare"), {}))
    assert all(trial.failure is None for trial in model.record.searches[0].trials)
