from itertools import combinations

import numpy as np
import pytest

from fmog_cli.model.layout import Layout
from fmog_cli.objective.curvature import information
from fmog_cli.objective.curvature.direct import direct_solver, whole_matrix
from fmog_cli.objective.curvature.iterative import is_cheaper, iterative_solver
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights
from fmog_cli.optimize import linear_solvers
from tests import oracles

EDGES = [(0, 1), (1, 2), (0, 2), (2, 3)]
LAYOUTS = pytest.mark.parametrize(
    "layout", [Layout.factorial(1, 2, 3, 2), Layout((3, 1), (3, 2))], ids=["whole", "in parts"]
)
FLOOR = 0.05


def make(layout, edges=EDGES, extra=0.0):
    rng, support = np.random.default_rng(2), np.eye(layout.n_vars, dtype=bool)
    support[tuple(np.transpose(edges))] = True
    parameters = Parameters(layout, support | support.T)
    pool, mass = oracles.random_mixture(layout, rng, edges).pool, rng.uniform(1, 9, layout.n_configs)
    walls, floor = BarrierWeights(4.0, 9.0, np.full(layout.n_entries, 0.5)), np.full(layout.n_vars, FLOOR)
    extras = np.full(parameters.weights.start, extra)
    return information.Information.of(parameters, pool, floor, mass, 1.0, walls, extras, 0.0), pool, mass


@LAYOUTS
def test_the_information_equals_its_sum_over_configurations(layout):
    found, pool, mass = make(layout)
    change, expected = np.random.default_rng(0).normal(size=len(found.least)), 0
    changes = oracles.gaussians(found.parameters.pool(change))
    for n, (_, _, covariance), (_, m, e) in zip(mass, oracles.gaussians(pool), changes, strict=True):
        w, v = np.linalg.inv(covariance), np.linalg.inv(covariance - FLOOR * np.eye(4))
        walls = 4 * np.trace(v @ e @ v @ e) / 2 + 9 * 0.5 * np.trace(v @ e @ v @ v @ e)
        expected += n * (m @ w @ m + np.trace(w @ e @ w @ e) / 2) + walls / len(mass)
    assert change @ whole_matrix(found) @ change == pytest.approx(expected, rel=1e-10)


@LAYOUTS
@pytest.mark.parametrize("solver", [direct_solver, iterative_solver])
def test_a_solver_inverts_the_information(layout, solver, monkeypatch):
    monkeypatch.setattr(linear_solvers, "_LEFT", 1e-22)
    monkeypatch.setattr(linear_solvers, "_MOST_STEPS", 100)
    found, _, _ = make(layout, extra=0.3)
    change = np.random.default_rng(0).normal(size=len(found.least))
    np.testing.assert_allclose(solver(found)(whole_matrix(found) @ change), change, atol=1e-8)


def test_one_step_of_the_iteration_all_but_solves_a_shared_clique(monkeypatch):
    monkeypatch.setattr(linear_solvers, "_MOST_STEPS", 1)
    found, _, _ = make(Layout((6,), (3,)), list(combinations(range(6), 2)))
    gradient = np.random.default_rng(0).normal(size=len(found.least))
    np.testing.assert_allclose(iterative_solver(found)(gradient), direct_solver(found)(gradient), atol=1e-8)


@pytest.mark.parametrize(("n_vars", "iterates"), [(6, False), (100, True)])
def test_only_a_wide_graph_is_solved_by_iteration(n_vars, iterates):
    found, _, _ = make(Layout((1,) * n_vars, (1,) * n_vars), list(combinations(range(n_vars), 2))[::2])
    assert is_cheaper(found) == iterates


def test_a_large_tree_is_represented_by_its_important_configurations_and_a_fair_sample():
    importance = np.random.default_rng(3).uniform(0.5, 1, 20_000)
    importance[[7, 12_345]] = 1e4
    chosen, stands_for = information._representatives(importance)
    assert len(chosen) < 600
    assert stands_for[np.isin(chosen, [7, 12_345])].tolist() == [1, 1]
    assert stands_for @ importance[chosen] == pytest.approx(importance.sum(), rel=0.01)
