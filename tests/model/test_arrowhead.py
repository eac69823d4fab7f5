"""A pool that is stored by blocks answers as its dense matrix does."""

import numpy as np
import pytest

from fmog_cli.inference.dense.engine import DenseEngine
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.inference.tree.engine import is_definite
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

LAYOUT = Layout((3, 1, 2), (1100, 1, 2))


@pytest.fixture(scope="module")
def pools():
    rng = np.random.default_rng(0)
    roots, others = rng.normal(size=(1100, 3, 3)), rng.normal(size=(5, 5))
    border = rng.uniform(-0.2, 0.2, size=(3300, 5))
    blocks = Arrowhead(roots @ roots.mT + np.eye(3), border, others @ others.T + np.eye(5))
    mean = rng.normal(size=LAYOUT.n_entries)
    return Pool.of_blocks(LAYOUT, mean, blocks), Pool(LAYOUT, mean, blocks.dense())


def test_cells_are_those_of_the_matrix_which_is_never_formed(pools):
    large, dense = pools
    some = np.r_[0:9, 3290:3305]
    assert np.array_equal(large.covariance[some[:, None], some], dense.covariance[np.ix_(some, some)])
    assert np.array_equal(np.diag(large.covariance), np.diag(dense.covariance))
    with pytest.raises(TypeError, match="too large"):
        np.asarray(large.covariance)


@pytest.mark.parametrize("columns", [[0], [0, 2, 4], [3, 5], [0, 1, 2, 3, 4, 5]])
def test_marginals_and_floors(pools, columns):
    large, dense = pools
    marginal = large.minus_diagonal(np.full(6, 0.1)).marginal(columns)
    levels = marginal.layout.all_levels()
    whole = np.zeros((len(levels), 3), dtype=int)
    whole[:, np.unique(LAYOUT.block[columns])] = levels
    means, covariances = dense.gaussians(whole)
    assert np.array_equal(marginal.gaussians(levels)[0], means[:, columns])
    assert np.array_equal(
        marginal.gaussians(levels)[1], (covariances - 0.1 * np.eye(6))[:, columns][..., columns]
    )


def test_the_tree_scores_it_piece_by_piece(pools):
    rng = np.random.default_rng(1)
    indicators = Indicators.independent(np.log(rng.dirichlet(np.ones(k))) for k in LAYOUT.levels)
    rows = np.where(rng.random((60, 6)) < 0.1, np.nan, rng.normal(size=(60, 6)))
    rows[0], rows[1] = np.nan, 1e3
    engine, cells = engine_for(Mixture(pools[0], indicators), np.zeros(6)), Cells.of(rows)
    expected = DenseEngine(Mixture(pools[1], indicators), np.zeros(6)).log_density(cells)
    assert engine.log_density(cells) == pytest.approx(expected, rel=1e-9)
    assert np.array_equal(engine.log_density(cells), engine.log_density(cells, threads=2))


def test_a_fault_in_the_last_level_is_found(pools):
    assert is_definite(pools[0])
    blocks = pools[0].blocks.copy()
    blocks.border[-1, -1] = 50
    assert not is_definite(Pool.of_blocks(LAYOUT, pools[0].mean, blocks))
