from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import invgamma, norm

from fmog_cli.fitting.base import Start
from fmog_cli.fitting.baselines.lvm import LatentTarget
from fmog_cli.fitting.candidates import Discrete, first_candidate
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.gradient import behind_barrier, target_of
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.starts import independent
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.priors.shrinkage import Shrinkage
from fmog_cli.spec.priors import ExpertsPrior, ShrinkagePrior
from fmog_cli.spec.settings import ModelSettings
from tests import fits, oracles

LAYOUT = Layout.factorial(1, 2, 3, 2)
EDGES = [(0, 1), (1, 2), (0, 2), (2, 3)]
GRAPH = Graph.of("abcd", [("abcd"[i], "abcd"[j]) for i, j in EDGES])
SHARED = Layout((3, 1), (3, 2))
FLOOR = np.array([0.01, 0.02, 0.05, 0.1])
PRIOR = ExpertsPrior(mean=0.1, variance=0.7, alpha=3, beta=1.5)


ROWS, NONE = np.random.default_rng(5).normal(size=(40, 4)), np.empty(0)


def make(prior=None, layout=LAYOUT):
    rng, target = np.random.default_rng(0), target_of(fits.problem(GRAPH, layout, ROWS, FLOOR, prior))
    return behind_barrier(target, 0.7), [oracles.random_mixture(layout, rng, EDGES) for _ in range(2)]


def by_definition(mixture, rows, nu):
    on_edges = [mixture.pool.covariance[LAYOUT.column == i][:, LAYOUT.column == j] for i, j in EDGES]
    log_prior = sum(norm(0.1, 0.7**0.5).logpdf(block).sum() for block in on_edges)
    log_prior += invgamma(3, scale=1.5).logpdf(np.diag(mixture.pool.covariance)).sum()
    excess = np.array([covariance for _, _, covariance in oracles.gaussians(mixture.pool)]) - np.diag(FLOOR)
    barrier = -np.linalg.slogdet(excess)[1] / 2 - np.trace(np.linalg.inv(excess), axis1=1, axis2=2) / 2
    barrier += mixture.indicators.log_prior()
    return oracles.log_density(mixture, rows).sum() + log_prior + nu * barrier.mean()


def test_the_objective_is_its_definition_up_to_a_constant():
    target, mixtures = make(PRIOR)
    found = [target.evaluate(target.parameters.point(mixture, NONE)).value for mixture in mixtures]
    expected = [by_definition(mixture, ROWS, 0.7) for mixture in mixtures]
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], abs=1e-9)


@pytest.mark.parametrize("prior", [None, PRIOR])
def test_the_gradient_equals_finite_differences(prior):
    target, (mixture, _) = make(prior)
    point = target.parameters.point(mixture, NONE)
    expected = oracles.finite_differences(lambda at: target.evaluate(at).value, point)
    np.testing.assert_allclose(target.evaluate(point).gradient, expected, atol=1e-6)


def test_the_latent_models_gradient_equals_finite_differences():
    problem, rng = fits.problem(GRAPH, LAYOUT, ROWS, FLOOR), np.random.default_rng(1)
    latent = LatentTarget(problem, make()[0])
    point = latent.first_point(Start(independent.by_column(problem, ROWS, 0, rng)), rng)
    expected = oracles.finite_differences(lambda at: latent.evaluate(at).value, point)
    np.testing.assert_allclose(latent.evaluate(point).gradient, expected, atol=1e-6)


def test_a_point_that_is_definite_but_under_the_floor_is_infeasible():
    target, (mixture, _) = make()
    mixture.pool.covariance[:] = 0.09 * np.eye(LAYOUT.n_entries)
    assert target.evaluate(target.parameters.point(mixture, NONE)) is None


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
    prior = Shrinkage(ShrinkagePrior(strength=7, ridge=0.4), make(layout=SHARED)[0].parameters, np.zeros(4))
    assert prior.evaluate(first).value - prior.evaluate(second).value == pytest.approx(
        by_definition(first) - by_definition(second), abs=1e-9
    )


@pytest.mark.parametrize("margins", ["none", "flexible"])
@pytest.mark.parametrize("indicators", ["independent", "coupled", "shared"])
def test_the_gradient_equals_finite_differences_with_regressors_and_blanks(indicators, margins):
    rng = np.random.default_rng(4)
    values = rng.gamma(2.0, size=(50, 5))
    values[:8, 2], values[5:12, 3] = np.nan, np.nan
    training = fits.component(
        Rows(Arrows(GRAPH.nodes, ("x",), {"d": ("a",)}), values, {}, weights=np.linspace(0.5, 2, 50)), GRAPH
    )
    plan = resolve(ModelSettings(k=2, indicators=indicators, margins=margins, max_iter=2, starts=1))
    fit = ComponentFitter(training, plan, 0, Runtime()).fit(first_candidate(plan, GRAPH, Discrete()))
    target = target_of(fit.problem)
    point = target.parameters.point(fit.solution.mixture, fit.transforms)
    expected = oracles.finite_differences(lambda at: target.evaluate(at).value, point, 1e-7)
    np.testing.assert_allclose(target.evaluate(point).gradient, expected, atol=1e-4)
