"""The probability of a box and its gradient, against SciPy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest, multivariate_normal, truncnorm

from fmog_cli.inference import truncated
from fmog_cli.inference.dense.engine import DenseEngine, log_likelihood
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from tests import oracles


def errors_against_scipy(n_vars, correlation, n_rows=30):
    """In nats, for drawn rows of columns with three categories each and one correlation."""
    rng, covariance = np.random.default_rng(0), correlation + (1 - correlation) * np.eye(n_vars)
    gaussian, ends = multivariate_normal(cov=covariance, seed=0), np.array([-np.inf, -0.5, 0.7, np.inf])
    classes = np.searchsorted(
        ends, rng.multivariate_normal(gaussian.mean, covariance, n_rows, method="cholesky")
    )
    cells = Cells(ends[classes - 1], ends[classes], np.ones(n_vars, dtype=bool))
    pool = Pool(Layout((n_vars,), (1,)), gaussian.mean, covariance)
    engine = DenseEngine(Mixture(pool, Indicators.independent([np.zeros(1)])), np.zeros(n_vars))
    exact = [gaussian.cdf(high, lower_limit=low) for low, high in zip(cells.lower, cells.upper, strict=True)]
    return engine.log_density(cells) - np.log(exact)


@pytest.mark.parametrize(
    ("n_vars", "correlation", "most"), [(2, 0.3, 0.003), (2, 0.6, 0.02), (2, 0.9, 0.1), (5, 0.6, 0.03)]
)
def test_the_error_against_scipy_is_small(n_vars, correlation, most):
    assert np.sqrt(np.mean(errors_against_scipy(n_vars, correlation) ** 2)) < most


@pytest.mark.parametrize("reach", [1, 12])
def test_the_gradient_is_that_of_the_value(reach):
    rng = np.random.default_rng(0)
    mixture = oracles.random_mixture(Layout((2, 1, 1), (2, 1, 3)), rng)
    cells = oracles.with_intervals(oracles.with_blanks(rng.normal(0, reach, (21, 4)), 0.2, rng), 0.6, rng)
    pool, found = mixture.pool, log_likelihood(mixture, cells)
    assert found.value == pytest.approx(DenseEngine(mixture, np.zeros(4)).log_density(cells).sum())

    def slope(mean=0, covariance=0, lower=0, upper=0):
        def value(step):
            moved = Pool(pool.layout, pool.mean + step[0] * mean, pool.covariance + step[0] * covariance)
            ends = replace(cells, lower=cells.lower + step[0] * lower, upper=cells.upper + step[0] * upper)
            return log_likelihood(replace(mixture, pool=moved), ends).value

        return pytest.approx(oracles.finite_differences(value, np.zeros(1)).item(), rel=1e-5)

    mean, half, ends = (rng.normal(size=part.shape) for part in (pool.mean, pool.covariance, found.rows))
    lower, upper = np.split(ends, 2)
    assert found.mean @ mean == slope(mean=mean)
    assert np.sum(found.covariance * (half + half.T)) == slope(covariance=half + half.T)
    assert np.sum(found.rows * ends) == slope(lower=lower, upper=np.where(cells.is_point, lower, upper))


@pytest.mark.parametrize("ends", [(-np.inf, -40), (-0.3, 0.1), (-1, np.inf), (8, 9), (300, np.inf)], ids=str)
def test_a_draw_within_an_interval_is_exact_however_far_out(ends):
    cells = Cells(*(np.full((1000, 1), float(end)) for end in ends), np.zeros(1, dtype=bool))
    drawn = truncated.draw(cells, np.zeros((1000, 1)), np.ones((1000, 1, 1)), np.random.default_rng(0))
    assert kstest(drawn[:, 0], truncnorm(*ends).cdf).pvalue > 1e-3
