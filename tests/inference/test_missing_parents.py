"""Answers with blank parents, against sums and integrals of the complete rows' density."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import kstest

from fmog_cli.answers.notes import Notes
from fmog_cli.inference.prediction import cell_p_values, impute, predict
from fmog_cli.inference.queries import RowError, draw_blank_parents, log_density, sample
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import Types
from fmog_cli.pipeline.checks import checked_arrows
from tests import fits, oracles

NAN = np.nan
PARENTS = {"a": ("d",), "c": ("a",)}  # d is a component of its own, and a has an edge to b


def density_and_row(margins="", family="independent"):
    rng = np.random.default_rng(0)
    density = oracles.random_density(rng, family, margins, PARENTS)
    return density, sample(density, 1, rng, np.array([NAN] * 4 + [1.5]))


def blanked(row, columns):
    return np.where(np.isin(range(row.shape[1]), columns), NAN, row)


def summed(density, row, nodes):
    """The log density of the row's known cells, its completions and their weights, over {column: nodes}."""
    axes = [np.meshgrid(*own, indexing="ij") for own in zip(*nodes.values(), strict=True)]
    grid = np.tile(row, (axes[0][0].size, 1))
    grid[:, list(nodes)] = np.column_stack([axis.ravel() for axis in axes[0]])
    log_joint = log_density(density, grid) + np.log(np.prod(axes[1], axis=0).ravel())
    return logsumexp(log_joint), grid, softmax(log_joint)


def line(centre, n_nodes):
    t, step = np.linspace(-5, 5, n_nodes, retstep=True)
    return centre + 3 * np.sinh(t), 3 * np.cosh(t) * step


@pytest.fixture
def audit():
    return []


@pytest.mark.parametrize("family", oracles.FAMILIES)
@pytest.mark.parametrize("margins", ["", "b", "acd"])
@pytest.mark.parametrize("blanks", [[0], [3], [0, 3]], ids=str)
def test_answers_equal_integrals_or_are_within_their_error(family, margins, blanks, audit):
    density, row = density_and_row(margins, family)
    score, grid, weights = summed(density, row, {at: line(row[0, at], 401) for at in blanks})
    given = blanked(row, blanks)
    found = log_density(density, given, audit=audit)
    predicted = predict(density, row, [density.columns[at] for at in blanks], audit=audit)
    assert bool(audit) == predicted.is_simulated.all() == (margins == "acd")
    error = np.clip(np.concatenate([[np.inf], *audit]).min() ** -0.5, 1e-8, 0.02)
    assert found[0] == pytest.approx(score, abs=error)
    mean = weights @ grid[:, blanks]
    sd = np.sqrt(weights @ (grid[:, blanks] - mean) ** 2)
    for answer, truth in (
        (predicted.mean, mean),
        (impute(density, given)[:, blanks], mean),
        (predicted.sd, sd),
    ):
        np.testing.assert_allclose((answer[0] - truth) / sd, 0, atol=error)


@pytest.mark.parametrize("margins", ["", "abcd"])
def test_a_target_beside_a_blank_parent_feels_its_child(margins):
    density, row = density_and_row(margins)
    _, grid, weights = summed(density, row, {at: line(row[0, at], 401) for at in (0, 1)})
    found = predict(density, blanked(row, [0]), ["b"])
    assert found.mean.item() == pytest.approx(weights @ grid[:, 1], abs=0.02 if margins else 1e-8)


@pytest.mark.parametrize("margins", ["", "abcd"])
def test_draws_follow_the_predictions_and_keep_what_is_given(margins):
    density, row = density_and_row(margins)
    given, levels = blanked(row, [0, 1, 3]), np.arange(1, 20) / 20
    rows = sample(density, 2000, np.random.default_rng(1), given)
    assert (rows[:, [2, 4]] == given[:, [2, 4]]).all()
    quantiles = predict(density, given, ["a", "b", "d"], levels).quantiles[0]
    shares = np.mean(rows[:, [0, 1, 3], None] <= quantiles, axis=0)
    np.testing.assert_allclose(shares, np.tile(levels, (3, 1)), atol=0.04)


@pytest.mark.parametrize("margins", ["", "ad"])
def test_p_values_are_uniform_and_do_not_depend_on_other_rows(margins):
    density, rng = density_and_row(margins)[0], np.random.default_rng(2)
    rows = sample(density, 150, rng, np.array([NAN] * 4 + [1.5]))
    rows[:, :4] = oracles.with_blanks(rows[:, :4], 0.15, rng)
    p_values = cell_p_values(density, rows)
    assert (np.isnan(p_values) == np.isnan(rows[:, :4])).all()
    assert all(kstest(own[~np.isnan(own)], "uniform").pvalue > 0.001 for own in p_values.T)
    np.testing.assert_allclose(cell_p_values(density, rows[:9][::-1])[::-1], p_values[:9], atol=1e-9)


