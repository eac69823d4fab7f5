import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest

from fmog_cli.structure.columns import silent
from fmog_cli.structure.pairwise import hyppo_tests
from tests.structure.cases import in_bandwidths


def test_results_equal_hyppo_with_its_own_kernels():
    values = np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=1) * [1, 50, 0.01]
    found = hyppo_tests(values.T, np.ones(60), silent)[:2]

    from hyppo.independence import Hsic  # by now imported uncompiled, which saves half a minute

    columns = [in_bandwidths(column) for column in values.T]
    expected = [tuple(Hsic(gamma=0.5).test(x, y)) for x, y in combinations(columns, 2)]
    assert np.transpose(found) == pytest.approx(np.array(expected), rel=1e-9)


def test_columns_that_vary_in_one_row_get_no_edge_from_rounding_error():
    assert hyppo_tests(np.eye(50)[:6], np.ones(50), silent)[1].min() > 0.05


@pytest.mark.slow
def test_hyppo_is_imported_only_when_used_and_leaves_the_compiler_on():
    program = """
import sys, numpy
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
values = numpy.random.default_rng(0).normal(size=(30, 2))
learn_graph(values, "xy", IndependenceSettings())
assert "hyppo" not in sys.modules
learn_graph(values, "xy", IndependenceSettings(test="hyppo"))
import hyppo, numba
assert not numba.extending.is_jitted(hyppo.independence.dcorr._dcorr)
assert numba.extending.is_jitted(numba.njit(lambda: 0))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
