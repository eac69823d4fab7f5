"""A number that no draw could be still acts by its value."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from fmog_cli.inference.prediction import cell_p_values, predict
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.columns.categorical import Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture, Particles
from fmog_cli.model.pool import Pool
from tests import oracles, typed

NAN = np.nan
NAMES = tuple(typed.KINDS)
ENDS = {"ordinal": (1, 5), "integer": (0, 4), "bounded": (0, 3)}
STEPS = np.append(0, np.geomspace(1e-3, 1e12, 46))


def coded(kind, numbers):
    numbers = np.array(numbers, dtype=float)
    if not isinstance(kind, Ordinal):
        return numbers
    matches = numbers[:, None] == kind.numbers
    return np.where(matches.any(axis=1), matches.argmax(axis=1), kind.new(numbers))


def moved(density, row, name, numbers):
    rows = np.tile(np.array(row, dtype=float), (len(numbers), 1))
    rows[:, density.columns.index(name)] = coded(density.types[name], numbers)
    return rows


def correlated(kinds, training, correlation=0.95, centre=0.0, scale=1.0):
    """One Gaussian over the columns `kinds`, which take what they need from the `training` rows."""
    names, n = tuple(kinds), len(kinds)
    pool = Pool(Layout((n,), (1,)), np.zeros(n), correlation + (1 - correlation) * np.eye(n))
    components = {names: Mixture(pool, Indicators.independent([np.zeros(1)]))}
    types = Types(kinds).fitted(names, np.array(training, dtype=float))
    scaling = Scaling(np.full(n, centre), np.full(n, scale))
    return Density(Graph.complete(names), scaling, np.zeros(n), components, types=types)


@pytest.mark.parametrize("name", ENDS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), blanks=st.sampled_from([0, 0.5, 1]), by_particles=st.booleans())
def test_a_score_never_rises_as_a_number_moves_beyond_its_range(name, seed, blanks, by_particles):
    density, rng = typed.density(NAMES, seed, covariate=True), np.random.default_rng(seed)
    row = sample(density, 1, rng, np.append(np.full(6, NAN), rng.normal()))[0]
    row[3] += rng.choice([0, 0, 9])  # a second cell may be beyond its range
    row[:6] = oracles.with_blanks(row[:6], blanks, rng)
    if by_particles:
        ((names, mixture),) = density.components.items()
        density = replace(density, components={names: replace(mixture, inference=Particles(4))})
    for end, side in zip(ENDS[name], (-1, 1), strict=True):
        rows = moved(density, row, name, end + side * STEPS)
        scores = log_density(density, rows)
        assert np.isfinite(scores).all()
        assert np.diff(scores).max() < 1e-9
        assert scores[-1] < scores[0] - 10


def test_nor_beside_a_rare_category_that_the_far_value_would_explain():
    kinds = {"a": Ordinal(("1", "2", "3")), "b": Ordinal(("1", "2"))}
    density = correlated(kinds, np.column_stack([np.repeat([0, 1, 2], [5, 15, 80]), np.arange(100) > 98]))
    rows = moved(density, [0, 1], "a", 3 + np.arange(60) / 4)
    assert np.diff(log_density(density, rows)).max() < 1e-9
    assert np.diff(cell_p_values(density, rows)[:, 0]).max() < 1e-12


@pytest.mark.parametrize("kind", [Continuous(0), Integer(0)], ids=lambda kind: kind.word)
@pytest.mark.parametrize("scale", [100, 1e6])
def test_nor_on_its_way_through_a_bound_that_no_row_reached(kind, scale):
    density = correlated({"mass": kind}, [[2 * scale], [6 * scale]], centre=4 * scale, scale=scale)
    masses = np.array([2 * scale, scale, 2, 1, 0, -1, -2, -scale, -4 * scale])
    assert np.diff(log_density(density, masses[:, None])).max() < 0


def test_two_numbers_beyond_their_ranges_move_a_third_column_no_further_than_the_trend():
    kinds = {"a": Ordinal(("1", "2", "3")), "b": Ordinal(("1", "2", "3")), "c": Continuous()}
    density = correlated(kinds, np.tile(np.arange(30)[:, None] % 3, 3))
    last, beyond = coded(kinds["a"], [3, 4])
    rows = np.array([[last, NAN, NAN], [beyond, NAN, NAN], [last, last, NAN], [beyond, beyond, NAN]])
    of_one, of_both = np.diff(predict(density, rows, ["c"]).mean[:, 0])[::2]
    assert of_both == pytest.approx(of_one, rel=0.05)
    assert of_one > 0.5


def test_a_fraction_is_its_nearest_whole_number():
    density = typed.density(NAMES, covariate=True)
    wholes, fractions = (
        moved(density, [1, 0, 2, 3, 0, 1.2, 0.7], "integer", numbers)
        for numbers in ([0, 2, 3, 4, 7], [-0.3, 2.4, 2.51, 4.2, 6.8])
    )
    for query in log_density, cell_p_values, lambda *asked: predict(*asked, ["nominal"]).classes["nominal"]:
        np.testing.assert_array_equal(query(density, fractions), query(density, wholes))


def test_a_number_past_a_bound_says_what_the_tail_from_there_would():
    density = correlated({"a": Continuous(0), "b": Continuous()}, [[0, 0], [1, 1]], 0.8)
    plain, tail = replace(density, types=Types()), np.linspace(-9, -2, 7001)
    log_joint = log_density(plain, np.column_stack([tail, np.full(len(tail), -1.0)]))
    row = np.array([[-2, -1.0]])
    assert log_density(density, row)[0] == pytest.approx(logsumexp(log_joint, b=0.001 * 0.5 / 2), abs=0.005)
    assert predict(density, row, ["b"]).mean.item() == pytest.approx(0.8 * -2.3732, abs=1e-4)


@pytest.mark.parametrize("labels", ["1 2 3 5", "5 3 2 1"])
def test_a_new_number_among_ordinal_ones_acts_by_its_neighbours(labels):
    kinds = {"a": Ordinal(tuple(labels.split())), "b": Continuous()}
    density = correlated(kinds, np.column_stack([np.repeat(range(4), [10, 40, 30, 20]), np.zeros(100)]))
    rows = moved(density, [0, NAN], "a", [-5, 0, 1, 1.5, 2, 2.0000001, 2.9, 3, 4, 5, 6, 9])
    means = predict(density, rows, ["b"]).mean[:, 0] * (1 if labels[0] == "1" else -1)
    assert np.diff(means).min() > 0
    for answers in np.exp(log_density(density, rows)), cell_p_values(density, rows)[:, 0]:
        assert answers[5] == pytest.approx(answers[4], abs=1e-6)
        assert min(answers[[7, 9]]) < answers[8] < max(answers[[7, 9]])
        assert answers[11] < answers[10] < 0.5 / 100
