"""Cells that every row has are factorised once. One row of blanks leaves no such cell."""

from dataclasses import replace

import numpy as np
import pytest

from fmog_cli.inference.dense.engine import DenseEngine, log_likelihood
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool


@pytest.fixture
def mixture():
    rng, layout = np.random.default_rng(0), Layout((4, 2), (3, 2))
    loadings = rng.normal(0, 0.3, (layout.n_entries, layout.n_entries))
    pool = Pool(layout, rng.normal(size=layout.n_entries), loadings @ loadings.T + np.eye(layout.n_entries))
    return Mixture(pool, Indicators.independent([np.log([0.2, 0.3, 0.5]), np.log([0.4, 0.6])]))


@pytest.fixture
def cells():
    """Two columns of points, then half-lines, intervals, points among intervals, and a last row of blanks."""
    rng = np.random.default_rng(1)
    lower = rng.normal(size=(71, 6))
    upper = lower + np.array([0, 0, np.inf, 1, 0.5, 0])
    upper[::2, 4] = lower[::2, 4]
    is_blank = rng.random(lower.shape) < [0, 0, 0.2, 0.2, 0.2, 0.2]
    is_blank[-1] = True
    return Cells(lower, upper, np.zeros(6, dtype=bool)).without(is_blank)


def test_sharing_changes_no_score_or_gradient(mixture, cells):
    engine = DenseEngine(mixture, np.zeros(6))
    np.testing.assert_allclose(engine.log_density(cells[:-1]), engine.log_density(cells)[:-1], rtol=1e-11)
    shared, apart = log_likelihood(mixture, cells[:-1]), log_likelihood(mixture, cells)
    np.testing.assert_allclose(shared.mean, apart.mean, atol=1e-9)
    np.testing.assert_allclose(shared.covariance, apart.covariance, atol=1e-9)
    np.testing.assert_allclose(shared.rows, np.delete(apart.rows, [70, 141], axis=0), atol=1e-9)


def test_the_gradient_equals_differences(mixture, cells):
    rng, pool, cells = np.random.default_rng(2), mixture.pool, cells[:-1]
    d_mean, d_root, d_rows = (
        rng.normal(size=like.shape) for like in (pool.mean, pool.covariance, cells.lower)
    )

    def value(step):
        moved = Pool(pool.layout, pool.mean + step * d_mean, pool.covariance + step * (d_root + d_root.T))
        return log_likelihood(
            replace(mixture, pool=moved), cells.map(lambda ends: ends + step * d_rows)
        ).value

    found = log_likelihood(mixture, cells)
    slope = (
        found.mean @ d_mean
        + 2 * np.sum(found.covariance * d_root)
        + np.sum(found.rows.reshape(2, 70, 6) * d_rows)
    )
    assert slope == pytest.approx((value(1e-5) - value(-1e-5)) / 2e-5, rel=1e-6)
