import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests import oracles

margins = st.integers(0, 2**32).map(lambda seed: oracles.random_margin(np.random.default_rng(seed)))


def points(margin):
    return np.sort([*margin.knots, *np.linspace(-9, 9, 100), -1e6, 1e6])


@given(margins)
def test_a_margin_rises_and_is_undone(margin):
    x = points(margin)
    assert (np.diff(margin.apply(x)) > 0).all()
    np.testing.assert_allclose(margin.undo(margin.apply(x)), x, rtol=1e-12, atol=1e-12)


@given(margins)
def test_the_slope_is_the_derivative_also_at_the_knots(margin):
    x = points(margin)
    step = 1e-7 * (1 + np.abs(x))
    expected = (margin.apply(x + step) - margin.apply(x - step)) / (2 * step)
    np.testing.assert_allclose(margin.slope(x), expected, rtol=1e-5)
    np.testing.assert_allclose(margin.slope(margin.knots), margin.slopes)


@given(margins)
def test_blanks_stay_blank_and_a_far_inverse_stops_where_it_can_still_be_squared(margin):
    for method in margin.apply, margin.slope, margin.undo:
        assert np.isnan(method(np.array([np.nan, 0.0]))).tolist() == [True, False]
    limits = np.sinh([-100, 100]) * margin.tail_widths  # the inverse goes no farther
    np.testing.assert_allclose(margin.undo(np.array([-1e100, 1e100])), limits)
