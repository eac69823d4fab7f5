from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import invgamma, norm

from fmog_cli.fitting import information, starts
from fmog_cli.fitting.curvature import arrow_solver
from fmog_cli.fitting.lvm import LatentObjective
from fmog_cli.fitting.objective import Objective
from fmog_cli.fitting.plan import resolve
from fmog_cli.fitting.priors import ExpertsPrior
from fmog_cli.fitting.problem import Runtime, Start
from fmog_cli.fitting.settings import ModelSettings
from fmog_cli.fitting.shrinkage import Shrinkage
from fmog_cli.fitting.solver import Solver
from fmog_cli.fitting.training import Training
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.regression import Arrows
from tests import fits, oracles

LAYOUT = Layout.factorial(1, 2, 3, 2)
EDGES = [(0, 1), (1, 2), (0, 2), (2, 3)]
GRAPH = Graph.of("abcd", [("abcd"[i], "abcd"[j]) for i, j in EDGES])
SHARED = Layout((3, 1), (3, 2))
FLOOR = np.array([0.01, 0.02, 0.05, 0.1])
PRIOR = ExpertsPrior(mean=0.1, variance=0.7, alpha=3, beta=1.5)


def make(prior=None, layout=LAYOUT):
    rng = np.random.default_rng(0)
    problem = fits.problem(GRAPH, layout, rng.normal(size=(40, 4)), FLOOR, prior)
    return Objective(problem), [oracles.random_mixture(layout, rng, EDGES) for _ in range(2)]


def by_definition(mixture, rows, nu):
    on_edges = [mixture.pool.covariance[LAYOUT.column == i][:, LAYOUT.column == j] for i, j in EDGES]
    log_prior = sum(norm(0.1, 0.7**0.5).logpdf(block).sum() for block in on_edges)
    log_prior += invgamma(3, scale=1.5).logpdf(np.diag(mixture.pool.covariance)).sum()
    excess = np.array([covariance for _, _, covariance in oracles.gaussians(mixture.pool)]) - np.diag(FLOOR)
    barrier = -np.linalg.slogdet(excess)[1] / 2 - np.trace(np.linalg.inv(excess), axis1=1, axis2=2) / 2
    barrier += mixture.indicators.log_prior()
    return oracles.log_density(mixture, rows).sum() + log_prior + nu * barrier.mean()


def test_the_objective_is_its_definition_up_to_a_constant():
    objective, mixtures = make(PRIOR)
    found = [objective.probe(objective.coordinates.point(mixture), 0.7).value for mixture in mixtures]
    expected = [by_definition(mixture, objective.problem.rows, 0.7) for mixture in mixtures]
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], abs=1e-9)


@pytest.mark.parametrize("prior", [None, PRIOR])
def test_the_gradient_equals_finite_differences(prior):
    objective, (mixture, _) = make(prior)
    point = objective.coordinates.point(mixture)
    expected = oracles.finite_differences(lambda at: objective.probe(at, 0.7).value, point)
    np.testing.assert_allclose(objective.probe(point, 0.7).gradient, expected, atol=1e-6)


def test_the_latent_models_gradient_equals_finite_differences():
    problem, rng = make()[0].problem, np.random.default_rng(1)
    latent = LatentObjective(problem)
    point = latent.first_point(starts.start(problem, 0, rng), rng)
    expected = oracles.finite_differences(lambda at: latent.probe(at, 0.7).value, point)
    np.testing.assert_allclose(latent.probe(point, 0.7).gradient, expected, atol=1e-6)


def test_a_point_that_is_definite_but_under_the_floor_is_infeasible():
    objective, (mixture, _) = make()
    mixture.pool.covariance[:] = 0.09 * np.eye(LAYOUT.n_entries)
    assert objective.probe(objective.coordinates.point(mixture), 1e-6) is None


