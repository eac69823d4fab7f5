from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import simpson
from scipy.stats import norm

from fmog_cli.inference.distributions import Blend, Predictive
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.margin import Margin

KNOTS = np.linspace(-2, 2, 40)
ROUGH = Margin(KNOTS, np.random.default_rng(0).lognormal(0, 1, 40), -3.0, (0.7, 1.5), (-6.0, 9.0))
BOUNDED = Continuous(lower=-1.0, upper=2.5)

margins = pytest.mark.parametrize("margin", [None, ROUGH], ids=["plain", "rough"])


def mixtures(margin, column, n_gaussians=5, sds=(0.05, 2), spread=1.5, centres=(0.3, 0.3, 0.3)):
    rng, shape = np.random.default_rng(1), (len(centres), n_gaussians)
    weights = rng.dirichlet(np.ones(n_gaussians), len(centres))
    gaussians = rng.normal(0, spread, shape), np.exp(rng.uniform(*np.log(sds), shape))
    return Predictive(column, weights, *gaussians, margin, np.array(centres), 2.0)


def integrated(given, row):
    """The mean and the standard deviation, by a fine grid over each Gaussian."""
    t = np.linspace(-10, 10, 100_001)
    z = given.means[row, :, None] + given.sds[row, :, None] * t
    y = given.centre[row] + given.scale * (given.margin.undo(z) if given.margin else z)
    y, density = np.clip(y, given.column.lower, given.column.upper), norm.pdf(t)
    mean = given.weights[row] @ simpson(y * density, x=t)
    return mean, np.sqrt(given.weights[row] @ simpson((y - mean) ** 2 * density, x=t))


@margins
@pytest.mark.parametrize("column", [Continuous(), BOUNDED], ids=["free", "bounded"])
@pytest.mark.parametrize(
    "shape",
    [{}, {"sds": (1e-7, 0.02)}, {"sds": (2, 9)}, {"spread": 12}, {"centres": (-3.0, 0.0, 2.0)}],
    ids=["usual", "narrow", "wide", "far", "own centres"],
)
def test_moments_equal_integrals(margin, column, shape):
    given = mixtures(margin, column, **shape)
    expected = [integrated(given, row) for row in range(3)]
    np.testing.assert_allclose(np.transpose(given.moments()), expected, atol=3e-7)


@pytest.mark.parametrize("centres", [(0.3, 0.3), (0.0, 1.0)])
def test_thousands_of_gaussians_have_the_moments_of_their_parts(centres):
    given = mixtures(ROUGH, BOUNDED, 2000, (1e-3, 2), centres=centres)
    parts = Predictive(
        BOUNDED,
        np.ones((4000, 1)),
        given.means.reshape(-1, 1),
        given.sds.reshape(-1, 1),
        ROUGH,
        np.repeat(centres, 2000),
        2.0,
    )
    means, sds = np.reshape(parts.moments(), (2, 2, 2000))
    mean, sd = given.moments()
    np.testing.assert_allclose(mean, np.vecdot(given.weights, means), atol=1e-8)
    np.testing.assert_allclose(sd**2 + mean**2, np.vecdot(given.weights, sds**2 + means**2), atol=1e-8)


@pytest.mark.parametrize("n_gaussians", [1, 2, 64, 2000])
@pytest.mark.parametrize("sds", [(1e-4, 1e-3), (0.05, 2)], ids=["apart", "overlapping"])
@pytest.mark.parametrize("probability", [1e-12, 0.05, 0.5, 0.9, 1 - 1e-9])
def test_a_quantile_has_its_probability_in_the_lesser_tail(n_gaussians, sds, probability):
    given = mixtures(None, Continuous(), n_gaussians, sds)
    z, each = (given.quantile(probability)[:, None] - 0.3) / 2, norm(given.means, given.sds)
    tail = np.vecdot(given.weights, each.cdf(z) if probability <= 0.5 else each.sf(z))
    np.testing.assert_allclose(tail, min(probability, 1 - probability), rtol=1e-9)


def test_tails_keep_their_precision_far_out_and_a_blank_has_none():
    given = Predictive(Continuous(), *np.ones((3, 4, 1)), None, np.zeros(4), 1.0)
    values = np.array([-24, 26, 1e90, np.nan])
    np.testing.assert_allclose(given.tails(values), [norm.cdf(values, 1), norm.sf(values, 1)], rtol=1e-10)


@margins
def test_gaussians_of_no_weight_change_nothing(margin):
    given = mixtures(margin, BOUNDED)
    extra = {"weights": 0.0, "means": 1e30, "sds": 1e-9}
    padded = replace(
        given, **{name: np.insert(getattr(given, name), 0, extra[name], axis=1) for name in extra}
    )
    np.testing.assert_allclose(padded.moments(), given.moments(), rtol=1e-12)
    np.testing.assert_allclose(padded.quantile(0.4), given.quantile(0.4), rtol=1e-9)


@margins
def test_whole_numbers_have_the_moments_of_their_probabilities(margin):
    given, values = mixtures(margin, Integer(lower=0.0), centres=(-1.0, 0.4, 3.0)), np.arange(60.0)
    x = (values + 0.5 - given.centre[:, None]) / given.scale
    z = np.where(x < margin.bounds[1], margin.apply(x), np.inf) if margin else x
    at_most = np.einsum(
        "rc,rcv->rv", given.weights, norm.cdf(z[:, None], given.means[..., None], given.sds[..., None])
    )
    chances = np.diff(at_most, prepend=0)
    mean = chances @ values
    np.testing.assert_allclose(given.moments(), [mean, np.sqrt(chances @ values**2 - mean**2)], atol=1e-5)
    np.testing.assert_array_equal(given.typical(False), np.argmax(at_most >= 0.5, axis=1))


@pytest.mark.parametrize(
    "column", [Continuous(), BOUNDED, Integer(lower=0)], ids=["free", "bounded", "count"]
)
@pytest.mark.parametrize("probability", [1e-12, 0.3, 0.5, 0.95, 1 - 1e-12])
def test_a_blend_has_the_quantiles_of_its_gaussians_even_far_out(column, probability):
    whole = mixtures(None, column)
    means, sds = whole.means.reshape(-1, 1), whole.sds.reshape(-1, 1)
    parts = Predictive(column, np.ones((15, 1)), means, sds, None, np.repeat(whole.centre, 5), whole.scale)
    blend = Blend(column, whole.weights, [(np.arange(15), parts)])
    np.testing.assert_allclose(blend.quantile(probability), whole.quantile(probability), atol=1e-7)
