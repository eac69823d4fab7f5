from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import cumulative_simpson, simpson
from scipy.stats import kstest, norm

from fmog_cli.inference import prediction
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.dense import engine as conditioning
from fmog_cli.inference.prediction import impute, predict
from fmog_cli.inference.queries import RowError, log_density, sample
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Budgeted, Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.model.regression import Arrows, Regression
from tests import oracles

NAN = np.nan
PARENTS = {"a": ("d",), "c": ("a",)}

families = pytest.mark.parametrize("family", oracles.FAMILIES)
with_and_without_margins = pytest.mark.parametrize("margins", ["", "abd"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drawn(density, n_rows, rng):
    return sample(density, n_rows, rng, np.array([NAN] * 4 + [1.5] * (len(density.inputs) - 4)))


@families
def test_answers_equal_enumeration(family, rng):
    density = oracles.random_density(rng, family)
    names, mixture = next(iter(density.components.items()))
    own, complete = density.graph.positions(names), drawn(density, 20, rng)
    values, centre, scale = (
        oracles.with_blanks(complete, 0.5, rng),
        density.scaling.centre,
        density.scaling.scale,
    )
    values[:, 1] = complete[:, 1]
    found, filled = predict(density, values, ["b"]), impute(density, values * [1, NAN, 1, 1])

    for row, latent in enumerate(density.scaling.apply(values * [1, NAN, 1, 1])[:, own]):
        weights, means, covariances = oracles.conditionals(mixture, latent)
        blanks = np.array(own)[np.isnan(latent)]
        means, at = centre[blanks] + scale[blanks] * means, blanks.tolist().index(1)
        np.testing.assert_allclose(filled[row, blanks], weights @ means, atol=1e-10)
        b = norm(means[:, at], scale[1] * np.sqrt(covariances[:, at, at]))
        assert found.mean[row, 0] == pytest.approx(weights @ b.mean(), abs=1e-10)
        assert found.sd[row, 0] ** 2 == pytest.approx(
            weights @ b.moment(2) - found.mean[row, 0] ** 2, rel=1e-9
        )
        assert found.cdf[row, 0] == pytest.approx(weights @ b.cdf(values[row, 1]), abs=1e-10)
        np.testing.assert_allclose(b.cdf(found.quantiles[row].T) @ weights, [0.05, 0.5, 0.95], atol=1e-10)
    np.testing.assert_array_equal(
        filled[:, 0][~np.isnan(values[:, 0])], values[:, 0][~np.isnan(values[:, 0])]
    )


@families
@pytest.mark.parametrize(("target", "parents"), [("b", None), ("d", None), ("b", PARENTS), ("c", PARENTS)])
def test_with_margins_and_regressors_answers_equal_integrals_of_the_density(family, target, parents, rng):
    density = oracles.random_density(rng, family, "abcd", parents)
    column, row = "abcd".index(target), drawn(density, 1, rng)
    row[0, 1 if target == "c" else 2] = NAN
    grid = np.tile(row, (40_001, 1))
    y = grid[:, column] = row[0, column] + 2 * np.sinh(np.linspace(-7, 7, len(grid)))
    rest = np.where(np.arange(row.shape[1]) == column, NAN, row)
    p = np.exp(log_density(density, grid) - log_density(density, rest))

    found, cdf, mean = (
        predict(density, row, [target]),
        cumulative_simpson(p, x=y, initial=0),
        simpson(p * y, x=y),
    )
    assert cdf[-1] == pytest.approx(1, abs=1e-7)
    assert found.mean.item() == pytest.approx(mean, abs=1e-5)
    assert found.sd.item() == pytest.approx(np.sqrt(simpson(p * (y - mean) ** 2, x=y)), rel=1e-5)
    assert found.cdf.item() == pytest.approx(cdf[len(y) // 2], abs=1e-7)
    np.testing.assert_allclose(np.interp(found.quantiles[0, 0], y, cdf), [0.05, 0.5, 0.95], atol=1e-6)
    assert impute(density, rest)[0, column] == pytest.approx(found.mean.item(), abs=1e-10)


@families
@with_and_without_margins
def test_ninety_percent_intervals_cover(family, margins, rng):
    density = oracles.random_density(rng, family, margins)
    truth = drawn(density, 3000, rng)
    found = predict(density, oracles.with_blanks(truth, 0.2, rng), ["d", "b"])
    inside = (found.quantiles[..., 0] < truth[:, [3, 1]]) & (truth[:, [3, 1]] < found.quantiles[..., 2])
    np.testing.assert_allclose(inside.mean(axis=0), 0.9, atol=0.03)
    assert kstest(found.cdf[~np.isnan(found.cdf)], "uniform").pvalue > 0.001


@families
def test_conditional_draws_follow_the_conditional_distribution(family, rng):
    density = oracles.random_density(rng, family, "abd", {"c": ("a",)})
    given = drawn(density, 1, rng)[0] * [1, NAN, NAN, NAN, 1]
    rows = sample(density, 5000, rng, given)
    assert (rows[:, [0, 4]] == given[[0, 4]]).all()
    for targets in ["b", "c", "d"], ["b"], ["c"]:  # alone, and then given each other
        for cdf in predict(density, rows, targets, []).cdf.T:
            assert kstest(cdf, "uniform").pvalue > 0.001


@with_and_without_margins
@pytest.mark.parametrize("distance", [50, -1e6, 1e90])
def test_a_far_row_gets_the_answers_of_enumeration(distance, margins, rng):
    density = oracles.random_density(rng, "coupled", margins)
    values = density.scaling.undo(np.array([[distance, NAN, 0, NAN], [NAN, 0, distance, distance]]))
    np.testing.assert_allclose(log_density(density, values), oracles.score(density, values), rtol=1e-9)

    found, filled = predict(density, values, ["b"]), impute(density, values)
    if not margins:
        mixture, row = density.components["b", "c", "a"], np.array([NAN, 0, distance])
        weights, means, _ = oracles.conditionals(mixture, row)
        b = density.scaling.centre[1] + density.scaling.scale[1] * means[:, 0]
        if abs(distance) < 1e8:
            assert found.mean[0, 0] == pytest.approx(weights @ b, rel=1e-4)
        else:  # rounding hides the weights of b's own levels
            assert np.clip(found.mean[0, 0], *np.sort(b[weights > 0])[[0, -1]]) == pytest.approx(
                found.mean[0, 0]
            )
    assert filled[0, 1] == pytest.approx(found.mean[0, 0], rel=1e-4)
    assert (np.diff(found.quantiles) > -1e-14 * np.abs(found.quantiles[..., 1:])).all()
    reach = found.sd + 1e-9 * np.abs(found.mean)  # a median is within one standard deviation of the mean
    assert (np.abs(found.quantiles[..., 1] - found.mean) <= reach).all()
    for answers in filled, sample(density, 2, rng, values[1]):
        assert np.abs(density.scaling.apply(answers)).max() < (1e100 if margins else 10 * abs(distance))


def test_a_target_with_an_unknown_parent_and_no_margins_is_exact():
    arrows = Arrows(("a", "b"), ("x",), {"b": ("a",)})
    pool = Pool(Layout.factorial(1), np.zeros(1), np.eye(1))
    normal = Mixture(pool, Indicators.independent([np.zeros(1)]))
    regression = Regression(arrows, np.array([[0, 2.0], [0, 0], [1, 10]]))
    scaling = Scaling(np.array([0.5, 0]), np.array([2.0, 3]))
    density = Density(
        Graph.of("ab", []), scaling, np.zeros(2), {("a",): normal, ("b",): normal}, {}, regression
    )

    found = predict(density, np.array([[NAN, 18, 1], [4, 18, 1], [NAN, 18, 1]]), ["b"])
    assert not found.is_simulated.any()
    np.testing.assert_allclose(found.mean[:, 0], [13, 18, 13], rtol=1e-12)
    np.testing.assert_allclose(found.sd[:, 0], [5, 3, 5], rtol=1e-12)
    np.testing.assert_allclose(found.quantiles[0, 0], norm(13, 5).ppf([0.05, 0.5, 0.95]), atol=1e-8)
    np.testing.assert_allclose(found.cdf[:, 0], norm.cdf([1, 0, 1]), atol=1e-10)
    np.testing.assert_array_equal(found.quantiles[0], found.quantiles[2])


@pytest.mark.parametrize("query", [log_density, impute, lambda *given: predict(*given, ["b"])])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, 0, 0, 0, NAN], "covariate 'x' is unknown"),
        ([NAN, 0, 1e200, NAN, 0], "in column 'c' is over"),
        ([0, 0, 1e200, 0, 0], "in column 'c' is over"),
    ],
)
def test_a_row_without_an_answer_is_refused_by_its_position(query, row, message, rng):
    with pytest.raises(RowError, match=message) as caught:
        query(oracles.random_density(rng, parents=PARENTS), np.array([[0.0] * 5, row]))
    assert caught.value.row == 1


