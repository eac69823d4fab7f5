from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from fmog_cli.fitting import runtime
from fmog_cli.fitting.cost import EFFORT_LIMITS
from fmog_cli.fitting.em.chain import Clique
from fmog_cli.fitting.em.expectation import expect
from fmog_cli.fitting.em.levels import SCALES, Levels
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Stage
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.inference.tree.engine import is_definite
from fmog_cli.model.cells import Cells
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.batch import Batch
from fmog_cli.selection import ensemble
from fmog_cli.spec.settings import ModelSettings
from tests import fits

FLOOR = np.full(4, 1e-4)
COMPLETE = Graph.complete(tuple("abcd"))
NO_AD = Graph.of(tuple("abcd"), [edge for edge in COMPLETE.edges if set(edge) != {"a", "d"}])


def curved(n_rows, seed=0):
    """a and d are independent. b is a wave in a, and c has d with a sign that depends on a."""
    a, d, e, f = np.random.default_rng(seed).normal(size=(4, n_rows))
    return np.column_stack([a, np.sin(3 * a) + 0.1 * e, np.sign(a) * d + 0.1 * f, d])


def plain(layout):
    """Independent standard normals, with any further level a little wider."""
    covariance = np.diag(1 + 0.2 * layout.level)
    weights = [np.full(k, -np.log(k)) for k in layout.levels]
    return Mixture(Pool(layout, np.zeros(layout.n_entries), covariance), Indicators.independent(weights))


def grown(rows, graph=COMPLETE, layout=None, cells=None, n_members=5, threads=1, weights=None, **options):
    """The ensemble that follows the `plain` mixture, for rows that need no encoding."""
    layout, table = layout or Layout((4,), (1,)), fits.observed(pd.DataFrame(rows, columns=graph.nodes))
    table = table if weights is None else table.surveyed(weights)
    batch, stage = replace(Batch.of(rows, cells), weights=table.weights), Stage(**options)
    limits = replace(EFFORT_LIMITS["normal"], members=n_members)
    fitter = ensemble.Ensemble(resolve(ModelSettings()), limits, table.units, 1e-3, 0, threads, stage)
    mixture, _ = fitter.around(
        plain(layout), Clique(batch, graph.adjacency(), FLOOR, bool, 0, np.zeros(4, int))
    )
    return SimpleNamespace(mixture=mixture, n_members=stage.n_steps)


def score(mixture, rows):
    return engine_for(mixture, FLOOR).log_density(Cells.of(rows))


TEST = curved(1000, seed=1)
TRUTH = -2 * np.log(2 * np.pi * np.e) - 2 * np.log(0.1)


def test_the_e_step_is_the_posterior_of_each_scale_and_level():
    rng = np.random.default_rng(0)
    roots, y, x = rng.normal(size=(5, 2, 4)), rng.normal(size=(300, 2)), rng.normal(size=(300, 1))
    weights = rng.dirichlet(np.ones(10)).reshape(2, 5)
    levels = Levels(weights, rng.normal(size=(5, 2)), rng.normal(size=(5, 2, 1)), roots @ roots.mT, None)
    rows = np.column_stack([y, x, np.ones(300)])
    log_joint = [
        multivariate_normal(mean, scale * covariance).logpdf(y - x @ slopes.T)
        for scale in SCALES
        for mean, slopes, covariance in zip(levels.means, levels.slopes, levels.covariances, strict=True)
    ]
    posterior = softmax(np.log(weights).reshape(-1, 1) + log_joint, axis=0).reshape(2, 5, -1)
    moments, drawn = expect(
        *levels.quadratics(), np.empty((5, 0)), rows, rows[:, :0], np.ones(300), rng.random(300)
    )
    assert moments.mass == pytest.approx(posterior.sum(axis=2), abs=0.05)
    products = np.einsum("skr,s,ri,rj->kij", posterior, 1 / np.array(SCALES), rows, rows)
    assert moments.products == pytest.approx(products, abs=0.1)
    assert np.bincount(drawn, minlength=10) == pytest.approx(moments.mass.ravel(), abs=20)


def test_a_curved_table_is_fitted_nearly_as_well_as_by_the_truth():
    mixture = grown(curved(3000)).mixture
    assert TRUTH - 0.4 < score(mixture, TEST).mean() < TRUTH + 0.1
    assert is_definite(mixture.pool.minus_diagonal(FLOOR))


