from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.fitting.base import model_of
from fmog_cli.fitting.gradient import target_of
from fmog_cli.fitting.refit import refit, warm_fits
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.columns.categorical import Ordinal
from fmog_cli.model.columns.types import Types
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits

FIXED = {"k": 2, "margins": "flexible", "prior": {"strength": 5, "ridge": 0.3}, "starts": 1}
ARROWS = checked_arrows("yzg", ["x"], {}, Types({"g": Ordinal(tuple("abcd"))}))


def table(slope=2):
    rng = np.random.default_rng(0)
    (x, noise, other), mode = rng.normal(size=(3, 200)), rng.choice([-3, 3], 200)
    grade = np.digitize(x + other, [-1, 0, 1])
    return pd.DataFrame({"y": slope * x + noise + mode, "z": np.exp(other / 2) + mode, "g": grade, "x": x})


@pytest.mark.parametrize(
    "settings", [{"indicators": "shared"}, {"indicators": "coupled", "classes": 2}], ids=str
)
def test_a_saved_model_is_where_its_refit_starts_and_all_but_ends(tmp_path, settings):
    save_model(tmp_path / "m.json", fits.auto(table(), arrows=ARROWS, **FIXED, **settings))
    model, rows = load_model(tmp_path / "m.json"), fits.observed(table(), ARROWS)
    start = model_of(list(warm_fits(model, rows, Runtime())), model.density.graph, model.plan, 0)
    scores = log_density(model.density, rows.values)
    assert log_density(start.density, rows.values) == pytest.approx(scores, abs=1e-7)
    again = refit(model, rows, np.random.default_rng(0))
    assert log_density(again.density, rows.values).mean() == pytest.approx(scores.mean(), abs=0.03)


def test_a_refit_follows_other_rows_and_holds_the_structure():
    model = fits.auto(table(), arrows=ARROWS, indicators="shared", **FIXED)
    moved = refit(model, fits.observed(table(slope=2.5), ARROWS), np.random.default_rng(0)).density
    assert moved.regression.of_column(0)["x"] - model.density.regression.of_column(0)["x"] == pytest.approx(
        0.5, abs=0.05
    )
    assert np.array_equal(moved.margins["z"].knots, model.density.margins["z"].knots)
    assert [one.pool.layout for one in moved.components.values()] == [
        one.pool.layout for one in model.density.components.values()
    ]


def test_a_weight_of_two_equals_a_repeated_row_in_the_target_with_margins_and_regressors():
    model = fits.auto(table(), arrows=ARROWS, indicators="shared", **FIXED)
    (fit,), times = warm_fits(model, fits.observed(table(), ARROWS), Runtime()), 1 + np.arange(200) % 3
    batch = fit.problem.encoder.batch
    repeated = replace(batch.take(np.arange(200).repeat(times)), patterns=np.arange(times.sum()))
    targets = [
        target_of(replace(fit.problem, encoder=replace(fit.problem.encoder, batch=some)))
        for some in (replace(batch, weights=1.0 * times), repeated)
    ]
    point = targets[0].parameters.point(fit.solution.mixture, fit.transforms)
    one, other = (target.evaluate(point) for target in targets)
    assert one.value == pytest.approx(other.value, rel=1e-10)
    assert one.gradient == pytest.approx(other.gradient, rel=1e-7, abs=1e-7)
    assert targets[0].preconditioner(one)(one.gradient) == pytest.approx(
        targets[1].preconditioner(other)(one.gradient), rel=1e-5, abs=1e-7
    )


def test_a_row_with_no_weight_is_as_good_as_absent():
    model, rows = fits.auto(table(), arrows=ARROWS, kind="gaussian"), fits.observed(table(), ARROWS)
    weights = np.random.default_rng(1).poisson(size=200).astype(float)
    weighted, repeated = (
        log_density(refit(model, some, np.random.default_rng(0)).density, rows.values)
        for some in (replace(rows, weights=weights), rows.take(np.arange(200).repeat(weights.astype(int))))
    )
    assert weighted == pytest.approx(repeated, abs=0.01)
    assert np.abs(weighted - log_density(model.density, rows.values)).mean() > 0.05


@pytest.mark.parametrize("name", ["pooled-v1", "mixed-v1", "model-v1", "typed-v2", "bounded-v2"])
def test_a_model_of_an_earlier_release_is_refitted_from_its_file_alone(name):
    model, rng = load_model(fits.SAMPLES / f"{name}.json"), np.random.default_rng(0)
    given = np.where(
        np.isin(model.density.inputs, model.density.columns), np.nan, rng.integers(2, size=(300, 1))
    )
    rows = Rows(model.density.arrows, sample(model.density, 1, rng, given), {})
    again = refit(model, rows, rng)
    gain = log_density(again.density, rows.values) - log_density(model.density, rows.values)
    assert -0.1 < gain.mean() < 1
    assert not any(search.chosen.members for search in again.record.searches or ())
