"""Estimates that the rows do not settle, or that lean on the errors' shape."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.uncertainty.estimates import Request, estimates
from tests.uncertainty.models import PAPERS, fitted, table

THREE, BINARY = Nominal(tuple("abc")), Nominal(("no", "yes"))


@pytest.fixture
def frame():
    x, noise, other = np.random.default_rng(0).normal(size=(3, 200))
    return pd.DataFrame({"x": x, "g": np.arange(200) % 2, "y": x + noise, "z": x + noise + other})


def warnings_of(*arguments, **settings):
    return " ".join(estimates(*fitted(*arguments, **settings), Request(resamples=10)).warnings)


def test_a_category_with_no_outcome_has_no_coefficient_and_no_total_effect(frame):
    frame.loc[:9, ["g", "y", "z"]], frame["w"] = [2, np.nan, np.nan], frame.x**2
    parents = {"y": ["x", "g"], "z": ["y"], "w": []}
    found = estimates(*fitted(frame, parents, types={"g": THREE}), Request(resamples=10))
    assert found.table.query("kind == 'coefficient'").b.tolist() == ["x", "g=b", "y"]
    assert found.table.query("kind == 'total_effect' and a == 'z'").b.tolist() == ["y", "x", "g=b"]
    (warning,) = found.warnings
    assert "leaves out the coefficient of g=c for y, the total effect of g=c on y, the total" in warning


@pytest.mark.parametrize("rare", [2, 0])
def test_a_resample_that_lacks_a_category_says_nothing_of_its_coefficient(frame, rare):
    frame.g += rare == 0
    frame.loc[:1, "g"], frame.loc[:1, "y"] = rare, frame.x[:2] + np.array([-1, 1])
    found = estimates(*fitted(frame, {"y": ["x", "g"]}, types={"g": THREE}), Request(se="bootstrap"))
    draws = np.random.default_rng(0).poisson(size=(2, 100_000))  # of the two rows
    first, second = draws[:, draws.any(axis=0)]
    assert found.table.se[2] == pytest.approx(np.std((first - second) / (first + second)), rel=0.1)
    assert "200 bootstrap resamples" in found.note
    assert found.table.upper[2] - found.table.estimate[2] > 8 * found.table.se[2]  # two rows say little


@pytest.mark.parametrize(
    ("kind", "cut"),
    [
        (BINARY, lambda y: 1.0 * (y > 0)),
        (Ordinal(tuple("pqr")), lambda y: np.digitize(y, [0, 1])),
        (Continuous(lower=0), lambda y: y.clip(0)),
    ],
)
def test_a_regressor_that_settles_some_rows_outright_is_named(frame, kind, cut):
    frame.y, parents = cut(frame.y), {"y": ["x", "g"]}
    assert not warnings_of(frame, parents, types={"y": kind})
    frame.g = 1 * ((frame.index < 40) & (frame.y == 0))
    result = estimates(*fitted(frame, parents, types={"y": kind}), Request(resamples=10))
    assert "'y' are predicted perfectly by g, so" in result.warnings[0]
    slopes = result.table.query("kind == 'coefficient'").set_index("b")[
        ["estimate", "se", "lower", "p_value"]
    ]
    assert slopes.isna().sum(axis=1).to_dict() == {"x": 0, "g": 4}


def test_one_row_on_the_wrong_side_ends_a_separation(frame):
    frame.y = 1.0 * (frame.x > 0.2)
    assert "predicted perfectly by x" in warnings_of(frame, {"y": ["x"]}, types={"y": BINARY})
    frame.loc[frame.x.idxmax(), "y"] = 0
    assert not warnings_of(frame, {"y": ["x"]}, types={"y": BINARY})


def test_a_nominal_columns_later_coordinates_are_warned_of_or_left_out(frame):
    frame.y, types = np.digitize(frame.y, [0, 1]), {"y": THREE}
    assert "for y=b are barely identified" in warnings_of(frame, {"y": ["x"]}, types=types)
    found = table(*fitted(frame, {"y": [], "z": ["y"]}, types=types), resamples=10)
    assert found.se["intercept"].index.get_level_values("a").tolist() == ["y=a", "z"]


@pytest.mark.parametrize("se", ["sandwich", "bootstrap"])
def test_a_category_of_one_group_has_no_standard_error(frame, se):
    frame.loc[:9, "g"] = 2
    model, rows = fitted(frame, {"y": ["x", "g"]}, types={"g": THREE})
    result = estimates(model, replace(rows, groups=np.arange(200) // 10), Request(se=se, resamples=20))
    assert result.table.p_value[:3].isna().tolist() == [False, False, True]
    assert "Only one row or group bears on the coefficient of g=c for y" in result.warnings[0]


def test_a_mixture_takes_a_confounded_coefficient_from_its_instrument(frame):
    chain, bow, settings = {"y": ["x"], "z": ["y"]}, [("y", "z")], PAPERS | {"starts": 1, "tol": 1e-4}
    result = estimates(*fitted(frame, chain, bow, **settings), Request(resamples=10))
    assert result.table.estimate[1] == pytest.approx(frame.z.cov(frame.x) / frame.y.cov(frame.x))
    assert "confound" not in " ".join(result.warnings)
    assert "shape of the errors identifies y -> z" in warnings_of(frame, {"y": [], "z": ["y"]}, kind="gmm")