@pytest.mark.parametrize("layout", [Layout((3, 1), (1, 1)), Layout((3, 1), (2, 2)), Layout((2, 2), (1, 2))])
def test_columns_with_no_edge_stay_exactly_independent(layout):
    mixture = grown(curved(3000), NO_AD, layout).mixture
    a, d, both = (
        score(mixture, np.where(np.isin(range(4), own), TEST, np.nan)) for own in ([0], [3], [0, 3])
    )
    assert both == pytest.approx(a + d, abs=1e-9)
    assert is_definite(mixture.pool.minus_diagonal(FLOOR))
    reachable = TRUTH if layout.sizes[0] == 3 else TRUTH + np.log(0.1 / 1.005)  # c's sign needs a's levels
    assert score(mixture, TEST).mean() > reachable - 0.4


def test_blanks_cost_little():
    rows = np.where(np.random.default_rng(2).random((3000, 4)) < 0.2, np.nan, curved(3000))
    assert score(grown(rows).mixture, TEST).mean() > TRUTH - 0.7


@pytest.mark.parametrize(
    ("n_rows", "n_levels", "least"), [(3000, 1, -0.25), (500, 6, -0.4)], ids=["long", "short"]
)
def test_a_column_known_only_by_its_sign_is_predicted_from_the_others(n_rows, n_levels, least):
    def signs(rows):
        lower, upper = rows.copy(), rows.copy()
        lower[:, 1], upper[:, 1] = np.where(rows[:, 1] > 0, [[0], [np.inf]], [[-np.inf], [0]])
        return Cells(lower, upper, np.arange(4) == 1)

    rows = curved(n_rows)
    engine = engine_for(grown(rows, layout=Layout((4,), (n_levels,)), cells=signs(rows)).mixture, FLOOR)
    given = engine.log_density(signs(TEST)) - engine.log_density(signs(TEST).without(np.arange(4) == 1))
    assert given.mean() > least  # a coin has -0.69


def test_a_right_plain_fit_loses_nothing():
    rows, test = np.random.default_rng(0).normal(size=(2, 3000, 4))
    mixture = grown(rows).mixture
    assert np.mean(score(mixture, test) - score(plain(Layout((4,), (1,))), test)) > -0.005


def test_ties_and_outliers_leave_every_level_above_the_floor():
    rows = curved(2000)
    rows[:, 1], rows[:3, 2] = np.maximum(np.round(rows[:, 1]), 0), [500, -900, 2000]
    result = grown(rows)
    assert np.median(score(result.mixture, rows) - score(plain(Layout((4,), (1,))), rows)) > 3
    assert is_definite(result.mixture.pool.minus_diagonal(FLOOR))


def test_a_stopped_fit_is_repeated_by_its_number_of_steps_on_any_threads():
    rows = curved(2600)
    stopped = grown(rows, n_members=12, last_step=7)
    assert stopped.n_members == 7
    again = grown(rows, n_members=12, last_step=7, threads=2)
    assert np.array_equal(score(stopped.mixture, TEST), score(again.mixture, TEST))


def test_members_leave_time_to_score_all_the_rows(monkeypatch):
    """Each takes 2 seconds for the fifth of the rows that is held out, and so will take 10 for them all."""
    monkeypatch.setattr(runtime, "monotonic", lambda: 0)
    monkeypatch.setattr(ensemble, "timed", lambda work: (work(), 2))
    assert grown(curved(2600), deadline=35).n_members == 3


def test_no_time_leaves_the_first_fit():
    result = grown(curved(1000), deadline=0)
    assert (result.n_members, result.mixture.pool.layout.levels) == (0, (1,))


def test_members_follow_the_weights():
    rows = curved(2000)
    mixture = grown(rows, weights=np.where(rows[:, 0] > 0, 4.0, 1.0)).mixture
    above = mixture.pool.mean[mixture.pool.layout.entries_of(0)] > 0
    assert np.exp(mixture.indicators.log_weights[0]) @ above == pytest.approx(0.8, abs=0.05)


def test_units_are_held_out_whole_in_even_folds():
    units = np.random.default_rng(0).integers(200, size=3000) * 7
    folds = ensemble.folds_of(units, np.random.default_rng(0))
    assert len(np.unique([units, folds], axis=1).T) == 200
    assert np.bincount(folds) == pytest.approx([600] * 5, abs=30)


@pytest.mark.parametrize("sizes", [(800, 50, 50, 50, 50), (600, *[1] * 400), (500, 500), (1000,)])
def test_a_unit_with_most_of_the_rows_is_never_held_out(sizes):
    units = np.repeat(range(len(sizes)), sizes)
    for seed in range(30):
        folds = ensemble.folds_of(units, np.random.default_rng(seed))
        assert np.bincount(folds[folds >= 0]).max(initial=0) <= 500
        assert (folds >= 0).any() == (len(sizes) > 1)
