import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from fmog_cli.errors import InputError
from fmog_cli.fitting import gradient
from fmog_cli.inference.queries import log_density
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.model.columns.types import Types
from fmog_cli.model.regression import Arrows
from tests import fits, oracles

KINDS = ["fmog", "lvm", "gaussian", "gmm"]
GGM = json.loads(Path(__file__).with_name("ggm_wine.json").read_text())["fits"]


@pytest.fixture(scope="module")
def wine():
    return fits.uci("wine", "malic_acid ash alcalinity flavanoids")


def in_own_units(density):
    """A one-component fit's weights, means and covariances, with each column's levels by rising mean."""
    ((names, mixture),) = density.components.items()
    pool, at = mixture.pool, np.array(density.graph.positions(names))[mixture.pool.layout.column]
    order, scale = np.lexsort((pool.mean, at)), density.scaling.scale[at]
    weights = np.exp(np.concatenate(mixture.indicators.log_weights))
    covariance = pool.covariance * np.outer(scale, scale)
    return (
        weights[order],
        (pool.mean * scale + density.scaling.centre[at])[order],
        covariance[np.ix_(order, order)],
    )


@pytest.mark.parametrize("settings", [{}, {"estimator": "ml", "init": "lvm"}], ids=str)
def test_planted_parameters_are_recovered(settings):
    model = fits.fit(fits.draw(fits.planted(), 8000), fits.CHAIN, **settings)
    assert model.record.status == "converged"
    found, expected = in_own_units(model.density), in_own_units(fits.planted())
    for ours, true, tolerance in zip(found, expected, (0.02, 0.06, 0.08), strict=True):
        np.testing.assert_allclose(ours, true, atol=tolerance)
    assert not found[2][:2, 4:].any()


@pytest.mark.parametrize("answer", GGM, ids=lambda answer: answer["name"])
def test_the_gaussian_equals_the_answer_of_r(answer):
    table = pd.read_csv(fits.ROOT / "data" / "wine.csv").iloc[:, :8]
    table = (table - table.mean()) / table.std(ddof=0)
    model = fits.fit(table, [tuple(table.columns[edge]) for edge in answer["edges"]], kind="gaussian")
    covariance = np.zeros((8, 8))
    for names, mixture in model.density.components.items():
        own = model.density.graph.positions(names)
        covariance[np.ix_(own, own)] = mixture.pool.covariance
    np.testing.assert_allclose(covariance, answer["Sigma"], atol=1e-6)
    assert model.record.train_loglik * len(table) == pytest.approx(answer["loglik"], abs=1e-6)


def test_the_ordinary_mixture_equals_scikit_learns_where_the_floor_is_idle():
    table = fits.draw(fits.planted(), 1000)[["a"]].assign(
        d=lambda t: t.a + np.random.default_rng(0).normal(size=1000)
    )
    theirs = GaussianMixture(2, tol=1e-12, reg_covar=0, max_iter=1000, random_state=0).fit(table)
    assert fits.fit(table, kind="gmm").record.train_loglik == pytest.approx(theirs.score(table), abs=1e-7)


@pytest.mark.parametrize("estimator", ["ml", "map"])
def test_another_optimiser_cannot_improve_a_converged_fit(wine, estimator):
    model = fits.fit(wine, estimator=estimator, init="lvm", starts=1)
    assert model.record.status == "converged"
    density, ((names, mixture),) = model.density, model.density.components.items()
    own, rows = density.graph.positions(names), density.scaling.apply(wine.to_numpy())
    graph, layout = density.graph.subgraph(names), mixture.pool.layout
    problem = fits.problem(graph, layout, rows[:, own], density.floor[own], model.plan.prior)
    target = gradient.behind_barrier(gradient.target_of(problem), gradient.STAGES[-1] / 100)
    start = target.evaluate(target.parameters.point(mixture, problem.encoder.origin))
    solve = target.preconditioner(start)
    whiten = np.linalg.cholesky([solve(axis) for axis in np.eye(len(start.point))])

    def loss(step):
        probe = target.evaluate(start.point + whiten @ step)
        return (-probe.value, -probe.gradient @ whiten) if probe else (1e9, step)

    best = minimize(loss, np.zeros(len(whiten)), jac=True, method="BFGS")
    assert 0 < (-best.fun - start.value) / len(rows) < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_the_trace_never_falls_and_ends_at_the_saved_models_score(wine, kind):
    model = fits.fit(wine, [("malic_acid", "flavanoids"), ("ash", "alcalinity")], kind=kind, estimator="ml")
    assert len(model.record.trace) > 1
    assert np.diff(model.record.trace).min() > -1e-12
    assert model.record.train_loglik == pytest.approx(
        log_density(model.density, wine.to_numpy()).mean(), 1e-14
    )
    assert model.record.trace[-1] == pytest.approx(model.record.train_loglik, abs=1e-3)


