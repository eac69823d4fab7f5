"""What every engine from `engine_for` must answer, against enumeration with SciPy."""

from dataclasses import replace
from itertools import pairwise
from typing import get_args, get_type_hints

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import kstest, norm

from fmog_cli.inference.dense.engine import DenseEngine
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Budgeted, Exact, Mixture, Particles, Sourced
from tests import oracles

N_VARS = 7
FLOOR = np.full(N_VARS, 1e-3)

# With room for every configuration, particles make no error.
EXACT = {
    "tree": lambda layout: Exact(),
    "dense": lambda layout: Budgeted(layout.all_levels()[:2]),
    "particles": lambda layout: Particles(layout.n_configs),
}
ALL = EXACT | {"few particles": lambda layout: Particles(2)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=oracles.FAMILIES)
def mixture(request, rng):
    """A chain with one chord, so that the particles' window both widens and narrows."""
    is_shared = request.param == "shared"
    layout = Layout((2, 1, 2, 2), (3, 2, 1, 3)) if is_shared else Layout.factorial(2, 3, 1, 2, 2, 1, 2)
    mixture = oracles.random_mixture(layout, rng, [*pairwise(range(N_VARS)), (1, 4)])
    if request.param != "coupled":
        return mixture
    groups = [(1, 0), (2,), (3, 4), (5, 6)]
    couplings = (oracles.random_coupling(own, [layout.levels[b] for b in own], 4, rng) for own in groups)
    return replace(mixture, indicators=Indicators(tuple(couplings)))


def built(name, mixture):
    if name == "listed":
        gaussians = mixture.pool.gaussians(mixture.pool.layout.all_levels())
        return DenseEngine.of_gaussians(mixture.indicators.log_prior(), *gaussians)
    return engine_for(replace(mixture, inference=ALL[name](mixture.pool.layout)), FLOOR)


@pytest.fixture(params=[*EXACT, "listed"])
def engine(request, mixture):
    return built(request.param, mixture)


def rows_with_blanks(n_rows, rng):
    """Each has at least one blank."""
    rows = oracles.with_blanks(rng.normal(0, 2, (n_rows, N_VARS)), 0.25, rng)
    rows[np.arange(n_rows), rng.integers(N_VARS, size=n_rows)] = np.nan
    return rows


def summary(weights, means, sds):
    """The mean, the second moment and the cdf at three points, of mixtures along the first axis."""
    parts = means, means**2 + sds**2, *(norm.cdf(point, means, sds) for point in (-1, 0, 1.5))
    return np.stack([np.sum(weights * part, axis=0) for part in parts], axis=-1)


def summaries(engine, rows):
    """The `summary` of every blank, row by row."""
    found = [
        pair
        for at, part in engine.conditionals(Cells.of(rows))
        for pair in zip(at, summary(*part), strict=True)
    ]
    assert sorted(row for row, _ in found) == list(range(len(rows)))
    return np.concatenate([dict(found)[row] for row in range(len(rows))])


def test_every_kind_of_inference_is_held_to_the_contract():
    covered = {type(inference(Layout.factorial(2))) for inference in EXACT.values()}
    covered.add(Sourced)  # which joins several of those, and is tested with the default fit
    assert covered == set(get_args(get_type_hints(Mixture)["inference"]))


def test_a_score_is_the_log_density_of_the_known_cells(engine, mixture, rng):
    rows = np.vstack([rng.normal(0, 2, (6, N_VARS)), rows_with_blanks(6, rng), np.full(N_VARS, np.nan)])
    np.testing.assert_allclose(
        engine.log_density(Cells.of(rows)), oracles.log_density(mixture, rows), atol=1e-10
    )
    assert engine.log_density(Cells.of(rows[:0])).shape == (0,)


@pytest.mark.parametrize("name", ALL)
def test_a_far_row_gets_its_true_score_or_from_particles_that_of_some_configuration(name, mixture):
    """Particles drop a prefix whose weight underflows, though later columns might have favoured it."""
    rows = np.outer([1e6, -1e6, 1e100], [1, 0, -1, 1, 0, 0, 1])
    rows = np.vstack([rows, rows * [1, np.nan, 1, 1, 1, 1, 1]])
    scores = built(name, mixture).log_density(Cells.of(rows))
    if "particles" in name:
        assert np.abs(oracles.log_joint(mixture, rows) / scores - 1).min(axis=0).max() < 1e-9
    else:
        np.testing.assert_allclose(scores, oracles.log_density(mixture, rows), rtol=1e-11)


def test_blanks_have_their_conditional_distributions(engine, mixture, rng):
    rows, expected = np.vstack([rows_with_blanks(6, rng), np.full(N_VARS, np.nan)]), []
    for row in rows:
        weights, means, covariances = oracles.conditionals(mixture, row)
        expected.append(summary(weights[:, None], means, np.sqrt(np.einsum("cii->ci", covariances))))
    np.testing.assert_allclose(summaries(engine, rows), np.concatenate(expected), atol=1e-10)


