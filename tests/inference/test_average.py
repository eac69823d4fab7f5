from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from fmog_cli.inference import average
from fmog_cli.inference.average import one_draw
from fmog_cli.inference.prediction import cell_p_values, impute, predict
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.draws import Draws, parameters_of
from tests import oracles, typed


def with_draws(mode):
    """Three draws, whose centres are far apart."""
    centres = mode.scaling.centre + np.outer([-1, 0.5, 2], mode.scaling.scale)
    parts = [replace(mode, scaling=replace(mode.scaling, centre=centre)) for centre in centres]
    return replace(mode, draws=Draws.of(mode, np.array([list(map(parameters_of, parts))]))), parts


@pytest.fixture(params=[None, {"b": ("a",), "d": ("c",)}])
def case(request, monkeypatch):
    monkeypatch.setattr(average, "_CELLS_AT_ONCE", 400 if request.param is None else 50_000)
    rng = np.random.default_rng(0)
    density, parts = with_draws(oracles.random_density(rng, "coupled", "b", request.param))
    given = np.where(np.array(density.inputs) == "x", 1.0, np.nan)
    return density, parts, sample(parts[1], 12, rng, given)


def weights(parts, values):
    return softmax([log_density(part, values) for part in parts], axis=0)


def test_a_score_is_the_log_of_the_mean_density(case):
    density, parts, rows = case
    for names in ((), ("b",)):
        expected = logsumexp([log_density(part.intervened(names), rows) for part in parts], axis=0, b=1 / 3)
        np.testing.assert_allclose(log_density(density.intervened(names), rows), expected, atol=1e-5)


def test_distributions_are_mixed_by_each_draws_density_of_the_known_cells(case):
    density, parts, rows = case
    given = rows.copy()
    given[:, 3] = np.nan
    own, w = [predict(part, rows, ["d"]) for part in parts], weights(parts, given)[:, :, None]
    found = predict(density, rows, ["d"], [0.1])
    np.testing.assert_allclose(found.mean, np.sum(w * [part.mean for part in own], axis=0), atol=1e-5)
    np.testing.assert_allclose(found.cdf, np.sum(w * [part.cdf for part in own], axis=0), atol=1e-5)
    np.testing.assert_allclose(impute(density, given)[:, 3], found.mean[:, 0])
    tails = np.minimum(found.cdf, 1 - found.cdf)[:, 0]
    np.testing.assert_allclose(cell_p_values(density, rows)[:, 3], 2 * tails, atol=1e-9)

    given[:, 3] = found.quantiles[:, 0, 0]
    np.testing.assert_allclose(predict(density, given, ["d"]).cdf, 0.1, atol=1e-6)


def filled_by_draws(density, rows, rng):
    return sample(one_draw(density, rng), 1, rng, rows)


def test_a_plain_list_of_densities_serves_as_draws(case):
    density, parts, rows = case
    rows[::2, 1], listed = np.nan, replace(density, draws=parts)
    for query in log_density, impute, lambda *asked: predict(*asked, ["d"]).quantiles:
        np.testing.assert_allclose(query(listed, rows[:4]), query(density, rows[:4]), atol=1e-5)
    drawn = [filled_by_draws(one, rows, np.random.default_rng(0)) for one in (listed, density)]
    np.testing.assert_allclose(*drawn, atol=1e-5)


def test_every_answer_weights_the_chains_but_their_traces_stay_whole():
    density, parts = with_draws(oracles.random_density(np.random.default_rng(0)))
    chains = np.array([[parameters_of(part)] * 8 for part in parts])
    stacked = replace(density, draws=replace(Draws.of(density, chains), weights=(0.2, 0.001, 0.799)))
    listed, rng = replace(density, draws=[parts[0], *[parts[2]] * 4]), np.random.default_rng(0)
    rows = sample(parts[1], 5, rng)
    rows[:, 3] = np.nan
    for query in log_density, impute, lambda *asked: predict(*asked, ["d"]).quantiles:
        np.testing.assert_allclose(query(stacked, rows), query(listed, rows), atol=1e-4)
    centres = [average.one_draw(stacked, rng).scaling.centre[0] for _ in range(200)]
    shares = [np.isclose(centres, part.scaling.centre[0], atol=1e-4).mean() for part in parts]
    assert shares == pytest.approx([0.2, 0, 0.8], abs=0.08)
    assert stacked.draws.traces(lambda draw: draw.scaling.centre).shape == (4, 3, 8)


def test_samples_follow_the_predictions_in_any_order(case):
    density, _, rows = case
    rows[:, 3], rows[::2, 1] = np.nan, np.nan
    drawn = sample(density, 4000, np.random.default_rng(1), rows[:4]).reshape(4, 4000, -1)
    np.testing.assert_array_equal(drawn[:, -1, 0], rows[:4, 0])
    below = drawn[:, :2000, 3] < predict(density, rows[:4], ["d"], [0.3]).quantiles[:, 0]
    np.testing.assert_allclose(below.mean(axis=1), 0.3, atol=0.04)


def test_class_probabilities_are_in_proportion_to_the_scores():
    density, _ = with_draws(typed.density(["nominal", "plain"]))
    rows = np.column_stack([np.arange(3.0), np.full(3, 2.5)])
    (found, *_) = predict(density, rows, ["nominal"]).classes["nominal"]
    np.testing.assert_allclose(found, softmax(log_density(density, rows)), atol=1e-9)


def test_all_the_rows_of_an_imputation_share_one_draw():
    density, parts = with_draws(oracles.random_density(np.random.default_rng(0)))
    rng, blanks = np.random.default_rng(0), np.full((4000, 4), np.nan)
    means = np.array([filled_by_draws(density, blanks, rng)[:, 3].mean() for _ in range(12)])
    gaps = np.abs(means[:, None] - [impute(part, blanks[:1])[0, 3] for part in parts])
    assert gaps.min(axis=1).max() < 0.15 * density.scaling.scale[3]
    assert set(gaps.argmin(axis=1)) == {0, 1, 2}
