"""Laws that hold for every family of indicators, with margins or without, and for averaged fits."""

import json

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load
from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits, oracles

PRIOR = {"strength": 5, "ridge": 0.3}
MODELS = [
    *(
        {"k": 2, "indicators": indicators, "margins": margins, "prior": PRIOR, "starts": 1, "tol": 1e-4}
        | ({"classes": 2} if indicators == "coupled" else {})
        for indicators in ("independent", "coupled", "shared")
        for margins in ("none", "flexible")
    ),
    {"indicators": "shared", "margins": "flexible", "prior": PRIOR},
]
NAMES = [f"{model['indicators']}, {model['margins']}, k {model.get('k', 'auto')}" for model in MODELS]


@pytest.fixture(scope="module")
def table():
    """`a` and `b` have three clusters and a skewed margin. `c` depends on `b` alone."""
    rng = np.random.default_rng(0)
    cluster, (a, b, c) = rng.integers(3, size=300), rng.normal(size=(3, 300))
    return pd.DataFrame({"a": np.exp(a / 4 + cluster), "b": b + 5 * (cluster == 1), "c": c + b / 2})


@pytest.fixture(scope="module", params=MODELS, ids=NAMES)
def model(request, table):
    return fits.auto(table, fits.CHAIN, **request.param)


def axis(model, table, name, order):
    """Gauss-Legendre nodes and weights, on pieces that end at the knots and reach far into the tails."""
    density, at = model.density, list(table).index(name)
    inner = density.margins[name].knots if density.margins else np.linspace(-2, 4, 30)
    tail = np.geomspace(0.01, 300, 10)
    ends = (
        density.scaling.centre[at]
        + density.scaling.scale[at] * np.r_[inner[0] - tail[::-1], inner, inner[-1] + tail]
    )
    nodes, weights = np.polynomial.legendre.leggauss(order)
    halves = np.diff(ends)[:, None] / 2
    return (ends[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()


def test_the_density_integrates_to_one(model, table):
    points, weights = zip(*(axis(model, table, name, 2) for name in "abc"), strict=True)
    grid = np.stack(np.meshgrid(*points, indexing="ij"), axis=-1)
    density = np.exp(log_density(model.density, grid.reshape(-1, 3))).reshape(grid.shape[:3])
    assert np.einsum("abc,a,b,c", density, *weights) == pytest.approx(1, abs=1e-3)


def test_a_blank_is_integrated_out(model, table):
    b, weights = axis(model, table, "b", 20)
    rows = np.column_stack([np.full_like(b, 2.0), b, np.full_like(b, 0.5)])
    integral = np.exp(log_density(model.density, rows)) @ weights
    assert np.log(integral) == pytest.approx(
        log_density(model.density, np.array([[2, np.nan, 0.5]]))[0], abs=1e-6
    )


def test_the_model_comes_back_whole_from_its_file(model, table, tmp_path):
    save_model(tmp_path / "m.json", model)
    loaded = load_model(tmp_path / "m.json")
    assert (loaded.plan, loaded.record) == (model.plan, model.record)
    assert log_density(loaded.density, table.to_numpy()).mean() == pytest.approx(
        model.record.train_loglik, abs=1e-11
    )


def test_the_trace_never_falls_and_a_far_outlier_has_its_true_score(model):
    assert model.record.status == "converged"
    assert np.diff(model.record.trace).min() > -1e-12
    far = np.array([[1e6, -1e6, 1e6]])
    assert log_density(model.density, far) == pytest.approx(oracles.score(model.density, far), rel=1e-9)


def test_averaging_adds_levels_to_the_leading_clique_alone(table):
    model = fits.auto(table, fits.CHAIN, **MODELS[-1])
    (search,), (mixture,) = model.record.searches, model.density.components.values()
    assert search.chosen.members >= 4
    assert mixture.pool.layout.levels[0] > 9 * search.chosen.levels("a")
    assert mixture.pool.layout.levels[1] == search.chosen.levels("c")


def test_coupling_finds_what_independent_indicators_cannot():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(400, 3)) + 8 * rng.integers(2, size=(400, 1)), columns=list("abc"))
    coupled = fits.fit(table, indicators="coupled", classes=2, prior=PRIOR)
    truth = -3 * np.log(2 * np.pi * np.e) / 2 - np.log(2)
    assert coupled.record.train_loglik == pytest.approx(truth, abs=0.1)
    assert fits.fit(table, prior=PRIOR).record.train_loglik < truth - 0.3


def test_the_partition_takes_the_largest_clique_first_and_breaks_ties_by_name():
    edges = ["ab", "cd", "de", "ce", "ef", "fg", "eg", "bc"]
    for nodes in ("abcdefg", "gfedcba"):
        assert Graph.of(nodes, map(tuple, edges)).partition == (("c", "d", "e"), ("a", "b"), ("f", "g"))


@pytest.mark.slow
def test_a_long_table_is_grown_and_its_saved_model_gives_every_answer(tmp_path):
    rng = np.random.default_rng(0)
    x, a, c, noise = rng.normal(size=(4, 3500))
    c += a
    frame = pd.DataFrame({"a": a, "b": np.sin(a * c) + 0.1 * noise + 2 * x, "c": c, "x": x})
    training, test = frame[:3000], frame[3000:]
    FactorialMixture(covariates=["x"], effort="low").fit(training).save(tmp_path / "m.json")
    saved = json.loads((tmp_path / "m.json").read_text())
    assert max(len(indicator["weights"]) for indicator in saved["indicators"]) > 100
    assert "reductions" not in saved["fit"]

    model = load(tmp_path / "m.json")
    assert model.score(test) > -1.5 * np.log(2 * np.pi * np.e) - np.log(0.1) - 0.4
    predicted = model.predict_columns(test, "b")
    assert np.median(np.abs(predicted.b_q50 - test.b)) < 0.09
    assert np.mean((predicted.b_q05 < test.b) & (test.b < predicted.b_q95)) == pytest.approx(0.9, abs=0.06)
    assert np.median(np.abs(model.impute(test.assign(b=np.nan)).b - test.b)) < 0.1
    drawn = model.sample(500, given={"x": 0})
    assert np.median(np.abs(drawn.b - np.sin(drawn.a * drawn.c))) < 0.12
    slopes = model.estimates(training, resamples=10).query("kind == 'coefficient'").set_index("a")
    assert abs(slopes.estimate["b"] - 2) < 4 * slopes.se["b"] < 0.1
