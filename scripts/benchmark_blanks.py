"""Exact scoring of a table with 10% of its cells blank beside the complete table, on one thread."""

import sys
from functools import partial

import numpy as np
from benchmark import best_seconds

from fmog_cli.inference import exact
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool

N_ROWS, BLANK, MOST_SLOW_DOWN = 2000, 0.1, 5
LAYOUTS = {
    "13 columns, 2 levels each": Layout.factorial(*[2] * 13),
    "8 columns sharing 60 levels": Layout((8,), (60,)),
    "30 columns, 25 sharing 4 levels": Layout((25, 4, 1), (4, 1, 1)),
    "60 columns, 50 sharing 4 levels": Layout((50, 8, 2), (4, 1, 1)),
}


def slow_down(name: str, layout: Layout) -> float:
    rng, n_entries = np.random.default_rng(0), layout.n_entries
    loadings = rng.normal(0, n_entries**-0.5, (n_entries, n_entries))
    pool = Pool(layout, rng.normal(size=n_entries), loadings @ loadings.T + np.eye(n_entries))
    log_prior = np.log(rng.dirichlet(np.ones(layout.n_configs)))
    complete = rng.normal(size=(N_ROWS, layout.n_vars))
    tables = complete, np.where(rng.random(complete.shape) < BLANK, np.nan, complete)
    functions = exact.log_density, exact.log_likelihood
    score, blank_score, gradient, blank_gradient = best_seconds(
        *(partial(function, pool, log_prior, rows) for function in functions for rows in tables)
    )
    print(
        f"{name:32} scores {score * 1e3:6.1f} ms, {blank_score / score:.1f} times that with blanks;"
        f"  gradient {gradient * 1e3:6.1f} ms, {blank_gradient / gradient:.1f} times"
    )
    return blank_score / score


def main() -> None:
    if max(slow_down(*item) for item in LAYOUTS.items()) > MOST_SLOW_DOWN:
        sys.exit(
            f"Missed the target: scores with blanks in {MOST_SLOW_DOWN} times the complete table's time."
        )


if __name__ == "__main__":
    main()
