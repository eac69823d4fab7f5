"""Random densities to score."""

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool


def problem(layout: Layout, n_rows: int) -> tuple[Pool, Vector, Matrix]:
    """A pool on the complete graph, a log Pi, and rows."""
    rng, n_entries = np.random.default_rng(0), layout.n_entries
    loadings = rng.normal(0, n_entries**-0.5, (n_entries, n_entries))
    pool = Pool(layout, rng.normal(size=n_entries), loadings @ loadings.T + np.eye(n_entries))
    return pool, np.log(rng.dirichlet(np.ones(layout.n_configs))), rng.normal(size=(n_rows, layout.n_vars))


def two_levels(n_vars: int) -> Layout:
    return Layout.factorial(*[2] * n_vars)
