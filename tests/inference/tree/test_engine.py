import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import softmax

from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool
from tests import oracles

blocks = st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=4)
layouts = blocks.map(lambda found: Layout(*zip(*found, strict=True)))
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def score(mixture, rows, threads=1):
    return tree.log_density(mixture.pool, mixture.indicators.log_prior(), rows, threads)


@given(layouts, rngs, st.sampled_from([(1, 0), (17, 0), (300, 0), (1, 0.5), (17, 0.3), (17, 0.8)]))
@example(Layout((2, 1), (2, 3)), np.random.default_rng(0), (700, 0.4))
@example(Layout((20, 3), (2, 1)), np.random.default_rng(0), (17, 0.7))
def test_scores_and_posterior_masses_equal_enumeration(layout, rng, table):
    mixture, (n_rows, blank) = oracles.random_mixture(layout, rng), table
    rows = oracles.with_blanks(rng.normal(0, 2, (n_rows, layout.n_vars)), blank, rng)
    expected = oracles.log_density(mixture, rows)

    np.testing.assert_allclose(score(mixture, rows), expected, rtol=0, atol=1e-10)
    found = tree.log_likelihood(mixture.pool, mixture.indicators.log_prior(), rows)
    assert found.value == pytest.approx(expected.sum(), rel=1e-12, abs=1e-11)
    posterior = softmax(oracles.log_joint(mixture, rows), axis=0)
    np.testing.assert_allclose(found.leaves, posterior.sum(axis=1), rtol=0, atol=1e-10)