@pytest.mark.parametrize("edges", [[], [("malic_acid", "ash")], None], ids=["empty", "one edge", "complete"])
@pytest.mark.parametrize("seed", range(3))
def test_the_model_is_no_worse_than_the_latent_model_that_starts_it(wine, edges, seed):
    latent = fits.fit(wine, edges, seed=seed, kind="lvm")
    model = fits.fit(wine, edges, seed=seed, estimator="ml", init="lvm")
    assert model.record.train_loglik >= latent.record.train_loglik - 1e-12


def test_the_latent_model_has_one_factor_for_a_clique(wine):
    (mixture,) = fits.fit(wine, kind="lvm").density.components.values()
    between_two_pairs = mixture.pool.covariance[:4, 4:]
    values = np.linalg.svd(between_two_pairs, compute_uv=False)
    assert values[1] < 1e-12 < values[0]


def test_components_are_fitted_apart(wine):
    left, right = ["malic_acid", "flavanoids"], ["ash", "alcalinity"]
    whole = fits.fit(wine, [tuple(left), tuple(right)]).record
    parts = [fits.fit(wine[names]).record for names in (left, right)]
    assert whole.train_loglik == pytest.approx(sum(part.train_loglik for part in parts), abs=1e-12)
    assert len(whole.trace) == max(len(part.trace) for part in parts)
    assert whole.trace[-1] == pytest.approx(sum(part.trace[-1] for part in parts), abs=1e-12)


def test_more_starts_find_other_maxima_and_keep_the_best(wine):
    scores = [fits.fit(wine.iloc[:, :3], estimator="ml", starts=n).record.train_loglik for n in (1, 3, 10)]
    assert scores == sorted(scores)
    assert scores[0] < scores[-1] - 1e-3


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"init": "lvm"},
        {"indicators": "shared", "margins": "flexible", "prior": {"strength": 5, "ridge": 1}},
        {"kind": "lvm"},
        {"kind": "gmm"},
        {"algorithm": "icf"},
        {"algorithm": "relaxed", "init": "lvm"},
    ],
    ids=str,
)
def test_one_iteration_is_never_convergence(wine, settings):
    record = fits.fit(wine, max_iter=1, **settings).record
    assert record.status == "iteration_limit"
    assert len(record.trace) <= 2
    assert "max_iter" in record.warnings[0]


def test_a_tolerance_under_rounding_error_stalls(wine):
    assert fits.fit(wine.iloc[:, :2], tol=1e-300).record.status == "stalled"


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_the_order_of_columns_change_only_the_jacobian(wine, kind):
    changed = (wine * [1e6, 1e-6, 1000, 1] + [0, 0, 1e5, 0]).iloc[:, ::-1]
    expected = log_density(fits.fit(wine, kind=kind, estimator="ml").density, wine.to_numpy()) - np.log(1000)
    found = log_density(fits.fit(changed, kind=kind, estimator="ml").density, changed.to_numpy())
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_prior_pulls_covariances_to_its_mean(wine):
    (mixture,) = fits.fit(wine, prior={"mean": 0.05, "variance": 1e-6}).density.components.values()
    np.testing.assert_allclose(mixture.pool.covariance[:2, 2:], 0.05, atol=1e-3)


def awkward_tables():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 60)).round(2)
    tiny = rng.normal(size=(12, 4))
    tiny[0, 0] = 500
    return {
        "sum": pd.DataFrame({"a": a, "b": b, "c": a + b}),
        "copy": pd.DataFrame({"a": a, "b": b, "c": a}),
        "tied": pd.DataFrame({"a": a, "b": np.where(c > 0, 0, b)}),
        "rare flag": pd.DataFrame({"a": a, "b": np.arange(60) == 0}),
        "tiny": pd.DataFrame(tiny, columns=list("abcd")),
        "wide": pd.DataFrame(tiny[:4].T.tolist()[:3], columns=list("abcd")),
    }


