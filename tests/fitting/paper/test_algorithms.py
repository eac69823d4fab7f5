"""The conditional fitting algorithms: icf, relaxed and sequential."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from fmog_cli.fitting.paper import em, icf, relaxed
from fmog_cli.fitting.paper.conditional import Conditional, conditionals
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.spec.priors import ExpertsPrior
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests import fits, oracles

DATASETS = yaml.safe_load((fits.ROOT / "configs" / "algorithms.yaml").read_text())["datasets"]
STEPS = [
    {"algorithm": "icf", "estimator": "ml"},
    {"algorithm": "icf", "estimator": "map"},
    {"algorithm": "relaxed"},
]
LAYOUT = Layout.factorial(2, 3, 1, 2)
EDGES = [(0, 1), (1, 2), (1, 3), (2, 3)]


def make(prior=None):
    """A problem, a mixture, and its posterior by enumeration."""
    rng = np.random.default_rng(0)
    graph = Graph.of("abcd", [("abcd"[i], "abcd"[j]) for i, j in EDGES])
    problem = fits.problem(graph, LAYOUT, rng.normal(size=(300, 4)), np.full(4, 0.01), prior)
    mixture = oracles.random_mixture(LAYOUT, rng, EDGES)
    return problem, mixture, softmax(oracles.log_joint(mixture, problem.rows), axis=0)


def first_conditional(problem, mixture):
    moments = DenseGaussians.of(mixture, LAYOUT.all_levels()).expect(problem.rows)[1]
    return next(conditionals(problem, mixture.pool, LAYOUT.all_levels(), moments, 1, [0, 2, 3]))


def test_the_e_step_equals_enumeration():
    problem, mixture, posterior = make()
    total, moments = DenseGaussians.of(mixture, LAYOUT.all_levels()).expect(problem.rows)
    with_one = np.column_stack([problem.rows, np.ones(300)])
    assert total == pytest.approx(oracles.log_density(mixture, problem.rows).sum(), abs=1e-9)
    np.testing.assert_allclose(moments, np.einsum("cr,ri,rj->cij", posterior, with_one, with_one), atol=1e-10)


def test_a_columns_target_moves_as_the_expected_log_likelihood_does():
    problem, mixture, posterior = make()
    conditional = first_conditional(problem, mixture)
    point = conditional.start + np.random.default_rng(1).normal(0, 0.03, len(conditional.start))
    moved = replace(mixture, pool=conditional.written(mixture.pool, point))
    change = np.sum(
        posterior * (oracles.log_joint(moved, problem.rows) - oracles.log_joint(mixture, problem.rows))
    )
    assert conditional.target(point)[0] - conditional.target(conditional.start)[0] == pytest.approx(
        change, abs=1e-9
    )


@pytest.mark.parametrize("prior", [None, ExpertsPrior()])
def test_the_exact_step_reaches_a_stationary_point_of_its_target(prior):
    conditional = first_conditional(*make(prior)[:2])

    def slopes(point):
        return oracles.finite_differences(lambda at: conditional.target(at)[0], point)

    np.testing.assert_allclose(conditional.target(conditional.start)[1], slopes(conditional.start), atol=1e-5)
    assert np.abs(slopes(icf.maximise(conditional))).max() < 1e-2 < np.abs(slopes(conditional.start)).max()


def test_the_relaxed_point_is_the_regression_with_the_best_tied_variance():
    conditional = first_conditional(*make()[:2])
    point, gammas = (
        relaxed.propose(conditional),
        conditional.start[-1] - conditional.explained(conditional.start[:-1]),
    )
    slopes = oracles.finite_differences(
        lambda beta: np.sum(conditional.squared_errors(beta) / gammas), point[:-1]
    )
    np.testing.assert_allclose(slopes, 0, atol=1e-5)
    assert conditional.is_feasible(point)
    assert conditional.target(point)[1][-1] == pytest.approx(0, abs=1e-4)


def test_the_m_step_needs_no_rows():
    problem, mixture, _ = make()
    moments = DenseGaussians.of(mixture, LAYOUT.all_levels()).expect(problem.rows)[1]
    after, _ = em.maximise(
        replace(problem, encoder=None), mixture, LAYOUT.all_levels(), moments, relaxed.step
    )
    assert (
        oracles.log_density(after, problem.rows).sum() > oracles.log_density(mixture, problem.rows).sum() + 1
    )


def fit_checking_every_step(table, edges, **settings):
    """Fit, with each level's step held to its target, the floor, and the pool's symmetry and zeros."""
    steps = []

    def watched(problem, pool, levels, *rest):
        for conditional in conditionals(problem, pool, levels, *rest):
            steps.append(problem)
            yield conditional

    def written(conditional, pool, point, real=Conditional.written):
        after, problem = real(conditional, pool, point), steps[-1]
        assert conditional.target(point)[0] >= conditional.target(conditional.start)[0]
        apart = ~problem.graph.support()
        assert not after.covariance[apart[np.ix_(after.layout.column, after.layout.column)]].any()
        assert np.array_equal(after.covariance, after.covariance.T)
        assert (
            np.linalg.eigvalsh(
                after.minus_diagonal(problem.floor).gaussians(after.layout.all_levels())[1]
            ).min()
            > 0
        )
        return after

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(em, "conditionals", watched)
        patch.setattr(Conditional, "written", written)
        trace = fits.fit(table, edges, starts=1, **settings).record.trace
    assert steps
    assert np.diff(trace).min() > -1e-10
    assert trace[-1] > trace[0]


@pytest.mark.parametrize("step", STEPS, ids=str)
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([12, 80]))
def test_no_step_falls_or_breaks_a_constraint_on_random_tables(step, seed, k, n_rows):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        (rng.standard_t(3, (n_rows, 3)) @ rng.normal(size=(3, 3))).round(1), columns=list("abc")
    )
    edges = [edge for edge in ("ab", "bc", "ac") if rng.random() < 0.7]
    fit_checking_every_step(table, edges, k=k, seed=seed, max_iter=10, **step)


@pytest.mark.parametrize("algorithm", ["icf", "relaxed"])
@pytest.mark.parametrize("name", DATASETS)
def test_no_step_falls_or_breaks_a_constraint_on_the_papers_tables(name, algorithm):
    table = fits.uci(name, " ".join(DATASETS[name]["columns"]))
    edges = learn_graph(table.to_numpy(), list(table), IndependenceSettings()).graph.edges
    fit_checking_every_step(table, edges, algorithm=algorithm, estimator="ml", init="lvm", max_iter=8)


@pytest.mark.parametrize("step", [*STEPS, {"algorithm": "sequential", "estimator": "ml"}], ids=str)
def test_on_a_planted_problem_it_ends_where_direct_does(step):
    table = fits.draw(fits.planted(), 2000)
    record = fits.fit(table, fits.CHAIN, **step).record
    direct = fits.fit(table, fits.CHAIN, estimator=step.get("estimator", "ml")).record
    assert record.status == "converged"
    assert record.trace[-1] == pytest.approx(direct.trace[-1], abs=1e-3)
    assert record.train_loglik == pytest.approx(direct.train_loglik, abs=1e-3)
    assert (record.acceptance_rate is not None) == (step["algorithm"] == "relaxed")


def test_the_acceptance_rate_counts_the_steps_that_needed_no_exact_one(monkeypatch):
    calls = {"propose": 0, "maximise": 0}
    for module, name in ((relaxed, "propose"), (icf, "maximise")):

        def counted(conditional, name=name, real=getattr(module, name)):  # noqa: B008
            calls[name] += 1
            return real(conditional)

        monkeypatch.setattr(module, name, counted)
    record = fits.fit(fits.draw(fits.planted(), 300), fits.CHAIN, algorithm="relaxed", starts=1).record
    assert 0 < record.acceptance_rate < 1
    assert record.acceptance_rate == pytest.approx(1 - calls["maximise"] / calls["propose"])


def test_sequential_never_revisits_a_column():
    """`a` has the least degree and the first name, so nothing that comes after may move it."""
    table = fits.uci("wine", "malic_acid flavanoids ash").set_axis(list("abc"), axis=1)
    models = [
        fits.fit(own, fits.CHAIN, algorithm="sequential", starts=1, max_iter=30)
        for own in (table, table.assign(b=table.b**2))
    ]
    first, second = (model.density.components["a", "b", "c"].pool for model in models)
    np.testing.assert_array_equal(first.mean[[0, 1, 4, 5]], second.mean[[0, 1, 4, 5]])
    assert np.abs(first.mean[2:4] - second.mean[2:4]).max() > 0.01
    assert np.abs(first.covariance[:2, 2:4]).max() > 0.05
    assert np.diff(models[0].record.trace).min() > -1e-10


def test_gaussian_icf_takes_only_closed_form_steps_and_converges_on_collinear_columns(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, 0.05, (400, 8)))
    table = table.add_prefix("x").assign(y=rng.normal(size=400))
    edges = Graph.complete(list(table)).edges[:-1]
    direct = fits.fit(table, edges, kind="gaussian", algorithm="direct").record

    monkeypatch.delattr(icf, "maximise")
    record = fits.fit(table, edges, kind="gaussian", max_iter=200).record
    assert record.status == "converged"
    assert record.train_loglik == pytest.approx(direct.train_loglik, abs=1e-6)
