import json
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from fmog_cli import load
from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits, typed
from tests.storage.test_damage import VALUES, slots

TYPED, BOUNDED = fits.SAMPLES / "typed-v2.json", fits.SAMPLES / "bounded-v2.json"
PARTICLES = {"k": 2, "indicators": "independent", "prior": "experts", "inference": "particles", "budget": 4}


@pytest.mark.parametrize(
    "settings",
    [{"kind": "lcm"}, {"kind": "gaussian", "covariates": ("nominal",)}, PARTICLES | {"margins": "flexible"}],
    ids=["lcm", "a covariate", "particles"],
)
def test_a_typed_model_comes_back_whole(tmp_path, settings):
    table = typed.table(100)[["plain", "integer", "binary", "bounded", "ordinal", "nominal"]]
    model = typed.fit(table, max_iter=3, **settings)
    save_model(tmp_path / "m.json", model)
    loaded = load_model(tmp_path / "m.json").density
    assert (loaded.graph, loaded.types, loaded.arrows) == (
        model.density.graph,
        model.density.types,
        model.density.arrows,
    )
    scores = [log_density(density, table.to_numpy()) for density in (loaded, model.density)]
    np.testing.assert_allclose(*scores, rtol=1e-10)


@pytest.mark.parametrize(
    ("sample", "table"), [(TYPED, "penguins"), (BOUNDED, "fire")], ids=["typed", "bounded"]
)
def test_format_2_still_gives_its_training_score(fmog, sample, table):
    fmog(f"score {sample} {fits.ROOT / 'data' / table}.csv -o s.csv")
    assert pd.read_csv("s.csv").log_density.mean() == pytest.approx(
        load_model(sample).record.train_loglik, abs=1e-6
    )


def test_format_3_still_gives_its_weighted_training_score_and_is_written_back_whole(tmp_path):
    sample, table = fits.SAMPLES / "ensemble-v3.json", pd.read_csv(fits.ROOT / "data" / "penguins.csv")
    model = load_model(sample)
    assert (model.roles.weights, model.record.graph_was_learnt) == ("year", True)
    assert model.record.searches[0].chosen.members
    assert load(sample).score(table.dropna(subset="bill_depth_mm")) == pytest.approx(
        model.record.train_loglik
    )
    save_model(tmp_path / "m.json", model)
    assert load_model(tmp_path / "m.json").record == model.record


DAMAGE = {
    "two that were seen": lambda types: types["sex"].update(counts=[0, 5]),
    "distinct categories": lambda types: types["sex"].update(categories=["a", "a"]),
    "a count each": lambda types: types["species"]["counts"].pop(),
    "thresholds of 'species'": lambda types: types["species"]["thresholds"].pop(),
    "thresholds of 'year'": lambda types: types["year"]["thresholds"][0].reverse(),
    "bounds of 'flipper_length_mm'": lambda types: types["flipper_length_mm"].update(upper=-1),
    "bounds of 'flipper_length_mm' are not whole": lambda types: types["flipper_length_mm"].update(lower=0.5),
    "latent coordinates": lambda types: types["species"]["categories"].__setitem__(0, "Emperor"),
    "'continuous', 'integer'": lambda types: types["sex"].update(type="binary"),
    "a column or a covariate": lambda types: types.pop("island"),
    "types' latent": lambda types: types.update(height={"type": "integer"}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_type_is_refused_with_the_cause(tmp_path, cause):
    document = json.loads(TYPED.read_text())
    DAMAGE[cause](document["types"])
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "m.json")


def test_an_edited_type_is_refused_or_gives_finite_scores(tmp_path):
    rng, row = random.Random(0), np.array([[0, 1, 2, 190, 18, 1]], dtype=float)
    for _ in range(150):
        document = json.loads(TYPED.read_text())
        holder, key = rng.choice(list(slots(document["types"])))
        holder[key] = rng.choice(VALUES)
        (tmp_path / "m.json").write_text(json.dumps(document))
        with suppress(InputError):
            assert np.isfinite(log_density(load_model(tmp_path / "m.json").density, row)), (key, holder)