@pytest.mark.parametrize("margins", ["", "acd"])
def test_a_fit_gets_draws_of_only_the_blank_parents_of_known_cells(margins):
    density, row = density_and_row(margins)
    rows = np.vstack([row, blanked(row, [2]), *[blanked(row, [0, 1])] * 400])
    drawn, scores = draw_blank_parents(density, rows, np.random.default_rng(0))
    np.testing.assert_allclose(scores[:3], log_density(density, rows[:3]), atol=0.05)
    np.testing.assert_array_equal(drawn[:2], rows[:2])
    np.testing.assert_array_equal(drawn[:, 1:], rows[:, 1:])
    assert np.mean(
        drawn[2:, 0] < predict(density, rows[2:3], ["a"], [0.3]).quantiles.item()
    ) == pytest.approx(0.3, abs=0.07)


def test_a_parent_that_its_child_all_but_fixes_is_found(audit):
    density, row = density_and_row("acd")
    steep = replace(density.regression, coefficients=1000 * density.regression.coefficients)
    density = replace(density, regression=steep)
    rows = sample(density, 20, np.random.default_rng(0), blanked(row, range(4)))
    filled = impute(density, blanked(rows, [0, 3]), audit=audit)
    assert np.concatenate(audit).min() > 200
    np.testing.assert_allclose(filled[:, 0], rows[:, 0], atol=0.05)


def test_an_answer_that_rests_on_few_draws_draws_a_warning(audit):
    density, row = density_and_row("acd")
    log_density(density, blanked(row, [0, 3]), audit=audit)
    assert not Notes(audit=audit).warnings()
    log_density(density, blanked(row, [0, 3]) + np.array([0, 0, 1e6, 0, 0]), audit=audit)
    assert "few draws (1 of 2" in Notes(audit=audit).warnings()[0]


def typed(kind):
    """A fitted Gaussian model of p -> y, and one of its rows."""
    hidden, noise = np.random.default_rng(0).normal(size=(2, 300))
    parent = np.digitize(hidden, [-0.5, 0.5]) if kind.categories else kind.decode(1 + 2 * hidden[:, None])
    table = pd.DataFrame({"p": parent, "y": parent + noise})
    arrows = checked_arrows("py", [], {"y": ["p"]}, Types({"p": kind}))
    return fits.auto(table, [], arrows=arrows, kind="gaussian").density, np.array([[1, 0.7]])


def test_a_blank_category_is_summed_exactly(audit):
    (density, row), codes = typed(Nominal(("u", "v", "w"))), (np.arange(3.0), np.ones(3))
    score, _, weights = summed(density, row, {0: codes})
    assert log_density(density, blanked(row, [0]), audit=audit)[0] == pytest.approx(score, abs=1e-12)
    np.testing.assert_allclose(predict(density, row, ["p"], audit=audit).classes["p"][0], weights)
    _, grid, weights = summed(density, row, {0: codes, 1: line(1, 401)})
    found = predict(density, blanked(row, [0]), ["y"], [0.3], audit=audit)
    assert found.mean.item() == pytest.approx(weights @ grid[:, 1], abs=1e-8)
    at_quantile = np.array([[NAN, found.quantiles.item()]])
    assert predict(density, at_quantile, ["y"]).cdf.item() == pytest.approx(0.3, abs=1e-8)
    assert not audit


@pytest.mark.parametrize(
    ("kind", "nodes"),
    [
        (Integer(lower=0), (np.arange(40.0), np.ones(40))),
        (Continuous(lower=0), (np.append(0, np.arange(0.005, 20, 0.01)), np.append(1, np.full(2000, 0.01)))),
    ],
)
def test_a_count_and_a_censored_parent_keep_their_atoms(kind, nodes):
    density, row = typed(kind)
    score, grid, weights = summed(density, row, {0: nodes})
    assert log_density(density, blanked(row, [0]))[0] == pytest.approx(score, abs=0.005)
    found = predict(density, np.array([[0, row[0, 1]]]), ["p"])
    assert found.mean.item() == pytest.approx(weights @ grid[:, 0], abs=0.005)
    assert found.cdf.item() == pytest.approx(weights[0], abs=0.005)


def test_a_covariate_may_be_blank_only_where_nothing_depends_on_it():
    density, row = density_and_row()
    assert log_density(density, row * NAN).tolist() == [0]
    with pytest.raises(RowError, match="covariate 'x' is unknown"):
        impute(density, row * NAN)


@pytest.mark.parametrize("margins", ["", "abcd"])
def test_setting_a_column_moves_its_descendants_alone(margins):
    density, row = density_and_row(margins)
    given = blanked(row, [1, 2, 3]) + np.array([[0, 0, 0, 0, 0], [10, 0, 0, 0, 0]])
    means = predict(density.intervened(["a"]), given, ["b", "c", "d"]).mean
    np.testing.assert_allclose(
        means[1] - means[0], [0, 10 * density.regression.of_column(2)["a"], 0], atol=1e-9
    )
    untouched = predict(density, blanked(row, range(4)), ["b", "d"]).mean
    np.testing.assert_allclose(means[0, [0, 2]], untouched[0], atol=1e-9)
    drawn = sample(density.intervened(["a"]), 4000, np.random.default_rng(0), given[1])
    assert (drawn[:, 0] == given[1, 0]).all()
    np.testing.assert_allclose((drawn[:, 1:4].mean(0) - means[1]) / drawn[:, 1:4].std(0), 0, atol=0.06)
