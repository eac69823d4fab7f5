import numpy as np
import pytest
from scipy.stats import kstest, truncnorm

from fmog_cli.fitting.em.expectation import Unknown, redraw
from fmog_cli.fitting.em.levels import SCALES, Levels
from fmog_cli.model.cells import Cells


@pytest.mark.parametrize("scale", range(len(SCALES)))
@pytest.mark.parametrize("ends", [(np.nan, np.nan), (0, np.inf), (-np.inf, 3), (2.5, 3.5)], ids=str)
def test_sweeps_reach_the_levels_gaussian_given_the_row_and_the_cells_ends(ends, scale):
    n_rows, rng = 5000, np.random.default_rng(0)
    covariances = np.array([np.eye(2), [[1, 0.6], [0.6, 1]]])
    levels = Levels(
        np.full((2, 2), 0.25), np.array([[9, 9], [0, -1]]), np.full((2, 2, 1), 0.5), covariances, None
    )
    lower, upper = (np.tile([2.0, end], (n_rows, 1)) for end in ends)
    unknown, rows = Unknown.of(Cells(lower, upper, np.zeros(2, bool))), np.tile([2.0, 3, 2, 1], (n_rows, 1))
    quadratics = np.concatenate([levels.quadratics()[1] / each for each in SCALES])
    for _ in range(15):
        redraw(rows, unknown, quadratics, np.full(n_rows, 2 * scale + 1), rng)
    mean, sd = 0.6, 0.8 * np.sqrt(SCALES[scale])
    low, high = (np.where(np.isnan(ends), [-np.inf, np.inf], ends) - mean) / sd
    assert kstest(rows[:, 1], truncnorm(low, high, mean, sd).cdf).pvalue > 1e-3
    assert (rows[:, [0, 2, 3]] == [2, 2, 1]).all()
