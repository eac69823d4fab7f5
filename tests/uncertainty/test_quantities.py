from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.inference.error_moments import error_moments
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.margin import Margin
from fmog_cli.model.regression import Arrows, Regression
from tests.fits import draw, fit, planted


def coupled(density):
    (names, mixture), weights = *density.components.items(), np.log([[0.9, 0.1], [0.2, 0.8]])
    couplings = Coupling((0, 1), np.log([0.4, 0.6]), (weights, weights)), mixture.indicators.couplings[2]
    return replace(density, components={names: replace(mixture, indicators=Indicators(couplings))})


def curved(density):
    margin = Margin(np.array([-3.0, 0, 1, 6]), np.array([2, 0.2, 3, 1.0]), -5.0, (4.0, 4.0))
    return replace(density, margins={"a": margin, "b": margin})


def shared(density):
    return fit(draw(density, 300), density.graph.edges, indicators="shared", starts=1).density


@pytest.mark.parametrize("changed", [replace, coupled, curved, shared])
def test_the_errors_moments_are_those_of_draws(changed):
    density = changed(planted())
    draws, (mean, covariance) = draw(density, 200_000), error_moments(density)
    sds = np.sqrt(np.diag(covariance))
    assert np.abs((mean - draws.mean()) / sds).max() < 0.01
    assert np.abs((covariance - draws.cov().to_numpy()) / np.outer(sds, sds)).max() < 0.01
    assert covariance[0, 2] == 0


def effects(types):
    """x -> a -> b -> c, and a -> c."""
    arrows = Arrows(tuple("abc"), ("x",), {"a": ("x",), "b": ("a",), "c": ("a", "b")}, types)
    coefficients = np.array([[0, 3, 5], [0, 0, 7], [0, 0, 0], [2.0, 0, 0]])
    density = replace(planted(), regression=Regression(arrows, coefficients), types=types)
    quantities = Quantities(density)
    return pd.Series(quantities(density), pd.MultiIndex.from_tuples(quantities.labels))


def test_a_total_effect_sums_every_path():
    expected = {("a", "x"): 2, ("b", "a"): 3, ("b", "x"): 6, ("c", "a"): 26, ("c", "b"): 7, ("c", "x"): 52}
    assert effects(Types())["total_effect"].to_dict() == expected


def test_a_category_is_on_the_probit_scale_and_passes_on_no_total_effect():
    found = effects(Types({"b": Nominal(("no", "yes"), (5, 5), ((0.25,),))}))
    sd = np.sqrt(0.9 + 2.5**2)
    assert found["coefficient", "b", "a"] == pytest.approx(3 / sd)
    assert found["intercept", "b", ""] == pytest.approx((-0.5 - 0.25) / sd)
    assert found["covariance", "b", "b"] == 1
    assert set(found["total_effect"].index) == {("a", "x"), ("b", "a"), ("b", "x"), ("c", "b=yes")}


def test_only_neighbours_have_a_covariance():
    labels = Quantities(replace(planted(), graph=Graph.of("abc", [("c", "b"), ("b", "a")]))).labels
    assert [a + b for kind, a, b in labels if kind == "covariance"] == ["aa", "ab", "bb", "bc", "cc"]
