from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from fmog_cli.inference.particles import given_configs
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.inference.particles.given_configs import reach
from fmog_cli.inference.tree.engine import log_density
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from tests import oracles


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chain(family, rng):
    """Seven columns in a chain with one chord, so that the window both widens and narrows."""
    layout = (
        Layout((2, 1, 2, 2), (3, 2, 1, 3)) if family == "shared" else Layout.factorial(2, 3, 1, 2, 2, 2, 2)
    )
    mixture = oracles.random_mixture(layout, rng, [*pairwise(range(7)), (1, 4)])
    if family != "coupled":
        return mixture
    groups = [(1, 0), (2,), (3, 4), (5, 6)]
    couplings = (oracles.random_coupling(own, [layout.levels[b] for b in own], 4, rng) for own in groups)
    return replace(mixture, indicators=Indicators(tuple(couplings)))


@pytest.mark.parametrize("budget", [1, 3])
@pytest.mark.parametrize("family", oracles.FAMILIES)
def test_few_particles_estimate_the_density_and_the_posterior_without_bias(family, budget, rng):
    mixture, row = chain(family, rng), rng.normal(size=(1, 7))
    scores, levels = ParticleEngine(mixture, budget).configurations(
        Cells.of(np.repeat(row, 40_000, axis=0)), rng, 1
    )
    ratios = np.exp(scores - oracles.log_density(mixture, row))
    assert ratios.std() > 1e-4
    error = 4 * np.sqrt(np.mean(ratios**2) / len(ratios))
    assert abs(ratios.mean() - 1) < min(error, 0.05)

    configs = np.ravel_multi_index(levels.T, mixture.pool.layout.levels)
    posterior = np.exp(oracles.log_joint(mixture, row)[:, 0] - oracles.log_density(mixture, row))
    np.testing.assert_allclose(np.bincount(configs, ratios, len(posterior)) / 40_000, posterior, atol=error)


def test_at_fourteen_columns_the_mean_score_is_near_the_exact_one(rng):
    mixture, rows = oracles.random_mixture(Layout.factorial(*[2] * 14), rng), rng.normal(0, 2, (300, 14))
    exact = log_density(mixture.pool, mixture.indicators.log_prior(), rows)
    errors = ParticleEngine(mixture, 128).log_density(Cells.of(rows)) - exact
    assert abs(errors.mean()) < 0.05
    assert 0 < errors.std() < (ParticleEngine(mixture, 8).log_density(Cells.of(rows)) - exact).std() / 3


def test_the_likelihood_of_known_configurations_and_its_gradient(rng):
    pool, rows = chain("independent", rng).pool, oracles.with_blanks(rng.normal(size=(70, 7)), 0.2, rng)
    layout = pool.layout
    levels = rng.integers(layout.levels, size=(70, 7))
    picked, firsts = np.where(np.isnan(rows), -1, layout.picked(levels)), layout.entry[:, 0]
    ends = reach(pool.covariance[np.ix_(firsts, firsts)] != 0)
    shift, change = (
        rng.normal(size=layout.n_entries),
        pool.covariance * rng.normal(size=pool.covariance.shape),
    )
    change += change.T

    def expected(step):
        moved = replace(pool, mean=pool.mean + step[0] * shift, covariance=pool.covariance + step[1] * change)
        return sum(map(oracles.log_normal, *moved.gaussians(levels), rows[:, None]))[0]

    value, d_mean, d_covariance = given_configs.log_likelihood(pool, ends, rows, picked, threads=2)
    assert value == pytest.approx(expected([0, 0]))
    slopes = d_mean @ shift, np.sum(d_covariance * change)
    np.testing.assert_allclose(slopes, oracles.finite_differences(expected, np.zeros(2)), rtol=1e-6)
