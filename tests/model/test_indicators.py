from itertools import product

import numpy as np
import pytest

from fmog_cli.model.indicators import Indicators
from tests import oracles

LEVELS = (2, 3, 1, 2, 4)
CONFIGS = np.array(list(product(*map(range, LEVELS))))


@pytest.fixture
def indicators():
    """Two couplings whose blocks interleave, out of order."""
    rng = np.random.default_rng(0)
    groups = (4, 0, 2), (3, 1)
    return Indicators(tuple(oracles.random_coupling(own, [LEVELS[b] for b in own], 3, rng) for own in groups))


def table(indicators):
    return np.exp([oracles.log_prior(indicators, levels) for levels in CONFIGS]).reshape(LEVELS)


def test_the_prior_equals_its_definition_in_the_order_of_the_configurations(indicators):
    expected = table(indicators).ravel()
    assert expected.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.exp(indicators.log_prior()), expected)
    np.testing.assert_allclose(np.exp(indicators.log_prior_of(CONFIGS)), expected)


def test_marginals_are_sums_of_the_prior(indicators):
    prior = table(indicators)
    for block, log_weights in enumerate(indicators.log_weights):
        np.testing.assert_allclose(np.exp(log_weights), np.einsum(prior, range(5), [block]))
    found = np.exp(indicators.marginal([4, 1, 0]).log_prior())
    np.testing.assert_allclose(found, np.einsum(prior, range(5), [4, 1, 0]).ravel())


def test_samples_have_the_priors_frequencies(indicators):
    drawn = indicators.completed(np.full((200_000, len(LEVELS)), -1), np.random.default_rng(1))
    configs = np.ravel_multi_index(drawn.T, LEVELS)
    found = np.bincount(configs, minlength=len(CONFIGS)) / len(configs)
    np.testing.assert_allclose(found, table(indicators).ravel(), atol=0.003)
