import numpy as np
import pandas as pd
import pytest

from fmog_cli.fitting import component_fitter
from fmog_cli.inference.queries import log_density
from fmog_cli.report.text.search import search_sheets
from fmog_cli.selection import search as search_module
from tests import fits, oracles
from tests.pipeline.test_fit import assert_beats_independent_normals, awkward_tables


def held_out(model, table):
    return log_density(model.density, table.to_numpy()).mean()


def test_it_finds_the_planted_family_and_beats_every_ordinary_mixture():
    train, test = fits.draw(fits.planted(), 400), fits.draw(fits.planted(), 5000, seed=1)
    model = fits.auto(train, fits.CHAIN)
    (search,) = model.record.searches
    assert (search.chosen.k, search.chosen.margins) == ({"a": 2, "b": 2, "c": 2}, "none")
    assert search.chosen.indicators in ("independent", "coupled")
    assert (
        held_out(model, test)
        > max(held_out(fits.fit(train, kind="gmm", k=k), test) for k in (4, 6, 8, 10)) + 0.03
    )
    (sheet,) = search_sheets(model)
    assert "2 levels a column" in sheet.note
    assert max(float(lead) for text, _, lead, _ in sheet.rows if "flexible" in text and lead) < 0


@pytest.mark.parametrize("seed", range(3))
def test_on_gaussian_rows_it_is_as_good_as_the_gaussian(seed):
    covariance = np.eye(6) + 0.45 * (np.eye(6, k=1) + np.eye(6, k=-1))
    rows = np.random.default_rng(seed).multivariate_normal(np.zeros(6), covariance, 5300)
    table, edges = pd.DataFrame(rows, columns=list("abcdef")), list(zip("abcde", "bcdef", strict=True))
    ours, gaussian = fits.auto(table[:300], edges), fits.fit(table[:300], edges, kind="gaussian")
    assert held_out(ours, table[300:]) > held_out(gaussian, table[300:]) - 0.05


def test_a_walk_may_start_between_two_rungs(monkeypatch):
    monkeypatch.setattr(search_module, "FIRST_STRENGTH", 22.0)
    (search,) = fits.auto(fits.draw(fits.planted(), 200), fits.CHAIN, effort="low").record.searches
    assert search.chosen.indicators != "shared"
    assert {22, 80} <= {trial.choice.strength for trial in search.trials}


def test_it_beats_the_best_peer_on_a_real_table():
    table = pd.read_csv(fits.ROOT / "data" / "leaderboard" / "wine7.csv")
    first = table.pop("fold") == 1
    assert held_out(fits.auto(table[~first]), table[first]) > -8.30  # the vine copula's score on this fold


@pytest.mark.parametrize(
    "settings",
    [{"k": 3}, {"indicators": "coupled"}, {"classes": 4}, {"margins": "none"}, {"prior": {"strength": 7}}],
    ids=str,
)
def test_what_is_set_is_never_searched(settings):
    model = fits.auto(fits.draw(fits.planted(), 150), fits.CHAIN, effort="low", **settings)
    ((key, value),) = settings.get("prior", settings).items()
    choices = [trial.choice for trial in model.record.searches[0].trials]
    assert len(choices) > 2
    assert all(
        getattr(choice, key) == (dict.fromkeys("abc", 3) if key == "k" else value) for choice in choices
    )


def test_a_candidate_that_fails_is_recorded_and_the_search_goes_on(monkeypatch):
    fit = component_fitter.ComponentFitter.problem

    def fragile(self, choice, *near):
        if choice.margins == "flexible":
            raise np.linalg.LinAlgError("singular")
        return fit(self, choice, *near)

    monkeypatch.setattr(component_fitter.ComponentFitter, "problem", fragile)
    (search,) = fits.auto(fits.draw(fits.planted(), 200), fits.CHAIN, effort="low").record.searches
    assert search.trials[0].failure == "LinAlgError: singular"
    assert search.chosen.margins == "none"
    assert search.chosen.k


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables_give_sound_default_fits(name):
    table = awkward_tables()[name].astype(float)
    model = fits.auto(table, effort="low")
    # Nothing fits the flag better than normals, which must be wider by (n + 1) / (n - 3) to predict new rows.
    assert_beats_independent_normals(model.density, table, 61 / 57 if name == "rare flag" else 1)
    near = table.to_numpy() + 0.003
    np.testing.assert_allclose(
        log_density(model.density, near), oracles.score(model.density, near), rtol=1e-6
    )


def test_units_and_the_order_of_columns_change_only_the_jacobian():
    wine = fits.uci("wine", "malic_acid ash flavanoids")
    changed = (wine * [1e6, 1e-6, 1000] + [0, 0, 1e5]).iloc[:, ::-1]
    found, expected = (log_density(fits.auto(t, effort="low").density, t.to_numpy()) for t in (changed, wine))
    np.testing.assert_allclose(found, expected - np.log(1000), atol=1e-6)


@pytest.mark.parametrize("name", ["abalone", "wdbc"])
def test_a_fit_to_nearly_collinear_columns_converges(name):
    table = pd.read_csv(fits.ROOT / "data" / "leaderboard" / f"{name}.csv").drop(columns="fold")
    settings = {
        "k": 2,
        "indicators": "shared",
        "margins": "flexible",
        "prior": {"strength": 20, "ridge": 0.003},
        "starts": 1,
    }
    usual, tighter = (fits.auto(table, tol=tol, **settings).record for tol in (1e-8, 1e-11))
    assert usual.status == "converged"
    assert len(usual.trace) < 200
    assert tighter.trace[-1] - usual.trace[-1] < 1e-6


def test_columns_in_a_linear_relation_stay_straight_while_others_get_margins():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 300))
    table = pd.DataFrame({"a": a**2, "b": b, "sum": a**2 + b + noise / 100, "skewed": np.exp(b + c)})
    model = fits.auto(table, effort="low", k=1)
    assert set(model.density.margins) == {"skewed"}
    assert model.record.trace[-1] == pytest.approx(model.record.train_loglik, abs=0.15)


def test_a_search_that_scores_nothing_says_so(monkeypatch):
    fit = component_fitter.ComponentFitter.problem

    def only_whole(self, choice, *near):
        if len(self.data.rows.values) < 200:
            raise np.linalg.LinAlgError("singular")
        return fit(self, choice, *near)

    monkeypatch.setattr(component_fitter.ComponentFitter, "problem", only_whole)
    (warning,) = fits.auto(fits.draw(fits.planted(), 200), fits.CHAIN, effort="low").record.warnings
    assert warning.startswith("No model of a, b")
    assert "the simplest was used" in warning