def test_a_budgeted_mixture_answers_from_its_projected_covariances(rng):
    density = oracles.random_density(rng)
    (names, mixture), _ = density.components.items()
    covariance = mixture.pool.covariance.copy()
    covariance[0, 2] = covariance[2, 0] = 5.0
    broken = Mixture(
        replace(mixture.pool, covariance=covariance), mixture.indicators, Budgeted(np.array([[1, 1, 1]]))
    )

    means, covariances = broken.pool.gaussians(broken.pool.layout.all_levels())
    listed = np.einsum("cij,cd->cidj", budgeted.project(covariances, density.floor[:3]), np.eye(12))
    pool = Pool(Layout((3,), (12,)), means.ravel(), listed.reshape(36, 36))
    ordinary = Mixture(pool, Indicators.independent([mixture.indicators.log_prior()]))
    one, other = (
        replace(density, components=density.components | {names: own}) for own in (broken, ordinary)
    )

    values = oracles.with_blanks(drawn(other, 60, rng), 0.4, rng)
    for query in log_density, impute, lambda *given: predict(*given, ["c"]).quantiles:
        np.testing.assert_allclose(query(one, values), query(other, values), rtol=1e-8, atol=1e-8)


def test_beyond_the_listed_configurations_a_score_with_blanks_is_a_bound(rng, monkeypatch):
    density = oracles.random_density(rng)
    (names, mixture), _ = density.components.items()
    kept = replace(
        density,
        components=density.components | {names: replace(mixture, inference=Budgeted(np.array([[0, 0, 0]])))},
    )
    monkeypatch.setattr(budgeted, "MAX_LISTED", 8)
    values = drawn(density, 50, rng) * [1, NAN, 1, 1]
    assert (log_density(kept, values) < log_density(density, values)).all()
    assert not log_density(kept, values * NAN).any()


def test_batches_and_threads_change_no_answer(rng, monkeypatch):
    density = oracles.random_density(rng, "coupled", "ab")
    values = oracles.with_blanks(drawn(density, 100, rng), 0.3, rng)
    whole = impute(density, values)
    monkeypatch.setattr(prediction, "_MOST_ROWS", 30)
    monkeypatch.setattr(conditioning, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(budgeted, "_CELLS_AT_ONCE", 9)
    np.testing.assert_allclose(impute(density, values), whole, rtol=1e-11)
    np.testing.assert_array_equal(impute(density, values, 3), impute(density, values))
