import numpy as np
import pytest

from fmog_cli.structure.learnt import adjust


@pytest.mark.parametrize(
    ("correction", "expected"),
    [
        ("none", [0.04, 0.005, 0.9, 0.011, 0.01, 0.6]),
        ("holm", [0.12, 0.03, 1.0, 0.05, 0.05, 1.0]),
        ("bh", [0.06, 0.022, 0.9, 0.022, 0.022, 0.72]),
    ],
)
def test_adjusted_p_values_equal_the_textbook_steps(correction, expected):
    assert adjust(np.array([0.04, 0.005, 0.9, 0.011, 0.01, 0.6]), correction) == pytest.approx(expected)
