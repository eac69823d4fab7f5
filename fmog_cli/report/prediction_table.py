"""Predictions as a table, with five columns for each target."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError
from fmog_cli.inference.prediction import predict
from fmog_cli.model.density import Density

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def prediction_table(
    density: Density, numbers: Callable[[Sequence[str]], Matrix], targets: Sequence[str], threads: int
) -> tuple[pd.DataFrame, int]:
    """The table, and how many of its rows were simulated. `numbers` gives the other columns by name."""
    if covariates := [name for name in targets if name not in density.columns]:
        raise InputError(f"The target {covariates[0]!r} is a covariate, which has no prediction. Remove it.")
    others = [name for name in density.inputs if name not in targets]
    known = numbers(others)
    values = np.full((len(known), len(density.inputs)), np.nan)
    values[:, [density.inputs.index(name) for name in others]] = known
    found = predict(density, values, targets, list(_QUANTILES.values()), threads)
    header = [f"{name}_{part}" for name in targets for part in ("mean", "sd", *_QUANTILES)]
    cells = np.dstack([found.mean, found.sd, found.quantiles]).reshape(len(known), -1)
    return pd.DataFrame(cells, columns=header), int(found.is_simulated.any(axis=1).sum())
