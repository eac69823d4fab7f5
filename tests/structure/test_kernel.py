import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from fmog_cli.structure import kernel
from tests.structure.cases import NULLS, counted


def median_distance(column):
    return kernel.median_distance(*counted(column)[:2])


@pytest.mark.parametrize("kind", NULLS)
@given(seed=st.integers(0, 2**32), n_rows=st.integers(2, 200))
def test_median_equals_that_of_all_listed_distances(kind, seed, n_rows):
    column = np.append(NULLS[kind](np.random.default_rng(seed), n_rows), 0.123)
    distances = np.sort(pdist(column[:, None], "cityblock"))
    distances = distances[distances > 0]
    assert median_distance(column) == pytest.approx(distances[len(distances) // 2], rel=1e-11)


def test_one_far_outlier_does_not_move_the_median():
    assert median_distance(np.append(np.arange(100.0), 1e300)) == pytest.approx(30)


def test_a_column_too_long_for_its_distances_to_be_listed():
    assert median_distance(np.linspace(0, 1, 200_000)) == pytest.approx(1 - np.sqrt(0.5), rel=1e-4)
