"""Fill numba's cache by a few tiny fits, so that the tests' workers do not each compile the same kernels.

A kernel that these fits miss is compiled by the first test that needs it.
"""

import warnings

import numpy as np
import pandas as pd

from fmog_cli import FactorialMixture

CHAIN = [("a", "b"), ("b", "c")]
SHORT = {"k": 2, "starts": 1, "max_iter": 2}
PAPERS = SHORT | {"estimator": "ml"}
FLEXIBLE = SHORT | {"indicators": "shared", "margins": "flexible", "prior": {"strength": 5, "ridge": 0.3}}

rng = np.random.default_rng(0)
numbers = pd.DataFrame(rng.normal(size=(80, 3)).cumsum(axis=1), columns=list("abc"))
with_blanks = numbers.mask(rng.random(numbers.shape) < 0.1)
with_categories = with_blanks.assign(c=np.where(numbers.c > 0, "yes", "no"))

warnings.simplefilter("ignore")  # that the fits are unfinished
for table, settings in (
    (numbers, PAPERS),
    (numbers, FLEXIBLE),
    (with_blanks, FLEXIBLE),
    (with_categories, FLEXIBLE),
    (with_categories, {"effort": "low"}),
    (numbers, SHORT | {"prior": "experts", "margins": "none", "indicators": "independent"}),
    (numbers, FLEXIBLE | {"indicators": "independent", "inference": "particles", "budget": 2}),
):
    types = "auto" if table is with_categories else "continuous"
    model = FactorialMixture(graph=CHAIN, n_jobs=1, **settings | {"types": types}).fit(table)
    model.predict_columns(table, "a")
    model.sample(2)