def assert_beats_independent_normals(density, table, widening=1):
    """Every model contains them, once widened for rounding. None scores above a normal at the floor."""
    rows = table.to_numpy(dtype=float)
    cells, log_jacobian = density.to_latent(density.errors(rows))
    latent = cells.lower
    ceiling = log_jacobian + norm.logpdf(0 * latent, 0, np.sqrt(density.floor)).sum(axis=1)
    scores = log_density(density, rows)
    steps = np.array([np.median(np.diff(np.unique(column))) for column in rows.T])
    normals = norm(rows.mean(axis=0), np.sqrt(widening * (rows.var(axis=0) + steps**2 / 12)))
    assert scores.mean() > normals.logpdf(rows).sum(axis=1).mean()
    assert (scores < ceiling).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables_give_sound_fits_above_the_floor(name, kind):
    table = awkward_tables()[name]
    k = {} if kind == "gaussian" else {"k": 3}
    model = fits.fit(table, kind=kind, estimator="ml", max_iter=300, starts=2, **k)
    assert_beats_independent_normals(model.density, table)
    for names, mixture in model.density.components.items():
        floor = np.diag(model.density.floor[model.density.graph.positions(names)])
        for _, _, covariance in oracles.gaussians(mixture.pool):
            assert np.linalg.eigvalsh(covariance - floor).min() > -1e-12


@pytest.mark.parametrize(
    ("name", "named"), [("sum", "a, b, c are linearly"), ("copy", "columns a, c are linearly")]
)
def test_dependent_columns_are_named(name, named):
    assert any(
        named in warning for warning in fits.fit(awkward_tables()[name], kind="gaussian").record.warnings
    )


@pytest.mark.parametrize("kind", ["fmog", "lvm", "gmm"])
@pytest.mark.parametrize(("steps", "step"), [({}, 0.01), ({"Fe": 0.03}, 0.03)])
def test_a_tie_gets_the_density_of_one_rounding_bin_and_a_warning(kind, steps, step):
    iron = fits.uci("glass", "Fe")
    model = fits.fit(iron, steps=steps, kind=kind, estimator="ml")
    assert 1 < np.diag(in_own_units(model.density)[2]).min() / (step**2 / 12) < 1.01
    assert any("spike on a single value of Fe" in warning for warning in model.record.warnings)


def test_a_smooth_table_gets_no_warning():
    assert fits.fit(fits.draw(fits.planted(), 300), fits.CHAIN).record.warnings == ()


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_the_noise_of_arithmetic_is_no_recording_step(precision):
    before, after = np.random.default_rng(0).normal(20, 1, (2, 400)).round(1).astype(precision)
    change = pd.DataFrame({"change": after - before}).astype(float)
    assert change.change.nunique() > change.change.round(1).nunique()
    density = fits.fit(change, kind="gaussian").density
    assert density.floor * density.scaling.scale**2 == pytest.approx(0.1**2 / 12, rel=1e-3)


def test_the_gaussian_converges_with_two_exact_relations():
    a, b = np.random.default_rng(0).normal(size=(2, 200)).round(4)
    table = pd.DataFrame({"a": a, "b": b, "sum": a + b, "copy": a})
    edges = [("a", "sum"), ("b", "sum"), ("a", "copy"), ("sum", "copy")]
    assert fits.fit(table, edges, kind="gaussian", max_iter=100).record.status == "converged"


def test_an_ordinary_mixture_of_one_is_the_full_gaussian(wine):
    one, gaussian = fits.fit(wine, kind="gmm", k=1), fits.fit(wine, kind="gaussian")
    assert one.record.train_loglik == pytest.approx(gaussian.record.train_loglik, abs=1e-9)


def test_too_many_categories_are_refused_as_such_and_the_widest_columns_are_named():
    table = pd.DataFrame({f"x{size}": np.arange(3000) % size for size in range(30, 45)})
    types = Types({name: Nominal(tuple(map(str, table[name].unique()))) for name in table})
    with pytest.raises(InputError, match=r"15 connected .* 555 categories.*merge .* x44, x43") as refusal:
        fits.fit(table, k=1, arrows=Arrows(tuple(table), (), {}, types))
    assert "edges" not in str(refusal.value)


def test_more_edges_than_a_dense_preconditioner_holds_are_fitted():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 105))).add_prefix("x")
    model = fits.fit(table, kind="gaussian", algorithm="direct")
    best = -(np.linalg.slogdet(np.cov(table.T, bias=True))[1] + 105 * np.log(2 * np.pi * np.e)) / 2
    assert model.record.train_loglik == pytest.approx(best, abs=1e-4)
    with pytest.raises(InputError, match="5,460 edges, and the limit is 5,000"):
        fits.fit(table, kind="lvm")