@given(layouts, rngs)
def test_a_weight_of_two_equals_a_repeated_row(layout, rng):
    mixture, times = oracles.random_mixture(layout, rng), rng.integers(1, 4, 40)
    rows, log_prior = (
        oracles.with_blanks(rng.normal(size=(40, layout.n_vars)), 0.2, rng),
        mixture.indicators.log_prior(),
    )

    weighted = tree.log_likelihood(mixture.pool, log_prior, rows, weights=times.astype(float))
    repeated = tree.log_likelihood(mixture.pool, log_prior, rows.repeat(times, axis=0))
    for part in ("value", "mean", "covariance", "leaves"):
        np.testing.assert_allclose(getattr(weighted, part), getattr(repeated, part), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(weighted.rows, repeated.rows[times.cumsum() - 1] * times[:, None], atol=1e-9)


@pytest.mark.parametrize("blank", [0, 0.3])
@pytest.mark.parametrize(
    "layout",
    [
        Layout.factorial(2, 1, 3, 2),
        Layout((2, 1, 3), (2, 3, 2)),
        Layout((2, 2, 1), (1, 2, 1)),
        Layout((1,), (1,)),
    ],
)
def test_gradient_equals_finite_differences(blank, layout):
    rng = np.random.default_rng(0)
    mixture = oracles.random_mixture(layout, rng)
    pool, log_prior = mixture.pool, mixture.indicators.log_prior()
    rows = oracles.with_blanks(rng.normal(size=(400 if blank else 150, layout.n_vars)), blank, rng)

    def of_mean(mean):
        return tree.log_likelihood(replace(pool, mean=mean), log_prior, rows).value

    def of_covariance(flat):
        matrix = flat.reshape(pool.covariance.shape)
        return tree.log_likelihood(replace(pool, covariance=(matrix + matrix.T) / 2), log_prior, rows).value

    def of_last_rows(flat):
        return tree.log_likelihood(pool, log_prior, flat.reshape(-1, layout.n_vars)).value

    found = tree.log_likelihood(pool, log_prior, rows)
    expected = oracles.finite_differences(of_last_rows, rows[-5:].ravel())
    np.testing.assert_allclose(found.rows[-5:].ravel(), expected, atol=1e-6)
    assert not found.rows[np.isnan(rows)].any()
    np.testing.assert_allclose(found.mean, oracles.finite_differences(of_mean, pool.mean), atol=1e-6)
    expected = oracles.finite_differences(of_covariance, pool.covariance.ravel())
    np.testing.assert_allclose(found.covariance.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("blank", [0, 0.2])
def test_threads_change_no_bit(blank):
    rng = np.random.default_rng(1)
    mixture = oracles.random_mixture(Layout.factorial(*[2] * 10), rng)
    rows = oracles.with_blanks(rng.normal(size=(7000, 10)), blank, rng)
    one, three = (tree.log_likelihood(mixture.pool, mixture.indicators.log_prior(), rows, n) for n in (1, 3))

    np.testing.assert_array_equal(score(mixture, rows, 3), score(mixture, rows, 1))
    for field in ("value", "mean", "covariance", "leaves", "rows"):
        np.testing.assert_array_equal(getattr(one, field), getattr(three, field))
    assert three.leaves.sum() == pytest.approx(len(rows))


@pytest.mark.parametrize("distance", [50, 1e6])
def test_a_far_row_gets_its_true_score(distance):
    mixture = oracles.random_mixture(Layout.factorial(2, 3, 2), np.random.default_rng(2))
    rows = np.array([[distance, 0, -distance], [0, 0, 0], [distance, np.nan, 0]], dtype=float)
    np.testing.assert_allclose(score(mixture, rows), oracles.log_density(mixture, rows), rtol=1e-12)


@pytest.mark.parametrize("n_kept", [0, 5])
def test_exponentials_taken_again_give_the_gradient_of_those_kept(monkeypatch, n_kept):
    rng = np.random.default_rng(6)
    mixture = oracles.random_mixture(Layout.factorial(2, 3, 2), rng)
    arguments = (
        mixture.pool,
        mixture.indicators.log_prior(),
        rng.normal(size=(70, 3)) * np.arange(70)[:, None],
    )
    kept = tree.log_likelihood(*arguments)
    monkeypatch.setattr(tree, "_KEPT_LEAVES", n_kept)

    assert kept.leaves.sum() == pytest.approx(70, rel=1e-12)
    np.testing.assert_allclose(tree.log_likelihood(*arguments).covariance, kept.covariance, rtol=1e-12)


@pytest.mark.parametrize("layout", [Layout((18, 2), (2, 2)), Layout((66, 2, 1), (2, 1, 2))])
def test_wide_rows_with_blanks_have_the_slope_of_their_enumerated_scores(layout):
    rng = np.random.default_rng(7)
    mixture = oracles.random_mixture(layout, rng)
    pool, rows = mixture.pool, oracles.with_blanks(rng.normal(size=(8, layout.n_vars)), 0.15, rng)
    change = rng.normal(size=pool.covariance.shape)
    change += change.T

    def along(step):
        moved = replace(pool, covariance=pool.covariance + step * change)
        return oracles.log_density(replace(mixture, pool=moved), rows).sum()

    found = tree.log_likelihood(pool, mixture.indicators.log_prior(), rows)
    assert found.value == pytest.approx(along(0), rel=1e-12)
    assert np.vdot(found.covariance, change) == pytest.approx((along(1e-6) - along(-1e-6)) / 2e-6, rel=1e-6)


def test_a_blank_row_scores_zero_and_an_impossible_configuration_gets_no_mass():
    pool = oracles.random_mixture(Layout.factorial(2, 2), np.random.default_rng(4)).pool
    log_prior, rows = np.array([-np.inf, *np.log([0.5, 0.3, 0.2])]), np.full((3, 2), np.nan)
    assert not tree.log_density(pool, log_prior, rows).any()
    np.testing.assert_allclose(
        tree.log_likelihood(pool, log_prior, rows).leaves, [0, 1.5, 0.9, 0.6], atol=1e-12
    )


def test_many_levels_of_the_first_block_need_little_more_memory_than_their_gradient():
    layout, rng = Layout((40, 2), (45, 1)), np.random.default_rng(5)
    pool, log_prior = Pool(layout, np.zeros(1802), np.eye(1802)), np.full(45, -np.log(45))
    rows = oracles.with_blanks(rng.normal(size=(200, 42)), 0.02, rng)
    tree.log_likelihood(pool, log_prior, rows)

    tracemalloc.start()
    found = tree.log_likelihood(pool, log_prior, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * found.covariance.nbytes
    assert found.value == pytest.approx(-np.nansum(rows**2 + np.log(2 * np.pi)) / 2)


def test_one_indefinite_configuration_is_found():
    covariance = np.eye(4)
    covariance[0, 1] = covariance[1, 0] = 5.0  # two levels of one column, so in no configuration
    assert tree.is_definite(Pool(Layout.factorial(2, 2), np.zeros(4), covariance))

    covariance[1, 3] = covariance[3, 1] = 1.001
    assert not tree.is_definite(Pool(Layout.factorial(2, 2), np.zeros(4), covariance))


def test_no_array_of_rows_by_configurations_is_made():
    rng = np.random.default_rng(3)
    mixture = oracles.random_mixture(Layout.factorial(*[2] * 10), rng)
    rows, log_prior = rng.normal(size=(4000, 10)), mixture.indicators.log_prior()
    tree.log_likelihood(mixture.pool, log_prior, rows[:1])

    tracemalloc.start()
    tree.log_likelihood(mixture.pool, log_prior, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * len(log_prior) / 10


@pytest.mark.parametrize("variance", [1e-200, 1e200])
def test_densities_beyond_the_range_of_a_float_are_exact(variance):
    layout = Layout.factorial(2, 2, 3, 1)
    pool = Pool(layout, np.zeros(8), variance * np.eye(8))
    found = tree.log_density(pool, np.full(12, -np.log(12)), np.zeros((3, 4)))
    np.testing.assert_allclose(found, -2 * np.log(2 * np.pi * variance), rtol=1e-14)
