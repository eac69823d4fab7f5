"""Predictions as a table, with moments and quantiles for numbers, and probabilities for categories."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.inference.prediction import cell_p_values, predict
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density
from fmog_cli.report.text.answers import checked_answers
from fmog_cli.tables.coding import decoded

QUANTILES = (0.05, 0.5, 0.95)

_INTERVAL = (0.05, 0.95)
_OFTEN = 0.25


@dataclass(frozen=True)
class Caveats:
    n_simulated: int  # rows whose answers come from draws
    unsteady: set[str]  # targets whose standard deviation is often wider than their whole 90% interval


def prediction_table(
    density: Density,
    values_of: Callable[[Sequence[str]], Matrix],
    targets: Sequence[str],
    threads: int,
    quantiles: Sequence[float] = QUANTILES,
) -> tuple[pd.DataFrame, Caveats]:
    """`values_of` gives the other columns by name."""
    if covariates := [name for name in targets if name not in density.columns]:
        raise InputError(f"The target {covariates[0]!r} is a covariate, which has no prediction. Remove it.")
    parts = ["mean", "sd", *_quantile_names(quantiles)]
    others = [name for name in density.inputs if name not in targets]
    known = values_of(others)
    values = np.full((len(known), len(density.inputs)), np.nan)
    values[:, [density.inputs.index(name) for name in others]] = known
    probabilities = list(dict.fromkeys([*quantiles, *_INTERVAL]))
    found = predict(density, values, targets, probabilities, threads)

    summaries, tables = np.dstack([found.mean, found.sd, found.quantiles[..., : len(quantiles)]]), []
    for at, name in enumerate(targets):
        kind = density.types[name]
        if not isinstance(kind, Categorical) or kind.numbers is not None:
            header = [f"{name}_{part}" for part in parts]
            tables.append(pd.DataFrame(checked_answers(summaries[:, at]), columns=header))
        if isinstance(kind, Categorical):
            tables.append(_class_table(name, kind, found.classes[name]))
    low, high = (found.quantiles[..., probabilities.index(end)] for end in _INTERVAL)
    # An interval of no width lies on an atom, and then it is the atom that makes it narrow.
    shares = np.mean((found.sd > high - low) & (high > low), axis=0)
    return pd.concat(tables, axis=1), Caveats(
        int(found.is_simulated.any(axis=1).sum()),
        {
            name
            for name, share in zip(targets, shares, strict=True)
            if share > _OFTEN and name not in found.classes
        },
    )


def cell_table(density: Density, values: Matrix, threads: int) -> pd.DataFrame:
    """For each modelled column `a`, the p-values `a_p` of its cells, which are blank where those are."""
    p_values = cell_p_values(density, values, threads)
    checked_answers(np.where(np.isnan(values[:, : len(density.columns)]), 1, p_values))
    return pd.DataFrame(p_values, columns=[f"{name}_p" for name in density.columns])


def _class_table(name: str, kind: Categorical, probabilities: Matrix) -> pd.DataFrame:
    table = pd.DataFrame(
        checked_answers(probabilities), columns=[f"{name}_p_{own}" for own in kind.categories]
    )
    table.insert(0, f"{name}_mode", decoded(probabilities.argmax(axis=1).astype(np.float64), kind))
    return table


def _quantile_names(quantiles: Sequence[float]) -> list[str]:
    """Percentages with two digits before the point, so that they sort: q02.5, q50."""
    names = []
    for quantile in quantiles:
        if not 0 < quantile < 1:
            raise InputError(f"The quantile {quantile:g} is not between 0 and 1. Write 2.5% as 0.025.")
        percent = Decimal(f"{quantile:.15g}").scaleb(2)
        if (name := f"q{'0' * (percent < 10)}{percent:f}") in names:
            raise InputError(f"The quantile {quantile:g} is asked for twice. Name it once.")
        names.append(name)
    return names


def ruled_by_tails(density: Density) -> set[str]:
    """The columns whose errors are unsteady when nothing is given."""
    if not (numeric := [name for name in density.columns if not density.types[name].categories]):
        return set()
    errors = replace(density, regression=None)
    return prediction_table(errors, lambda names: np.full((1, len(names)), np.nan), numeric, 1)[1].unsteady


def tail_warnings(names: Collection[str]) -> list[str]:
    warning = (
        f"The means and standard deviations of {listing(sorted(names))} are ruled by a far tail, such as an "
        "outlier in the training rows, and may lie far from any typical value. Use medians: impute --fill "
        'median (in Python, fill="median"), or the quantiles from predict. Or correct the outlier and refit.'
    )
    return [warning] if names else []
