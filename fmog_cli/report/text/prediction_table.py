"""Predictions as a table, with five columns for each target."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.inference.prediction import predict
from fmog_cli.model.density import Density

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
_OFTEN = 0.25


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


def ruled_by_tails(table: pd.DataFrame, targets: Sequence[str]) -> set[str]:
    """The targets whose standard deviation is often wider than their whole 90% interval."""
    widths = {name: table[f"{name}_q95"] - table[f"{name}_q05"] for name in targets}
    return {name for name, width in widths.items() if (table[f"{name}_sd"] > width).mean() > _OFTEN}


def marginal_table(density: Density) -> pd.DataFrame:
    """One row of predictions for every column's error, given nothing."""
    return prediction_table(
        replace(density, regression=None), lambda _: np.empty((1, 0)), density.columns, 1
    )[0]


def tail_warnings(names: Collection[str]) -> list[str]:
    warning = (
        f"The means and standard deviations of {listing(sorted(names))} are ruled by a far tail, such as an "
        "outlier in the training rows. The quantiles from `fmog predict` are steadier."
    )
    return [warning] if names else []
