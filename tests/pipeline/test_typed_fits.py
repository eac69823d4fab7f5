"""Fits to typed columns recover what made them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from fmog_cli.inference.prediction import predict
from fmog_cli.inference.queries import log_density
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.mixture import Particles
from fmog_cli.objective.target import Target
from fmog_cli.pipeline.learn_graph import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests import fits, oracles, typed

SHARED = {"k": 2, "indicators": "shared", "prior": {"strength": 5, "ridge": 0.3}, "starts": 1}
SLOPES = {"x": 0.8, "binary=yes": 2.5}
CUTS = {
    "probit": (typed.KINDS["binary"], lambda y: y > 1.5),
    "ordered probit": (Ordinal(tuple("abcd")), lambda y: np.digitize(y, [-0.3, 1, 2.8])),
    "tobit": (Continuous(0.5), lambda y: np.maximum(y, 0.5)),
}


def textbook_slopes(cells, table):
    """By maximum likelihood, with free thresholds for categories or a free scale for numbers."""
    design, (is_category,) = table[["x", "binary"]].to_numpy(), cells.is_category
    y, is_point = table.y.to_numpy(), cells.is_point[:, 0]

    def loss(point):
        mean = design @ point[:2]
        if is_category:
            ends = np.r_[-np.inf, np.sort(point[2:]), np.inf]
            return -log_mass(ends[y.astype(int)] - mean, ends[y.astype(int) + 1] - mean).mean()
        error = norm(mean + point[2], np.exp(point[3]))
        return -np.where(is_point, error.logpdf(y), error.logcdf(y)).mean()

    return minimize(loss, np.r_[0, 0, np.arange(y.max() if is_category else 2)]).x[:2]


@pytest.mark.parametrize("settings", [{"kind": "gaussian"}, {}], ids=["gaussian", "default"])
@pytest.mark.parametrize("model", CUTS)
def test_slopes_are_recovered(model, settings):
    rng, (kind, cut) = np.random.default_rng(0), CUTS[model]
    x, is_yes, error = rng.normal(size=2000), rng.random(2000) < 0.5, rng.normal(size=2000)
    table = pd.DataFrame({"y": cut(0.8 * x + 2.5 * is_yes + error), "x": x, "binary": is_yes}, dtype=float)
    kinds = typed.KINDS | {"y": kind}
    density = typed.fit(table, covariates=("x", "binary"), kinds=kinds, **settings).density
    found, cells = density.regression.of_column(0), density.arrows.cells(table.to_numpy())
    assert found == pytest.approx(SLOPES, rel=0.15)
    assert list(found.values()) == pytest.approx(textbook_slopes(cells, table), rel=0.03)


def test_the_whole_target_has_its_gradient_with_margins_regressors_and_blanks(monkeypatch):
    rng, evaluate, seen = np.random.default_rng(0), Target.evaluate, []
    table = typed.table(80).mask(rng.random((80, 6)) < 0.1).assign(x=rng.normal(size=80))
    with monkeypatch.context() as patch:
        patch.setattr(Target, "evaluate", lambda *own: seen.append(own) or evaluate(*own))
        typed.fit(table, covariates=("x",), margins="flexible", max_iter=3, **SHARED)
    target, point = seen[-1]
    assert target.likelihood.encoder.n_theta
    assert target.parameters.mixture(point).pool.layout.n_configs == 2
    expected = oracles.finite_differences(lambda moved: target.evaluate(moved).value, point, 1e-6)
    np.testing.assert_allclose(target.evaluate(point).gradient, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "gaussian"},
        {"kind": "gmm", "k": 2, "starts": 1},
        {"kind": "lcm", "k": 2, "starts": 1},
        {"effort": "low"},
        SHARED | {"indicators": "independent", "margins": "none", "inference": "particles", "budget": 16},
    ],
    ids=["gaussian", "gmm", "lcm", "default", "particles"],
)
def test_every_model_learns_the_frequencies_and_the_dependence(settings):
    train, test = typed.table(300), typed.table(1000, seed=1).to_numpy()
    train = train.mask(np.random.default_rng(0).random(train.shape) < 0.05)
    density = typed.fit(train, max_iter=40, **settings).density
    apart = typed.fit(train, [], kind="gaussian").density
    assert np.mean(log_density(density, test) - log_density(apart, test)) > 0.4
    assert all(
        isinstance(own.inference, Particles) == ("budget" in settings) for own in density.components.values()
    )
    drawn = fits.draw(density, 4000)
    for name in typed.KINDS:
        for value in (0, 1):
            assert np.mean(drawn[name] == value) == pytest.approx(
                np.mean(train[name].dropna() == value), abs=0.05
            )


def test_a_category_that_a_covariate_settles_is_predicted_with_finite_coefficients():
    x = np.linspace(-1, 1, 60)
    table = pd.DataFrame({"binary": x > 0, "x": x}, dtype=float)
    density = typed.fit(table, covariates=("x",), kind="gaussian").density
    assert 3 < density.regression.of_column(0)["x"] < 100
    assert (predict(density, table.to_numpy(), ["binary"]).classes["binary"].argmax(axis=1) == (x > 0)).all()


def edges_given_a_covariate(seed, common):
    rng = np.random.default_rng(seed)
    x, errors = rng.normal(size=(250, 1)), rng.normal(size=(250, 6)) + common * rng.normal(size=(250, 1))
    table = typed.cut(x + 0.7 * errors).assign(x=x)
    observations = fits.observed(table, typed.arrows(table, ("x",)))
    return len(learn_graph(observations, IndependenceSettings(), seed=seed).graph.edges)


def test_columns_that_share_only_a_covariate_get_edges_at_the_level_of_the_test():
    assert sum(edges_given_a_covariate(seed, 0) for seed in range(10)) < 0.09 * 10 * 15
    assert edges_given_a_covariate(0, 1.5) >= 13


def test_the_fitted_probabilities_of_many_categories_sum_to_one():
    fire = pd.read_csv(fits.ROOT / "data" / "fire.csv")
    codes, months = pd.factorize(fire.month)
    table, kinds = (
        pd.DataFrame({"month": codes, "temp": fire.temp}, dtype=float),
        {"month": Nominal(tuple(months))},
    )
    density = typed.fit(table, kinds=kinds, margins="none", max_iter=30, **SHARED).density
    rows = np.column_stack([np.arange(12), np.full(12, np.nan)])
    assert np.exp(log_density(density, rows)).sum() == pytest.approx(1, abs=1e-12)


def test_a_fold_that_lacks_the_rare_categories_does_not_cancel_the_search():
    rng = np.random.default_rng(0)
    kind = np.r_[np.tile([2, 3], 15), rng.integers(2, size=270)]
    table = pd.DataFrame({"kind": kind, "x": rng.choice([-3, 3], 300) + rng.normal(size=300)}, dtype=float)
    arrows = typed.arrows(table, kinds={"kind": Nominal(tuple("abcd"))})
    fold = fits.component(fits.observed(table, arrows)).part(np.arange(30, 300))
    assert fold.cells.is_blank.all(axis=0).any()
    assert fold.varies


def test_a_margin_does_not_blur_a_skewed_whole_number():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    table = pd.DataFrame({"y": 5 * np.round(np.exp(2 + 0.7 * x + 0.05 * rng.normal(size=1500))), "x": x})
    options = {"kinds": {"y": Integer(0)}, "k": 1, "prior": {"strength": 1, "ridge": 0.001}}
    plain, curved = (typed.fit(table, margins=own, **options).density for own in ("none", "flexible"))
    assert "y" in curved.margins
    assert curved.floor[0] <= plain.floor[0] * (1 + 1e-6)
