import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from fmog_cli.inference import queries
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Budgeted
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.experts import penalty
from fmog_cli.storage.model_file import load_model
from tests import fits, oracles


@pytest.fixture(scope="module")
def table():
    return fits.draw(fits.planted(), 600)


@pytest.mark.parametrize("algorithm", ["icf", "relaxed"])
def test_a_full_budget_is_exact_inference(table, algorithm):
    short = {"algorithm": algorithm, "starts": 1, "max_iter": 10}
    full = fits.fit(table, fits.CHAIN, inference="budgeted", budget=8, **short)
    assert full.record == fits.fit(table, fits.CHAIN, **short).record


def test_a_smaller_budget_gives_a_rising_bound_under_the_exact_score(table):
    model = fits.fit(table, fits.CHAIN, inference="budgeted", budget=5, starts=1, prior={"variance": 1e-4})
    (mixture,), (projection,) = model.density.components.values(), model.record.projections
    log_joint = oracles.log_joint(mixture, model.density.scaling.apply(table.to_numpy()))
    log_joint += model.density.scaling.log_jacobian(table.to_numpy())
    kept = np.ravel_multi_index(mixture.inference.kept.T, (2, 2, 2))

    assert (projection.n_kept, projection.n_projected, projection.scores_are_bounds) == (5, 0, False)
    assert np.diff(model.record.trace).min() > -1e-10
    free = Parameters(mixture.pool.layout, model.density.graph.support())
    log_prior = penalty(model.plan.prior, free.free(mixture.pool.covariance), free.is_variance).value
    bound = model.record.trace[-1] - log_prior / len(table)
    assert bound == pytest.approx(logsumexp(log_joint[kept], axis=0).mean(), abs=1e-6)
    assert model.record.train_loglik == pytest.approx(logsumexp(log_joint, axis=0).mean(), abs=1e-10)
    assert bound <= model.record.train_loglik + 1e-7  # a fit rounds its rows


def test_the_bound_rises_with_the_budget_and_meets_the_exact_score_when_that_is_full(table):
    (mixture,), rows = fits.planted().components.values(), table.to_numpy()
    bounds = []
    for budget in range(1, 9):
        kept = budgeted.revise(mixture, np.zeros(3), rows, budgeted.first_choice(mixture, rows, 1), budget)
        bounds.append(DenseGaussians.of(mixture, kept).expect(rows)[0] / len(rows))
    assert np.diff(bounds).min() > 0.01
    assert bounds[-1] == pytest.approx(oracles.log_density(mixture, rows).mean(), abs=1e-10)


def test_the_search_walks_to_the_configurations_that_have_the_rows():
    mixture = fits.planted().components["a", "b", "c"]
    wanted = np.array([[1, 1, 0], [1, 1, 1]])
    rows = np.repeat(mixture.pool.gaussians(wanted)[0], 10, axis=0)
    found = budgeted.revise(mixture, np.zeros(3), rows, np.array([[0, 0, 0]]), 2)
    assert sorted(found.tolist()) == wanted.tolist()


def test_scores_and_samples_use_the_nearest_valid_covariance():
    mixture = oracles.random_mixture(Layout.factorial(2, 1), np.random.default_rng(0))
    mixture.pool.covariance[:] = [[1, 0, 0.5], [0, 1, 1.5], [0.5, 1.5, 1]]
    nearest = np.array([[1.3, 1.2], [1.2, 1.3]])  # the eigenvalue -0.5 raised to the floor, 0.1
    density = replace(
        fits.planted(),
        graph=fits.planted().graph.subgraph("ab"),
        scaling=replace(fits.planted().scaling, centre=np.zeros(2), scale=np.ones(2)),
        floor=np.full(2, 0.1),
        components={("a", "b"): replace(mixture, inference=Budgeted(np.array([[0, 0]])))},
    )
    rows, weights, mean = (
        np.array([[0.3, -1.0], [2, 2]]),
        np.exp(mixture.indicators.log_prior()),
        mixture.pool.mean,
    )
    expected = weights[0] * multivariate_normal(mean[[0, 2]], [[1, 0.5], [0.5, 1]]).pdf(rows)
    expected += weights[1] * multivariate_normal(mean[1:], nearest).pdf(rows)
    np.testing.assert_allclose(queries.log_density(density, rows), np.log(expected), atol=1e-12)
    assert fits.draw(density, 50_000).b.var() == pytest.approx(weights @ [1, 1.3], rel=0.02)


@pytest.mark.slow
def test_thirty_columns_are_fitted_and_their_scores_are_called_bounds(fmog):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(150, 31))
    table = pd.DataFrame(noise[:, 1:] + noise[:, :-1] + 5 * (rng.random((150, 30)) < 0.03)).add_prefix("x")
    table.to_csv("t.csv", index=False)
    config = {"datasets": {"t": {"path": "t.csv"}}, "graph": {"edges": list(pairwise(table))}}
    Path("c.yaml").write_text(json.dumps(config | {"models": {"m": {"starts": 1, "max_iter": 4}}}))

    assert "inference: budgeted" in fmog("fit --config c.yaml -o out --set models.m.algorithm=icf", 2).stderr
    fitted = fmog("fit --config c.yaml -o out --set models.m.inference=budgeted --set models.m.budget=12")
    scored = fmog("score out/t/models/m.json t.csv -o s.csv")
    assert "lower bounds" in fitted.stderr
    assert "lower bounds" in scored.stderr

    record = load_model(Path("out/t/models/m.json")).record
    assert record.projections[0].n_kept == 12
    assert np.diff(record.trace).min() > 0
    assert pd.read_csv("s.csv").log_density.mean() == pytest.approx(record.train_loglik, abs=1e-9)
    assert len(fmog("sample out/t/models/m.json -n 20").stdout.splitlines()) == 21


def test_a_budgeted_file_of_format_1_keeps_its_score_and_its_report(fmog):
    sample = fits.SAMPLES / "budgeted-v1.json"
    result = fmog(f"score {sample} {fits.ROOT / 'data' / 'wine.csv'} -o s.csv")
    record = load_model(sample).record
    assert f"{record.projections[0].n_projected} of the 16 covariances" in result.stderr
    assert pd.read_csv("s.csv").log_density.mean() == pytest.approx(record.train_loglik, abs=1e-9)
