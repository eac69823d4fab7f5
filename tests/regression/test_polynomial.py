"""The regressions of multiple imputation, against the truth that made their rows."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from fmog_cli.regression.polynomial import Polynomial

RNG = np.random.default_rng(0)
DESIGN, NOISE = RNG.normal(size=(3000, 3)), RNG.normal(size=3000)
A, B, _ = DESIGN.T


def fitted(cells, design=DESIGN, weights=None):
    weights = np.ones(len(design)) if weights is None else weights
    return Polynomial.fit(design, np.array([cells, cells]), weights, is_category=False)


def draws_at(fit, row):
    return fit.sample(np.tile(row, (20_000, 1)), np.random.default_rng(1))


def test_it_finds_a_product_and_a_cube_and_stops_bending_far_from_its_rows():
    fit = fitted(A * B + A**3 / 2 + NOISE)
    assert draws_at(fit, [2, -1, 0]).mean() == pytest.approx(2, abs=0.2)
    assert draws_at(fit, [100, 0, 0]).mean() < 100


def test_the_spread_follows_the_mean_and_the_errors_keep_their_shape():
    fit = fitted(3 * A + np.exp(A / 2) * stats.gamma(4).ppf(stats.norm.cdf(NOISE)) / 2)
    low, high = (draws_at(fit, [a, 0, 0]) for a in (-1, 1))
    assert high.std() / low.std() == pytest.approx(np.e, rel=0.2)
    assert stats.skew(high) == pytest.approx(1, abs=0.3)


def test_errors_are_as_large_as_new_rows_have_though_few_rows_were_fitted():
    parts = zip(np.split(A + NOISE, 100), np.split(DESIGN, 100), strict=True)
    assert np.mean([draws_at(fitted(*part), [0, 0, 0]).var() for part in parts]) > 0.95


def test_weights_pick_the_rows_that_count():
    is_first = np.arange(3000) < 1500
    fit = fitted(np.where(is_first, A, -A) + NOISE, weights=np.where(is_first, 1.5, 0.5))
    assert np.diff([draws_at(fit, [a, 0, 0]).mean() for a in (-1, 1)]) == pytest.approx(1, abs=0.15)


def test_a_yes_or_no_gets_the_chances_of_a_probit():
    is_yes = A - B + NOISE > 0.5
    ends = np.where(is_yes, [[0], [np.inf]], [[-np.inf], [0]])
    fit = Polynomial.fit(DESIGN, ends, np.ones(3000), is_category=True)
    probit = sm.Probit(is_yes, sm.add_constant(DESIGN)).fit(disp=0)
    chances = np.exp(fit.log_density(DESIGN, ends))
    np.testing.assert_allclose(np.where(is_yes, chances, 1 - chances), probit.predict(), atol=0.03)
