from itertools import combinations

import numpy as np
import pytest

from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.model.layout import Layout
from fmog_cli.objective.priors.inverses import Inverses
from tests import oracles

LAYOUTS = [Layout.factorial(1, 1, 3, 1, 2), Layout((3, 1, 1, 2), (3, 1, 1, 2)), Layout((4,), (5,))]


@pytest.mark.parametrize("layout", [*LAYOUTS, Layout.factorial(1)], ids=str)
def test_the_walk_equals_a_sum_over_configurations(layout):
    rng, n_vars, inverses = np.random.default_rng(0), layout.n_vars, Inverses(layout)
    pool = oracles.random_mixture(layout, rng, list(combinations(range(n_vars), 2))).pool
    root, levels = rng.normal(size=(n_vars, n_vars)), layout.all_levels()
    means, covariances = pool.gaussians(levels)
    w, scatter, cells = np.linalg.inv(covariances), root @ root.T, inverses.cells(pool.covariance)
    np.testing.assert_allclose(inverses.mean(cells), np.tril(w.mean(axis=0)), atol=1e-12)

    found = inverses.pseudo_likelihood(cells, np.tril(scatter))
    leaves = (n_vars - np.linalg.slogdet(covariances)[1] - np.sum(w * scatter, axis=(1, 2))) / 2
    _, gradient = pool.gathered(levels, means, (w @ scatter @ w - w) / (2 * len(w)))
    np.testing.assert_allclose([found.value, *found.leaves], [leaves.mean(), *leaves], atol=1e-11)
    np.testing.assert_allclose(inverses.matrix(found.gradient), gradient, atol=1e-11)


@pytest.mark.parametrize("variance", [0.0, -1.0, np.nan, np.inf])
def test_one_configuration_that_is_not_definite_is_found(variance):
    inverses, matrix = Inverses(LAYOUTS[1]), np.eye(LAYOUTS[1].n_entries)
    matrix[-1, -1] = variance
    with pytest.raises(NotPositiveDefiniteError):
        inverses.mean(inverses.cells(matrix))
