"""A density with typed columns, against sums over all its cells and against its own draws."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import chisquare

from fmog_cli.inference.prediction import cell_p_values, impute, predict
from fmog_cli.inference.queries import RowError, log_density, sample
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Integer
from fmog_cli.model.mixture import Particles
from tests import oracles, typed

NAMES = tuple(typed.KINDS)
ROW = np.array([1, 0, 2, 3, 0, 1.2, 0.7])  # a cell of each of the names, and the covariate


def chances(density, rows):
    return np.exp(log_density(density, rows))


def with_covariate(rows):
    return np.column_stack([rows, np.full(len(rows), ROW[-1])])


def by_particles(density):
    ((names, mixture),) = density.components.items()
    return replace(density, components={names: replace(mixture, inference=Particles(4))})


engines = pytest.mark.parametrize(
    "engine", [lambda density: density, by_particles], ids=["exact", "particles"]
)


@engines
@pytest.mark.parametrize("names", [typed.DISCRETE, *combinations(NAMES[:5], 2)], ids="-".join)
def test_probabilities_sum_to_one(names, engine):
    rows, weights = typed.grid(names)
    total = weights @ chances(engine(typed.density(names, covariate=True)), with_covariate(rows))
    assert total == pytest.approx(
        1, abs=1e-12 if "bounded" not in names else 2e-3 if "integer" in names else 1e-5
    )


def test_discrete_cells_sum_to_the_density_of_the_points():
    density, rows = (
        typed.density((*typed.DISCRETE, "plain"), covariate=True),
        typed.grid(typed.DISCRETE)[0],
    )
    rows = with_covariate(with_covariate(np.vstack([rows, np.full(4, np.nan)])))
    *cells, alone = chances(density, rows)
    assert sum(cells) == pytest.approx(alone, rel=1e-12)


def test_scores_agree_with_the_frequencies_of_draws():
    density, rows = typed.density(typed.DISCRETE), typed.grid(typed.DISCRETE)[0]
    drawn = sample(density, 40_000, np.random.default_rng(0))
    counts = (drawn[:, None] == rows).all(axis=2).sum(axis=0)
    assert counts.sum() == len(drawn)
    assert chisquare(counts, len(drawn) * chances(density, rows)).pvalue > 1e-3


def conditional(density, target):
    """The target's support, and its probabilities given the rest of `ROW`, from scores alone."""
    values, weights = typed.support(target)
    rows = np.tile(ROW, (len(values), 1))
    rows[:, NAMES.index(target)] = values
    masses = weights * chances(density, rows)
    return values, masses / masses.sum()


@pytest.mark.parametrize("target", NAMES[:5])
def test_predictions_are_those_of_the_scores(target):
    density, levels = typed.density(NAMES, covariate=True), (0.1, 0.5, 0.9)
    (values, masses), kind, own = conditional(density, target), typed.KINDS[target], ROW[NAMES.index(target)]
    found = predict(density, ROW[None], [target], levels)
    assert found.cdf.item() == pytest.approx(masses[values <= own].sum(), abs=5e-3)
    assert found.below.item() == pytest.approx(masses[values < own].sum(), abs=5e-3)
    if kind.categories:
        np.testing.assert_allclose(found.classes[target][0], masses, atol=1e-12)
        if kind.numbers is None:
            assert np.isnan([*found.mean[0], *found.sd[0], *found.quantiles[0, 0]]).all()
            return
        values = kind.numbers
    mean = masses @ values
    assert found.mean.item() == pytest.approx(mean, abs=0.01)
    assert found.sd.item() == pytest.approx(np.sqrt(masses @ (values - mean) ** 2), abs=0.01)
    assert found.quantiles[0, 0] == pytest.approx(
        values[np.searchsorted(np.cumsum(masses), levels)], abs=0.02
    )


@engines
@pytest.mark.parametrize("target", NAMES[:5])
def test_conditional_draws_follow_the_scores(target, engine):
    density, at = typed.density(NAMES, covariate=True), NAMES.index(target)
    (values, masses), given = conditional(density, target), np.where(np.arange(7) == at, np.nan, ROW)
    drawn = sample(engine(density), 4000, np.random.default_rng(0), given)
    assert (np.delete(drawn, at, axis=1) == np.delete(ROW, at)).all()
    assert np.abs(np.mean(drawn[:, [at]] <= values, axis=0) - np.cumsum(masses)).max() < 0.03


@engines
@pytest.mark.parametrize("covariate", [0.7, -30, 1e3])
def test_no_draw_fill_or_quantile_is_impossible(covariate, engine):
    density, rng = engine(typed.density(NAMES, covariate=True)), np.random.default_rng(0)
    rows = np.column_stack(
        [oracles.with_blanks(typed.table(20).to_numpy(), 0.4, rng), np.full(20, covariate)]
    )
    drawn = sample(density, 1, np.random.default_rng(0), rows)
    for filled in (drawn, *(impute(density, rows, fill=fill) for fill in ("mean", "median"))):
        assert np.isfinite(filled).all()
        assert not density.types.is_unseen(density.inputs, filled).any()
        assert (filled == rows)[~np.isnan(rows)].all()
    found = predict(density, rows, ["ordinal", "integer", "bounded"], (1e-4, 0.3, 1 - 1e-4))
    ordinal, integer, bounded = found.quantiles.transpose(1, 0, 2)
    assert {*ordinal.flat} <= {1, 2, 5}
    assert {*integer.flat} <= {0, 1, 2, 3, 4}
    assert 0 <= bounded.min() <= bounded.max() <= 3
    assert ((found.mean > np.array([1, 0, 0]) - 1e-9) & (found.mean < np.array([5, 4, 3]) + 1e-9)).all()


def test_a_new_category_has_the_probability_of_half_a_row_and_tells_nothing():
    density, rows = typed.density(NAMES, covariate=True), np.array([ROW, ROW])
    rows[:, NAMES.index("nominal")] = Categorical.NEW, np.nan
    new, blank = chances(density, rows)
    assert new / blank == pytest.approx(0.5 / density.types.n_rows)
    assert np.ptp(predict(density, rows, ["integer"]).mean) == 0
    assert cell_p_values(density, rows)[0, NAMES.index("nominal")] == pytest.approx(new / blank)


@pytest.mark.parametrize(
    ("value", "fault"), [(5, "outside its bounds, from 0 to 4"), (1.5, "not a whole number")]
)
def test_a_number_that_its_type_rules_out_is_refused_only_if_that_was_declared(value, fault):
    density, row = typed.density(("binary", "integer")), np.array([[1, value]], dtype=float)
    assert np.isfinite(log_density(density, row))
    types = replace(
        density.types, by_name={**density.types.by_name, "integer": Integer(0, 4, is_declared=True)}
    )
    with pytest.raises(RowError, match=fault):
        log_density(replace(density, types=types), row)


def test_a_cell_is_as_odd_as_the_chance_of_one_no_likelier():
    density = typed.density(NAMES, covariate=True)
    masses, at = conditional(density, "nominal")[1], NAMES.index("nominal")
    assert cell_p_values(density, ROW[None])[0, at] == pytest.approx(masses[masses <= masses[2]].sum())
