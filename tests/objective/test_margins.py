import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmog_cli.inference.queries import log_density
from fmog_cli.model.cells import Cells
from fmog_cli.objective import encoding
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder
from fmog_cli.objective.splines import pilot
from fmog_cli.objective.splines.pilot import Spline, fit_spline
from fmog_cli.storage.model_file import save_model
from tests import fits, oracles

ONE_LEVEL = {"k": 1, "margins": "flexible", "prior": {"strength": 1, "ridge": 0.01}}


def test_the_fitted_transform_is_the_saved_one():
    rng = np.random.default_rng(0)
    rows = rng.standard_t(3, size=(200, 2))
    splines = tuple(fit_spline(column, np.ones(len(column)), 0.01, 8) for column in rows.T)
    theta = rng.normal(0, 0.3, (2, 8))
    found = Encoder(Batch.of(rows), splines).at(theta).rows
    for spline, own, x, z in zip(splines, theta, rows.T, found.T, strict=True):
        np.testing.assert_allclose(spline.margin(own).apply(x), z, atol=1e-12)
        np.testing.assert_allclose(spline.margin(own).undo(z), x, atol=1e-11)


@pytest.mark.parametrize("n_regressors", [0, 2])
def test_the_curvature_is_the_gauss_newton_matrix_of_the_saved_margins(n_regressors, monkeypatch):
    monkeypatch.setattr(encoding, "_ROWS_AT_ONCE", 25)
    rng = np.random.default_rng(0)
    rows, regressors = rng.standard_t(3, size=(60, 3)), rng.normal(size=(60, 3, n_regressors))
    weights = rng.uniform(0.5, 2, len(rows))
    splines = (
        fit_spline(rows[:, 0], weights, 0.01, 4),
        Spline.identity(4),
        fit_spline(rows[:, 2], weights, 0.01, 4),
    )
    rows[:5, 0] = np.nan
    encoder = Encoder(Batch(Cells.of(rows), rows, regressors, weights, np.arange(len(rows))), splines)
    transforms, precision = rng.normal(0, 0.1, encoder.origin.shape), np.eye(3) + 0.3

    def z_and_log_slopes(flat):
        theta, delta = np.hsplit(flat.reshape(transforms.shape), [4])
        pairs = list(zip(map(Spline.margin, splines, theta), encoder.batch.errors(delta).T, strict=True))
        return np.nan_to_num([[m.apply(x) for m, x in pairs], [np.log(m.slope(x)) for m, x in pairs]])

    moving = np.arange(transforms.size).reshape(3, -1)[encoder.moving].ravel()
    steps, flat = 1e-6 * np.eye(transforms.size)[moving], transforms.ravel()
    d_z, d_log = np.stack([z_and_log_slopes(flat + h) - z_and_log_slopes(flat - h) for h in steps], -1) / 2e-6
    expected = np.einsum("r,ira,ij,jrb->ab", weights, d_z, precision, d_z)
    expected += np.einsum("r,ira,irb->ab", weights, d_log, d_log)
    expected += np.diag(moving % transforms.shape[1] < 4)
    assert len(encoder.moving) == (3 if n_regressors else 2)
    np.testing.assert_allclose(encoder.at(transforms).curvature(precision, None), expected, atol=1e-4)


def test_a_knots_bend_is_the_curvature_of_its_bounded_slope():
    log_slopes = np.linspace(-3, 3, 13)
    slopes, rates = pilot.bounded_slopes(log_slopes, 0.5)
    expected = oracles.finite_differences(lambda at: pilot.bounded_slopes(at, 0.5)[1].sum(), log_slopes)
    np.testing.assert_allclose(rates * pilot.rate_growth(slopes, rates), expected, atol=1e-7)


def test_a_pilot_on_groups_of_values_is_as_good_as_one_on_every_value(monkeypatch):
    values = stats.zscore(np.random.default_rng(0).lognormal(size=3000))
    grouped = fit_spline(values, np.ones(len(values)), 1e-4, 4).margin(np.zeros(4))
    monkeypatch.setattr(pilot, "_GROUPS", len(values))
    whole = fit_spline(values, np.ones(len(values)), 1e-4, 4).margin(np.zeros(4))
    np.testing.assert_allclose(grouped.apply(values), whole.apply(values), atol=0.01)


@pytest.mark.parametrize(
    "truth", [stats.lognorm(1.5), stats.cauchy(), stats.uniform(), stats.norm()], ids=lambda d: d.dist.name
)
def test_one_column_is_fitted_nearly_as_well_as_by_its_true_density(truth):
    train, test = truth.rvs(1000, random_state=0), truth.rvs(5000, random_state=1)
    model = fits.auto(pd.DataFrame({"a": train}), **ONE_LEVEL)
    assert log_density(model.density, test[:, None]).mean() > truth.logpdf(test).mean() - 0.06


def test_a_joint_fit_finds_the_scale_on_which_a_relation_is_linear():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2, 1500))
    logs = np.column_stack([z[0] / 2, z[0] + z[1] / 30])
    model = fits.auto(pd.DataFrame(np.exp(logs[:1000]), columns=["radius", "area"]), **ONE_LEVEL)
    truth = stats.norm.logpdf(z[:, 1000:]).sum(axis=0) + np.log(2 * 30) - logs[1000:].sum(axis=1)
    assert np.median(log_density(model.density, np.exp(logs[1000:])) - truth) > -0.1


@pytest.mark.parametrize(
    "settings",
    [
        {
            "k": 6,
            "indicators": "shared",
            "margins": "flexible",
            "prior": {"strength": 5, "ridge": 0.01},
            "tol": 1e-4,
        },
        {"k": 2, "indicators": "shared", "margins": "flexible", "estimator": "ml", "tol": 1e-4},
    ],
    ids=["map", "ml"],
)
def test_no_tie_of_the_raw_glass_table_becomes_a_spike(settings):
    table = fits.uci("glass", "RI Na Mg Al Si K Ca Ba Fe")
    model = fits.auto(table, **settings)
    assert set(model.density.margins) == set(table)
    assert any("spike on" in warning and "Ba, Fe" in warning for warning in model.record.warnings)
    for name, values in table.items():
        step = np.median(np.diff(np.unique(values)))
        alone = table[[name]].reindex(columns=table.columns).to_numpy()
        given_rest = log_density(model.density, table.to_numpy()) - log_density(
            model.density, table.assign(**{name: np.nan}).to_numpy()
        )
        assert step * np.exp(log_density(model.density, alone).max()) < 1.5
        # A Gaussian fitted to a whole step peaks at 1.38, and a small level may overfit its own rows.
        assert step * np.exp(np.median(given_rest)) < 1.5
        assert step * np.exp(given_rest.max()) < 4


def test_the_model_file_does_not_grow_with_the_rows_or_hold_any(tmp_path):
    sizes = []
    for n_rows in (1000, 20_000):
        table = pd.DataFrame({"a": np.random.default_rng(0).gamma(2.0, size=n_rows)})
        save_model(tmp_path / "m.json", fits.auto(table, **ONE_LEVEL))
        (column,) = json.loads((tmp_path / "m.json").read_text())["columns"]
        knots = np.array(column["margin"]["knots"]) * column["scale"] + column["centre"]
        assert np.abs(knots[:, None] - table.a.to_numpy()).min() > 1e-10
        sizes.append(len(knots))
    assert sizes[1] < 1.3 * sizes[0]
