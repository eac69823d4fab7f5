import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Exact
from fmog_cli.model.regression import Arrows
from fmog_cli.objective.priors.whole_pool import WholePoolPrior
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.priors import ExpertsPrior, ShrinkagePrior
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits, oracles
from tests.pipeline.test_fit import assert_beats_independent_normals, awkward_tables

PLAIN = {"k": 2, "indicators": "independent", "margins": "none", "starts": 1}


def wide(n_rows, n_columns=24, gap=4.0):
    """A chain of bimodal columns, and its edges."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.6, (n_rows, n_columns + 1))
    modes = gap * (rng.random((n_rows, n_columns)) < 0.4)
    table = pd.DataFrame(noise[:, 1:] + noise[:, :-1] * 0.7 + modes).add_prefix("x")
    return table, list(pairwise(table))


def held_out(model, table):
    return log_density(model.density, table.to_numpy()).mean()


@pytest.mark.parametrize("prior", [None, ExpertsPrior(), ShrinkagePrior(strength=5, ridge=2)], ids=str)
@pytest.mark.parametrize("layout", [Layout.factorial(2, 1, 3), Layout((2, 1), (3, 2))], ids=str)
def test_the_gradient_of_the_prior_equals_finite_differences(layout, prior):
    rng, graph = np.random.default_rng(0), Graph.of("abc", fits.CHAIN)
    pool = oracles.random_mixture(layout, rng, [(0, 1), (1, 2)]).pool
    own = WholePoolPrior(prior, graph, layout, np.full(3, 0.05))
    change = rng.normal(size=own.free.shape) * own.free
    change += change.T

    def value(step):
        return own.evaluate(replace(pool, covariance=pool.covariance + step * change), 3.0).value

    slope = np.sum(own.evaluate(pool, 3.0).gradient * change)
    assert slope == pytest.approx(oracles.finite_differences(value, np.zeros(1))[0], rel=1e-6)


@pytest.mark.parametrize("family", oracles.FAMILIES)
def test_it_fits_rows_with_blanks_about_as_well_as_the_exact_algorithm(family):
    rng = np.random.default_rng(0)
    table = wide(3600, 4)[0]
    if family != "independent":
        table += 6 * (rng.random((3600, 1)) < 0.5) * np.array([1, 1, 0, 0]) - 3 * (table > 2) * [1, 1, 0, 0]
    train, edges = table[:600].mask(rng.random((600, 4)) < 0.1), list(pairwise(table))
    settings = PLAIN | {"indicators": family, "prior": {"strength": 20, "ridge": 0.3}, "starts": 2}
    found, exact = (fits.auto(train, edges, inference=how, **settings) for how in ("particles", "exact"))
    assert found.record.status == "converged"
    assert held_out(found, table[600:]) > held_out(exact, table[600:]) - 0.05


def test_a_wide_fit_keeps_the_graph_and_the_floor_and_ignores_threads():
    table, edges = wide(1300)
    graph, plan = Graph.of(list(table), edges), resolve(ModelSettings(**PLAIN, budget=32))
    one, two = (fit_model(fits.observed(table[:300]), graph, plan, 0, Runtime(n)) for n in (1, 2))
    assert one.record == two.record

    ((names, mixture),) = one.density.components.items()
    column, own = mixture.pool.layout.column, graph.positions(names)
    linked = graph.subgraph(names).support()[np.ix_(column, column)]
    np.testing.assert_array_equal(mixture.pool.covariance != 0, linked)
    assert np.linalg.eigvalsh(mixture.pool.minus_diagonal(one.density.floor[own]).covariance)[0] > 0
    gaussian = fits.fit(table[:300], edges, kind="gaussian")
    assert held_out(one, table[300:]) > held_out(gaussian, table[300:]) + 0.35 * 24


def test_the_reported_error_is_the_real_one():
    table, edges = wide(250, 10, gap=2.0)
    model = fits.auto(table, edges, **PLAIN, inference="particles", budget=4)
    parts = {names: replace(own, inference=Exact()) for names, own in model.density.components.items()}
    found, exact = (
        log_density(d, table.to_numpy()) for d in (model.density, replace(model.density, components=parts))
    )
    assert model.record.estimates[0].row_error == pytest.approx(np.std(found - exact), rel=0.3)


@pytest.mark.parametrize("gap", [4.0, 0.0])
def test_the_default_takes_particles_only_where_they_help(gap):
    (search,) = fits.auto(*wide(400, gap=gap), effort="low").record.searches
    assert (search.chosen.particles, len(search.chosen.k) == 24) == ((128, True) if gap else (None, False))


@pytest.mark.slow
@pytest.mark.parametrize("family", [*oracles.FAMILIES, "auto"])
def test_a_given_k_works_in_every_family_and_survives_its_file(family, tmp_path):
    table, edges = wide(150, 44)
    model = fits.auto(table, edges, **PLAIN | {"indicators": family}, budget=8, max_iter=4, effort="low")
    assert model.record.status == "iteration_limit"
    assert model.record.estimates
    save_model(tmp_path / "m.json", model)
    assert held_out(load_model(tmp_path / "m.json"), table) == pytest.approx(model.record.train_loglik)


def test_margins_and_regressors_are_those_of_the_one_level_fit():
    table, edges = wide(200, 3)
    table = np.exp(table / 3).assign(z=np.linspace(0, 1, 200))
    table["x0"] += 5 * table.z
    arrows = Arrows(("x0", "x1", "x2"), ("z",), {})
    settings = {"margins": "flexible", "indicators": "independent", "prior": {"strength": 20, "ridge": 0.3}}
    found, single = (
        fits.auto(table, edges, arrows=arrows, k=k, inference="particles", **settings) for k in (2, 1)
    )
    np.testing.assert_allclose(*(model.density.regression.coefficients for model in (found, single)))
    assert found.record.train_loglik > single.record.train_loglik


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables_give_sound_fits(name):
    table = awkward_tables()[name].astype(float)
    model = fits.auto(table, **PLAIN | {"starts": 2}, estimator="ml", inference="particles", max_iter=15)
    assert_beats_independent_normals(model.density, table)
    near = table.to_numpy() + 0.003
    np.testing.assert_allclose(
        log_density(model.density, near), oracles.score(model.density, near), rtol=1e-6
    )


def test_what_cannot_be_done_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"16,777,216 configurations.*inference: particles"):
        fits.auto(*wide(50), **PLAIN, inference="exact")
    with pytest.raises(InputError, match="budget of at most 6,710"):
        fits.auto(*wide(50, 50), **PLAIN, budget=10_000)


def test_the_commands_say_that_their_answers_are_estimates(fmog):
    table, edges = wide(120)
    table.to_csv("t.csv", index=False)
    table.mask(np.eye(120, 24, dtype=bool)).to_csv("blanks.csv", index=False)
    config = {"datasets": {"t": {"path": "t.csv"}}, "graph": {"edges": edges}, "folds": 2}
    Path("c.yaml").write_text(json.dumps(config | {"models": {"m": PLAIN | {"budget": 8, "max_iter": 3}}}))
    assert "Monte Carlo error" in fmog("fit --config c.yaml -o out").stdout
    model = "out/t/models/m.json"
    answers = []
    for line in (
        f"score {model} blanks.csv",
        f"impute {model} blanks.csv",
        f"predict {model} blanks.csv --target x3",
        f"sample {model} -n 120 --given x0=4",
    ):
        assert "estimates, from 8 particles" in fmog(f"{line} -o answer.csv").stderr
        answers.append(pd.read_csv("answer.csv"))
    scores, filled, predicted, drawn = answers
    expected = log_density(load_model(Path(model)).density, pd.read_csv("blanks.csv").to_numpy())
    np.testing.assert_allclose(scores.log_density, expected, atol=1e-6)
    assert np.abs(filled.to_numpy() - table.to_numpy()).max() < 7  # the modes are 4 apart
    assert predicted.filter(like="mean").iat[3, 0] == pytest.approx(filled.x3[3])
    assert drawn.x0.tolist() == [4] * 120
    np.testing.assert_allclose(drawn.to_numpy()[:, 2:].mean(axis=0), table.mean()[2:], atol=0.8)
    assert "Monte Carlo error" in fmog("crossval --config c.yaml -o run --jobs 1").stderr


DAMAGE = {
    "pool of .* is not positive definite": lambda d: d["particles"][0]["between_levels"].__setitem__(0, 9.0),
    "need 4 covariances between levels": lambda d: d["particles"][0]["between_levels"].pop(),
    "not in the model": lambda d: d["particles"][0].update(column="height"),
    "more than one kind": lambda d: d["particles"].append(d["particles"][0]),
    "listed together": lambda d: d["indicators"].append(d["indicators"].pop(0)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused(cause, tmp_path):
    document = json.loads((fits.SAMPLES / "particles-v1.json").read_text())
    DAMAGE[cause](document)
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "m.json")


def test_a_file_of_format_1_keeps_its_score():
    model = load_model(fits.SAMPLES / "particles-v1.json")
    rows = fits.uci("heart", "age trestbps thalach oldpeak")
    assert held_out(model, rows) == pytest.approx(model.record.train_loglik, abs=1e-9)
