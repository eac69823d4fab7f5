import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmog_cli.model.columns.categorical import Nominal, Ordinal
from tests.fits import ROOT
from tests.uncertainty.models import PAPERS, fitted

LAVAAN = json.loads((ROOT / "tests" / "uncertainty" / "lavaan.json").read_text())
CHAIN = {"a": ["x"], "b": ["a"]}
BINARY = {"a": Nominal(("no", "yes"))}


@pytest.fixture
def frame():
    x, a, b = np.random.default_rng(0).normal(size=(3, 150))
    return pd.DataFrame({"x": x, "a": x + a, "b": 1.2 * x + a + b})


@pytest.mark.parametrize("name", LAVAAN)
def test_criteria_and_the_test_of_fit_are_lavaans(name):
    oracle, frame = LAVAAN[name], pd.read_csv(ROOT / "data" / "mixed-graphs" / f"{name}.csv")
    record = fitted(frame, oracle["parents"], oracle["edges"])[0].record
    found = record.model_dump(include={"n_parameters", "aic", "bic"}) | record.test.model_dump()
    assert found == pytest.approx({key: oracle[key] for key in found}, abs=1e-6)


@pytest.mark.parametrize("blank", ["a", "b"])
def test_with_blanks_the_saturated_model_is_fitted_too(frame, blank):
    frame.loc[:29, blank] = np.nan
    record = fitted(frame, CHAIN)[0].record
    full = fitted(frame, {"a": ["x"], "b": ["a", "x"]})[0].record
    chisq = 2 * 150 * (full.train_loglik - record.train_loglik)
    assert full.test.model_dump() == {"chisq": 0, "df": 0, "p_value": 1}
    expected = {"chisq": chisq, "df": 1, "p_value": stats.chi2.sf(chisq, 1)}
    assert record.test.model_dump() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (PAPERS, 2 + 8 + 4 + 2),
        (PAPERS | {"indicators": "shared"}, 2 + 8 + 2 + 1),
        ({"kind": "gmm", "k": 3}, 2 + 12 + 3 + 2),
        ({"kind": "lcm", "k": 3}, 2 + 12 + 2),
        ({"kind": "lvm"}, None),
        (PAPERS | {"estimator": "map", "prior": "experts"}, None),
    ],
)
def test_parameters_are_counted_where_they_are_free(frame, settings, count):
    quick = {"starts": 1, "max_iter": 3, "regression": "linear"}
    record = fitted(frame, {"a": ["x"], "b": ["x"]}, [("a", "b")], **quick, **settings)[0].record
    assert (record.n_parameters, record.test) == (count, None)
    assert (record.aic is None) == (count is None)


@pytest.mark.parametrize(("cuts", "types"), [([0], BINARY), ([-1, 0, 1], {"a": Ordinal(tuple("pqrs"))})])
def test_a_probit_has_its_slopes_and_its_thresholds(frame, cuts, types):
    frame.a = np.digitize(frame.a, cuts)
    assert fitted(frame, {"a": ["x"]}, types=types)[0].record.n_parameters == 1 + len(cuts)


def test_an_unfinished_fit_has_no_test_of_fit(frame):
    graph = {"a": ["x"], "b": []}, [("a", "b")]
    assert fitted(frame, *graph)[0].record.test.df == 1
    assert fitted(frame, *graph, kind="gaussian", max_iter=1)[0].record.test is None
    assert fitted(frame, *graph, kind="gaussian", stop_at={"fit1": 1})[0].record.test is None


def test_there_is_no_test_without_a_saturated_model_that_contains_this_one(frame):
    assert fitted(frame[:3], {"a": [], "b": [], "x": []})[0].record.test is None
    assert fitted(frame.assign(a=1.0 * (frame.a > 0)), CHAIN, types=BINARY)[0].record.test is None
