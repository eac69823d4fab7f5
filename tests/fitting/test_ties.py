import numpy as np
import pytest

from fmog_cli.fitting.component import is_tied
from fmog_cli.model.cells import Cells


@pytest.mark.parametrize("mean", [2, 8, 60, 5000])
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_whole_numbers_are_tied_only_with_a_heap(mean, n_rows):
    plain = np.random.default_rng(0).poisson(mean, n_rows)
    counts = np.column_stack([plain, np.where(np.arange(n_rows) % 3, plain, mean)])
    cells = Cells(np.where(counts, counts - 0.5, -np.inf), counts + 0.5, np.zeros(2, bool))
    assert is_tied(cells, 1 / counts.std(axis=0)).tolist() == [False, True]
