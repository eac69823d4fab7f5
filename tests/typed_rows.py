"""A small table with a column of every type."""

import numpy as np
import pandas as pd


def typed_frame(n_rows=200):
    """`size` drives every other column."""
    rng = np.random.default_rng(0)
    size, noise = rng.normal(size=n_rows), rng.normal(size=(3, n_rows))
    columns = {
        "size": size.round(4),
        "kind": np.array(["=ant", "bee", "cow"])[np.digitize(size + 0.3 * noise[0], [-0.5, 0.5])],
        "big": size + 0.5 * noise[1] > 0,
        "visits": rng.poisson(np.exp(1 + 0.6 * size)),
        "rain": np.maximum(size + noise[2], 0).round(4),
    }
    return pd.DataFrame(columns)
