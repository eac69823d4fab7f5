import numpy as np
import pandas as pd
import pytest
from scipy.linalg import eigh

from fmog_cli import FactorialMixture
from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph
from fmog_cli.objective.least_squares import two_stage
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits

ARROWS = checked_arrows("xy", [], {"x": ["z", "w"], "y": ["x"]})


def instrumented(n_rows, strength):
    """y = x + e, where x and e share a hidden cause."""
    z, w, hidden, *noise = np.random.default_rng(0).normal(size=(5, n_rows))
    x = strength * (z + w / 2) + hidden + noise[0] / 2
    return pd.DataFrame({"x": x, "y": x + hidden + noise[1] / 2, "z": z, "w": w})


@pytest.mark.parametrize("strength", [1, 0.1])
def test_the_gaussian_fit_is_limited_information_maximum_likelihood(strength):
    table = instrumented(400, strength)
    outcomes, instruments = np.hsplit((table - table.mean()).to_numpy(), 2)
    left = outcomes - instruments @ np.linalg.lstsq(instruments, outcomes)[0]
    of_x, of_y = eigh(outcomes.T @ outcomes, left.T @ left)[1][:, 0]
    model = fits.auto(table, arrows=ARROWS, kind="gaussian")
    assert model.density.regression.of_column(1) == pytest.approx({"x": -of_x / of_y}, abs=1e-3)
    assert any("are weak" in warning for warning in model.record.warnings) == (strength < 1)


def test_the_start_and_its_strength_are_those_of_the_textbook():
    table = instrumented(200, 0.4)
    x, y, *instruments = (table - table.mean()).to_numpy().T
    explained = np.transpose(instruments) @ np.linalg.lstsq(np.transpose(instruments), x)[0]
    regression, (stage,) = two_stage(ARROWS, table.to_numpy(), Graph.complete("xy"))
    assert regression.of_column(1)["x"] == pytest.approx(explained @ y / (explained @ x))
    assert stage.strength == pytest.approx(explained @ explained / 2 / (np.sum((x - explained) ** 2) / 197))


def test_the_error_of_a_mediator_is_an_instrument():
    x, hidden, m, y = np.random.default_rng(0).normal(size=(4, 5000))
    values = np.column_stack([x + hidden, x + hidden + m, x + 3 * hidden + m + y])
    arrows = checked_arrows("xmy", [], {"m": ["x"], "y": ["m"]})
    regression = two_stage(arrows, values, Graph.of("xmy", ["xy"]))[0]
    assert regression.of_column(2)["m"] == pytest.approx(1, abs=0.08)


def test_each_equation_keeps_its_own_covariates_in_the_model_file(tmp_path):
    table = instrumented(100, 1).assign(v=np.arange(100))[["x", "y", "v", "z", "w"]]
    arrows = checked_arrows("xy", ["v"], {"x": ["z", "w"], "y": ["x", "w"]})
    model = fits.auto(table, arrows=arrows, kind="gaussian")
    save_model(tmp_path / "m.json", model)
    density = load_model(tmp_path / "m.json").density
    assert density.inputs == tuple(table)
    assert [set(density.regression.of_column(at)) for at in range(2)] == [set("vzw"), set("vxw")]
    assert log_density(density, table.to_numpy()).mean() == pytest.approx(model.record.train_loglik)


def test_the_gaps_between_a_few_rows_do_not_hold_up_a_gaussian_error():
    x = np.arange(12.0)
    table = pd.DataFrame({"y": x + np.random.default_rng(0).normal(0, 0.05, 12), "x": x})
    model = fits.auto(table, arrows=checked_arrows("y", ["x"], {}), kind="gaussian")
    variance = np.var(table.y - np.polyval(np.polyfit(x, table.y, 1), x))
    assert model.record.train_loglik == pytest.approx(-np.log(2 * np.pi * np.e * variance) / 2, abs=1e-6)


def test_an_unidentified_graph_is_refused_with_what_would_identify_it():
    arrows = checked_arrows("xy", ["z", "w"], {"y": ["x"]})
    with pytest.raises(InputError, match=r"x -> y.*a parent of 'x' that has no arrow or edge to 'y'"):
        fits.auto(instrumented(50, 1), arrows=arrows, kind="gaussian")


def test_a_search_with_regressors_starts_from_whichever_ridge_the_rows_suggest():
    rng = np.random.default_rng(3)
    z, (hidden, of_x, of_y) = rng.normal(size=200), (rng.exponential(size=(3, 200)) - 1) / np.sqrt(2)
    x = 0.5 * z + hidden + of_x
    table = pd.DataFrame({"y": x + hidden + of_y, "x": x, "z": z})
    model = FactorialMixture(parents={"x": ["z"], "y": ["x"]}, graph=[("x", "y")], effort="low", starts=1)
    (search,) = (part for part in model.fit(table)._model.record.searches if "x" in part.columns)
    assert search.trials[0].choice.ridge == 4  # which is between two rungs
    assert len({trial.choice.ridge for trial in search.trials}) > 1


def test_an_instrument_that_varies_only_between_groups_is_weaker():
    rng, groups = np.random.default_rng(0), np.arange(600) // 30
    z, shared = rng.normal(size=(2, 20))[:, groups]
    x = 0.5 * z + shared + 0.3 * rng.normal(size=600)
    values = np.column_stack([x, x + shared + rng.normal(size=600), z])
    arrows, graph = checked_arrows("xy", [], {"x": ["z"], "y": ["x"]}), Graph.complete("xy")
    alone, grouped = (two_stage(arrows, values, graph, groups=some)[1][0].strength for some in (None, groups))
    assert 20 < alone / grouped < 30
