from graphlib import CycleError

import numpy as np
import pytest

from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows, Regression

NAN = np.nan

# b = x + e_b, then c = 3 b + e_c, then a = 2 c - x + e_a
ARROWS = Arrows(("a", "b", "c"), ("x",), {"a": ("c",), "c": ("b",)})
REGRESSION = Regression(ARROWS, np.array([[0, 0, 0], [0, 0, 3], [2, 0, 0], [-1, 1, 0.0]]))


def test_parents_come_first_and_a_cycle_has_no_order():
    assert ARROWS.order() == [1, 2, 0]
    with pytest.raises(CycleError):
        Arrows(("a", "b"), (), {"a": ("b",), "b": ("a",)}).order()


def test_coefficients_are_named_by_their_regressors():
    assert REGRESSION.of_column(0) == {"c": 2, "x": -1}


def test_an_error_is_blank_when_it_needs_a_blank():
    values = np.array([[20, 2, 7, 1], [20, NAN, 7, 1], [20, 2, 7, NAN]])
    np.testing.assert_array_equal(REGRESSION.errors(values).lower, [[7, 1, 1], [7, NAN, NAN], [NAN] * 3])


def test_blanks_are_made_from_errors_down_the_arrows():
    values = np.array([[NAN, NAN, NAN, 1], [NAN, 5, NAN, 1]])
    found = Density(Graph.of("abc", []), None, np.zeros(3), {}, regression=REGRESSION).completed(
        values, np.array([[7, 1, 1.0]] * 2)
    )
    np.testing.assert_array_equal(found, [[20, 2, 7, 1], [38, 5, 16, 1]])
