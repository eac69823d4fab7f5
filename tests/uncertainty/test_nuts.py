import numpy as np
import pytest
from scipy.stats import invgamma, kstest

from fmog_cli.fitting.gradient import target_of
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.spec.priors import ExpertsPrior
from fmog_cli.uncertainty.nuts import run_chains
from fmog_cli.uncertainty.summaries import r_hat_and_ess
from fmog_cli.uncertainty.unconstrained import Unconstrained
from tests import fits, oracles

LAYOUT, FLOOR = Layout.factorial(2, 1), np.full(2, 0.01)
PRIOR = ExpertsPrior(variance=0.1, alpha=4, beta=3)


def from_the_prior(rng):
    while True:
        covariance = np.diag(invgamma(4, scale=3).rvs(3, random_state=rng))
        covariance[2, :2] = covariance[:2, 2] = rng.normal(0, 0.1**0.5, 2)
        pool = Pool(LAYOUT, rng.normal(size=3), covariance)
        if np.linalg.eigvalsh(pool.minus_diagonal(FLOOR).gaussians(LAYOUT.all_levels())[1]).min() > 0:
            return Mixture(pool, Indicators.independent([np.log(rng.dirichlet([1, 1])), np.zeros(1)]))


def invariants(mixture, rows):
    pool, weights = mixture.pool, np.exp(mixture.indicators.log_weights[0])
    variances = np.diag(pool.covariance)
    return [
        *(weights @ own[:2] for own in (pool.mean, variances, pool.covariance[2])),
        pool.mean[2],
        variances[2],
        variances[:2].prod(),
        weights.max(),
        oracles.log_density(mixture, rows).sum(),
    ]


@pytest.mark.slow
def test_simulation_based_calibration():
    """The truth's rank among the draws is uniform (Talts and others, 2018)."""
    ranks = []
    for rng in np.random.default_rng(0).spawn(30):
        truth = from_the_prior(rng)
        means, covariances = truth.pool.gaussians(truth.indicators.completed(np.full((6, 2), -1), rng))
        rows = np.array(list(map(rng.multivariate_normal, means, covariances)))
        target = target_of(fits.problem(Graph.complete("ab"), LAYOUT, rows, FLOOR, PRIOR))
        chart = Unconstrained(target, is_on_entries=True)
        (chain,), _ = run_chains(chart.log_density, np.zeros(chart.size), 1, 38, [len(ranks)], Runtime())
        drawn = [invariants(target.parameters.mixture(chart.point(at)), rows) for at in chain[::2]]
        ranks.append((np.less(drawn, invariants(truth, rows)).sum(axis=0) + rng.random()) / (len(drawn) + 1))
    assert kstest(ranks, "uniform").pvalue.min() > 0.05 / len(ranks[0])


@pytest.mark.slow
def test_a_wall_is_never_crossed_and_counts_as_divergences_whatever_the_jobs():
    def half_normal(position):  # local, so that another process needs no import of this file
        return (-position @ position / 2 if position[0] > 0 else -np.inf), -position

    doing = []
    chains = run_chains(half_normal, np.array([0.5, 0]), 2, 600, [0], Runtime(show=doing.append))
    assert chains.positions[..., 0].min() > 0
    assert chains.divergences > 0
    np.testing.assert_allclose(chains.positions.mean(axis=(0, 1)), [np.sqrt(2 / np.pi), 0], atol=0.15)
    assert (doing[0], doing[-1]) == ("warming up, iteration 1 of 900", "sampling, iteration 876 of 900")
    apart = run_chains(half_normal, np.array([0.5, 0]), 2, 600, [0], Runtime(threads=2))
    np.testing.assert_array_equal(apart.positions, chains.positions)


def test_chains_that_disagree_or_never_move_have_a_high_r_hat():
    noise = np.random.default_rng(0).normal(size=(2, 200))
    r_hat, ess = r_hat_and_ess(np.array([noise, noise + np.c_[[0, 3]], 0 * noise + np.c_[[0, 3]], 0 * noise]))
    assert r_hat[0] < 1.02 < 1.5 < min(r_hat[1:3])
    assert ess[0] > 300 > 10 > ess[1]
    assert np.isnan([r_hat[3], ess[3]]).all()
    assert r_hat_and_ess(np.sort(noise)[None, :1])[0] > 1.5  # one chain, which drifts
