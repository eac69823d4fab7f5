import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits

FROZEN = fits.SAMPLES / "model-v1.json"


@pytest.mark.parametrize("settings", [{"k": {"NO": 3, "=1+1": 1}}, {"kind": "lvm"}, {"kind": "gmm"}], ids=str)
def test_a_saved_model_comes_back_whole(tmp_path, settings):
    table = fits.draw(fits.planted(), 200).assign(d=np.random.default_rng(0).normal(size=200))
    table.columns = ["NO", "=1+1", 'é"', "010"]
    model = fits.fit(table, [("NO", "=1+1"), ("=1+1", 'é"')], **settings)
    save_model(tmp_path / "m.json", model)
    loaded = load_model(tmp_path / "m.json")

    assert (loaded.plan, loaded.record, loaded.density.graph) == (
        model.plan,
        model.record,
        model.density.graph,
    )
    np.testing.assert_array_equal(loaded.density.floor, model.density.floor)
    scores = [log_density(found.density, table.to_numpy()) for found in (loaded, model)]
    np.testing.assert_allclose(*scores, rtol=1e-13)


def test_a_pool_of_thousands_of_levels_comes_back_whole_from_a_compact_file(tmp_path):
    table, n_levels, rng = fits.draw(fits.planted(), 200), 8000, np.random.default_rng(0)
    model = fits.fit(table, fits.CHAIN, indicators="shared")
    ((names, small),) = model.density.components.items()
    pool = small.pool.of_levels(rng.integers(2, size=n_levels))
    pool = replace(pool, mean=pool.mean + rng.normal(size=len(pool.mean)))
    log_weights = [np.full(n_levels, -np.log(n_levels)), small.indicators.log_weights[1]]
    density = replace(model.density, components={names: Mixture(pool, Indicators.independent(log_weights))})
    save_model(path := tmp_path / "m.json", replace(model, density=density))

    scores = [log_density(found, table.to_numpy()) for found in (load_model(path).density, density)]
    np.testing.assert_allclose(*scores, rtol=1e-13)
    assert path.read_text().count("\n") == 1

    document = json.loads(path.read_text())
    document["edges"][-1]["covariances"][-1][-1] = 50.0
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="not positive definite"):
        load_model(path)


@pytest.mark.parametrize("name", ["model-v1.json", "mixture-v1.json"])
def test_format_1_still_gives_its_training_score(name):
    model = load_model(fits.SAMPLES / name)
    rows = fits.uci("heart", "age trestbps thalach oldpeak").to_numpy()
    assert log_density(model.density, rows).mean() == pytest.approx(model.record.train_loglik, abs=1e-10)
    assert model.record.status == "converged"


@pytest.mark.parametrize("name", ["pooled-v1.json", "mixed-v1.json"])
def test_format_1_with_margins_couplings_and_regressors_still_gives_its_training_score(name):
    model = load_model(fits.SAMPLES / name)
    rows = fits.uci("wine", " ".join(model.density.inputs)).to_numpy()
    assert log_density(model.density, rows).mean() == pytest.approx(model.record.train_loglik, abs=1e-10)
    assert model.density.margins
    assert model.record.searches[0].trials


DAMAGE = {
    "Upgrade fmog": lambda d: d.update(format_version=4),
    "not positive definite": lambda d: d["edges"][0]["covariances"][0].__setitem__(0, 50.0),
    "greater than 0": lambda d: d["columns"][0]["variances"].__setitem__(0, -1.0),
    "finite number": lambda d: d["columns"][0]["means"].__setitem__(0, float("nan")),
    "do not sum to 1": lambda d: d["indicators"][-1]["weights"].__setitem__(0, 0.999),
    "a mean and a variance": lambda d: d["columns"][0]["means"].pop(),
    "covariances": lambda d: d["edges"][0]["covariances"].pop(),
    "listed twice": lambda d: d["edges"].append(d["edges"][0]),
    "exactly one indicator": lambda d: d["indicators"].pop(),
    "not all joined": lambda d: d.update(
        indicators=[{"columns": [c["name"] for c in d["columns"]], "weights": [1]}]
    ),
    "not one of the modelled columns": lambda d: d["edges"][0].update(a="height"),
    "fit: Field required": lambda d: d.pop("fit"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_model_is_refused_with_the_cause(tmp_path, cause):
    document = json.loads(FROZEN.read_text())
    DAMAGE[cause](document)
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "m.json")


def test_a_truncated_model_is_refused(tmp_path):
    (tmp_path / "m.json").write_text(FROZEN.read_text()[:-200])
    with pytest.raises(InputError, match="not a valid model file"):
        load_model(tmp_path / "m.json")


def test_opening_a_model_loads_no_machinery_of_fitting():
    code = "import sys, fmog_cli.commands.model_input, fmog_cli.answers.questions; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {
        "sklearn",
        "fmog_cli.fitting.component_fitter",
        "scipy.optimize",
        "scipy.stats",
        "scipy.sparse",
        "scipy.cluster",
    }
    assert not heavy & set(loaded.split())