@pytest.mark.parametrize("known", [[], [0], [1, 2, 5]], ids=str)
def test_draws_keep_the_known_cells_and_follow_the_joint_distribution_of_the_rest(
    engine, mixture, known, rng
):
    row = np.full(N_VARS, np.nan)
    row[known] = rng.normal(size=len(known))
    draws = engine.sample(Cells.of(row[None]), 5000, rng)
    np.testing.assert_allclose(draws[:, known], np.tile(row[known], (5000, 1)), atol=1e-12)

    weights, means, covariances = oracles.conditionals(mixture, row)
    for direction in rng.normal(size=(4, N_VARS - len(known))):
        along = norm(means @ direction, np.sqrt(covariances @ direction @ direction))
        cdf = along.cdf((draws[:, np.isnan(row)] @ direction)[:, None]) @ weights
        assert kstest(cdf, "uniform").pvalue > 1e-4
        assert abs(np.corrcoef(cdf[1:], cdf[:-1])[0, 1]) < 0.06


@pytest.mark.parametrize("name", ALL)
def test_a_row_has_the_same_answers_on_any_threads_and_in_any_company(name, mixture, rng):
    engine = built(name, mixture)
    rows, some = rows_with_blanks(200, rng), rng.permutation(200)[:70]
    rows[:100] = rng.normal(size=(100, N_VARS))
    scores = engine.log_density(Cells.of(rows))
    np.testing.assert_array_equal(engine.log_density(Cells.of(rows), 3), scores)
    np.testing.assert_allclose(engine.log_density(Cells.of(rows[some])), scores[some], rtol=1e-13)

    blanks = summaries(engine, rows[100:])
    alone = np.concatenate([summaries(engine, row[None]) for row in rows[100:110]])
    np.testing.assert_allclose(alone, blanks[: len(alone)], atol=1e-12)


def with_one_interval(row, at, low, high):
    lower, upper = row.copy(), row.copy()
    lower[at], upper[at] = low, high
    return Cells(lower[None], upper[None], np.zeros(N_VARS, dtype=bool))


@pytest.mark.parametrize(
    "ends", [(-0.5, 0.2), (-np.inf, 1), (6, 6.5), (-np.inf, -60), (1e3, np.inf)], ids=str
)
def test_one_interval_has_its_probability_given_the_points_however_far_out(engine, mixture, ends, rng):
    """Particles take the columns in their own order, so for them it is exact where no point follows."""
    row = np.append(rng.normal(size=N_VARS - 1), np.nan)
    weights, means, variances = oracles.conditionals(mixture, row)
    low, high = ((end - means.ravel()) / np.sqrt(variances.ravel()) for end in ends)
    expected = oracles.log_density(mixture, row[None]) + logsumexp(log_mass(low, high), b=weights)
    found = engine.log_density(with_one_interval(row, -1, *ends))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_several_intervals_have_about_the_answers_of_the_draws_that_fall_in_them(engine, mixture, rng):
    lower, upper = np.full((2, 1, N_VARS), np.nan)
    lower[0, [0, 1, 4]], upper[0, [0, 1, 4]] = [-np.inf, -1, 0], [0.5, 1.5, np.inf]
    cells = Cells(lower, upper, np.arange(N_VARS) == 0)
    free = built("dense", mixture).sample(Cells.of(lower * np.nan), 100_000, rng)
    kept = free[~((free < lower) | (free > upper)).any(axis=1)]
    assert engine.log_density(cells).item() == pytest.approx(np.log(len(kept) / len(free)), abs=0.03)

    drawn = engine.sample(cells, 3000, rng)
    assert not ((drawn < lower) | (drawn > upper)).any()
    for direction in rng.normal(size=(4, N_VARS)):
        assert kstest(drawn @ direction, kept @ direction).pvalue > 1e-4
    found = summary(*next(engine.conditionals(cells))[1])
    blanks = kept[:, cells.is_blank[0]]
    np.testing.assert_allclose(found[0][:, 2:], np.mean(blanks[:, :, None] < [-1, 0, 1.5], axis=0), atol=0.04)


@pytest.mark.parametrize("name", ALL)
def test_a_row_with_intervals_has_the_same_score_in_any_company(name, mixture, rng):
    engine, cells = built(name, mixture), oracles.with_intervals(rows_with_blanks(40, rng), 0.4, rng)
    alone = [engine.log_density(cells[[row]]).item() for row in range(len(cells))]
    np.testing.assert_allclose(engine.log_density(cells, 3), alone, rtol=1e-11, atol=1e-12)