@pytest.mark.parametrize("layout", [LAYOUT, SHARED], ids=["whole", "in parts"])
def test_the_information_equals_its_sum_over_configurations_and_its_solver_inverts_it(layout):
    objective, (mixture, _) = make(layout=layout)
    coordinates, rng = objective.coordinates, np.random.default_rng(2)
    mass, change = rng.uniform(1, 9, layout.n_configs), rng.normal(size=coordinates.size)
    expected = 0
    changes = oracles.gaussians(coordinates.mixture(change).pool)
    for n, (_, _, covariance), (_, m, e) in zip(mass, oracles.gaussians(mixture.pool), changes, strict=True):
        w, v = np.linalg.inv(covariance), np.linalg.inv(covariance - np.diag(FLOOR))
        walls = 4 * np.trace(v @ e @ v @ e) / 2 + 9 * 0.5 * np.trace(v @ e @ v @ v @ e)
        expected += n * (m @ w @ m + np.trace(w @ e @ w @ e) / 2) + walls / len(mass)

    walls, extra = (
        information.Walls(4.0, 9.0, np.full(layout.n_entries, 0.5)),
        np.zeros(len(coordinates.first)),
    )
    found = information.Information(coordinates, mixture.pool, FLOOR, mass, np.ones_like(mass), walls, extra)
    change = change[: coordinates.logits.start]
    matrix = np.zeros((len(change), len(change)))
    for own, part in found.parts():
        matrix[np.ix_(*[np.append(own, found.common)] * 2)] += part
    assert change @ matrix @ change == pytest.approx(expected, rel=1e-10)
    np.testing.assert_allclose(arrow_solver(found.parts(), found.common)(matrix @ change), change, atol=1e-8)


def test_the_shrinkage_prior_is_its_definition():
    def by_definition(excess):
        value, log_units = 0, []
        for logs in np.split(np.log(np.diag(excess.covariance)), [9]):
            logs = logs.reshape(-1, 3 if len(logs) == 9 else 1)  # by level and column
            of_column = logs.mean(axis=0)
            value -= (np.sum((logs - of_column) ** 2) + 0.1 * len(logs) * np.sum(of_column**2)) / 2
            log_units += list((of_column + logs.mean(axis=1, keepdims=True) - logs.mean()).ravel())
        in_units = excess.covariance / np.exp(np.add.outer(log_units, log_units) / 2)
        shapes = np.array([shape for _, _, shape in oracles.gaussians(replace(excess, covariance=in_units))])
        precision, log_size = np.linalg.inv(shapes).mean(axis=0), np.linalg.slogdet(shapes)[1].mean()
        return (
            value
            - 3 * 7 * (log_size + np.linalg.slogdet(precision)[1]) / 2
            - 0.4 * (log_size + np.trace(precision)) / 2
        )

    first, second = (mixture.pool for mixture in make(layout=SHARED)[1])
    prior = Shrinkage(SHARED, 7, 0.4)
    assert prior.at(first).value - prior.at(second).value == pytest.approx(
        by_definition(first) - by_definition(second), abs=1e-9
    )


@pytest.mark.parametrize("margins", ["none", "flexible"])
@pytest.mark.parametrize("indicators", ["independent", "coupled", "shared"])
def test_the_gradient_equals_finite_differences_with_regressors_and_blanks(indicators, margins):
    rng = np.random.default_rng(4)
    values = rng.gamma(2.0, size=(50, 5))
    values[:8, 2], values[5:12, 3] = np.nan, np.nan
    training = Training(GRAPH, Arrows(GRAPH.nodes, ("x",), {"d": ("a",)}), values, {})
    plan = resolve(ModelSettings(k=2, indicators=indicators, margins=margins, max_iter=2, starts=1))
    fit = Solver(training, plan, 0, Runtime()).fit(plan.first_choice(GRAPH))
    objective = Objective(fit.problem)
    point = objective.point(Start(fit.solution.mixture, shape=fit.shape))
    expected = oracles.finite_differences(lambda at: objective.probe(at, 0).value, point, 1e-7)
    np.testing.assert_allclose(objective.probe(point, 0).gradient, expected, atol=1e-4)


def test_a_large_tree_is_represented_by_its_important_configurations_and_a_fair_sample():
    importance = np.random.default_rng(3).uniform(0.5, 1, 20_000)
    importance[[7, 12_345]] = 1e4
    chosen, stands_for = information._representatives(importance)
    assert len(chosen) < 600
    assert stands_for[np.isin(chosen, [7, 12_345])].tolist() == [1, 1]
    assert stands_for @ importance[chosen] == pytest.approx(importance.sum(), rel=0.01)
