"""The table of estimates, with standard errors by whichever method is valid for the model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import stdtr, stdtrit
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.quantities import Label, Quantities
from fmog_cli.model.density import Density
from fmog_cli.model.draws import Draws
from fmog_cli.model.rows import Rows
from fmog_cli.schema import Schema
from fmog_cli.spec.record import MOST_R_HAT, FittedModel
from fmog_cli.uncertainty import caveats
from fmog_cli.uncertainty.bootstrap import Bootstrap
from fmog_cli.uncertainty.charts import NoCurvatureError, charts_of
from fmog_cli.uncertainty.curvature import (
    Curvature,
    curvature_of,
    observed_variances,
    sandwich_variances,
)
from fmog_cli.uncertainty.determinacy import Equations
from fmog_cli.uncertainty.effects import Effects, Profile
from fmog_cli.uncertainty.summaries import summary_table

Method = Literal["observed", "sandwich", "bootstrap"]
Replicates = Iterable[Vector | None]

_FEWEST_SUPPORT, _AMPLE_SUPPORT = 1.5, 30  # rows or groups that bear on a quantity
_SLACK = 1.25  # so that nearly equal groups keep all their degrees of freedom
_UNCERTAINTY = ["se", "lower", "upper", "p_value"]
_ROWS_EACH = 4  # for each column and regressor of a component


class Request(Schema):
    """With no `se`, the model decides. `resamples` and `seed` are the bootstrap's."""

    level: float = Field(default=0.95, gt=0, lt=1)
    se: Method | None = None
    resamples: int = Field(default=200, ge=10, le=100_000)
    seed: int = Field(default=0, ge=0)
    has_bands: bool = False  # for plots of each regressor's effect


@dataclass(frozen=True)
class Estimates:
    """`table` has a row for each quantity that is determined. `note` names its standard errors, and why."""

    table: pd.DataFrame
    level: float
    method: Method | Literal["posterior"]
    note: str
    warnings: tuple[str, ...]
    bands: Sequence[tuple[Profile, Matrix]] = ()


def estimates(
    model: FittedModel,
    given: Rows,
    request: Request,
    jobs: int = 1,
    progress: Callable[[Replicates], Replicates] = iter,
) -> Estimates:
    """`given` must be the training rows. `progress` passes on the bootstrap's replicates as they come."""
    with threadpool_limits(1):
        rows = replace(given, arrows=model.density.arrows).take(~given.is_blank).expanded()
        quantities = Effects(model.density, rows, request.has_bands)
        equations = Equations.of(model.density, rows)
        is_undetermined = equations.undetermined(quantities, np.arange(len(rows.values)))
        result = (
            _of_posterior(model.density.draws, quantities, request, rows.groups is not None)
            if model.density.draws
            else _of_maximum(model, rows, quantities, equations, is_undetermined, request, jobs, progress)
        )
        table, endless = result.table, equations.endless_moves()
        table.loc[equations.moved_by(endless, quantities), ["estimate", *_UNCERTAINTY]] = np.nan
        table.loc[(table.estimate == 0) & (table.se == 0), _UNCERTAINTY] = np.nan  # of what a fit left out
    warnings = (
        *caveats.undetermined_warnings(quantities.labels, is_undetermined),
        *caveats.separation_warnings(equations, endless),
        *caveats.nominal_warnings(equations),
        *caveats.shape_warnings(model.density),
        *result.warnings,
    )
    bare = [name for name, has_regressors in equations.later_coordinates().items() if not has_regressors]
    is_left_out = (
        is_undetermined | (table.kind == "intercept") & table.a.isin(bare) | (table.kind == "profile")
    )
    bands = quantities.bands(table[["estimate", "lower", "upper"]].to_numpy().T)
    return replace(result, table=table[~is_left_out].reset_index(drop=True), warnings=warnings, bands=bands)


def _of_maximum(
    model: FittedModel,
    rows: Rows,
    quantities: Quantities,
    equations: Equations,
    is_undetermined: Mask,
    request: Request,
    jobs: int,
    progress: Callable[[Replicates], Replicates],
) -> Estimates:
    has_groups = rows.groups is not None
    method, reason, curvatures = _method(model, rows, quantities, request.se)
    groups = np.arange(len(rows.values)) if rows.groups is None else pd.factorize(rows.groups)[0]
    n_groups, warnings = groups.max() + 1, list[str]()
    support, shown = equations.support(quantities.labels, rows, groups)
    is_few = (support < _AMPLE_SUPPORT) & (method != "observed") | has_groups
    df = np.where(is_few, np.minimum(n_groups - 1, _SLACK * (support - 1)), np.inf)
    if method == "observed":
        variances, source = observed_variances(curvatures), "the observed information"
    elif method == "sandwich":
        variances, source = sandwich_variances(curvatures, rows, groups), "the sandwich estimator"
    else:
        bootstrap = Bootstrap(model, rows, equations, quantities, groups, request.seed)
        replicates, failures = _fitted(list(progress(bootstrap.replicates(request.resamples, jobs))))
        variances, counts = replicates.var().to_numpy(), replicates.count().to_numpy()
        df, source = np.minimum(df, counts - 1), f"{len(replicates):,} bootstrap resamples"
        warnings += failures + _few_rows_warnings(model.density, len(rows.values))

    is_sparse = is_few & (support < _FEWEST_SUPPORT)
    warnings += caveats.sparse_warnings(quantities.labels, is_sparse & ~is_undetermined)
    se = np.sqrt(np.where(is_sparse, np.nan, variances))
    widened = se / np.sqrt(np.where(is_few & ~is_sparse, np.maximum(shown, 1 / support), 1))
    table = _wald_table(quantities.labels, quantities(model.density), widened, request.level, df)
    if has_groups:
        source += f", over {n_groups:,} groups"
    else:  # Huber and White's own, as other programs report them
        table["se"] = se
    note = f"Standard errors are from {source}{f', since {reason}' * bool(reason)}."
    return Estimates(table, request.level, method, note, tuple(warnings))


def _of_posterior(draws: Draws, quantities: Quantities, request: Request, has_groups: bool) -> Estimates:
    if request.se or has_groups:
        asked = "other standard errors" if request.se else "standard errors for groups"
        raise InputError(
            f"a model from estimator: bayes has its posterior, and takes no {asked}. Leave those out, or fit "
            "the model without estimator: bayes."
        )
    draws = replace(draws, weights=None)  # stacking serves predictions, and chains that agree need none
    note = f"Each estimate and se is the mean and standard deviation of {len(draws):,} posterior draws."
    table = summary_table(draws, quantities, request.level)
    is_unmixed = (table.r_hat > MOST_R_HAT).to_numpy()
    table.loc[is_unmixed, _UNCERTAINTY] = np.nan
    warnings = caveats.unmixed_warnings(quantities.labels, is_unmixed)
    return Estimates(table, request.level, "posterior", note, tuple(warnings))


def _method(
    model: FittedModel, rows: Rows, quantities: Quantities, asked: Method | None
) -> tuple[Method, str, list[Curvature]]:
    """The method, the reason for it if none was asked for, and the curvatures that it needs."""
    if asked == "bootstrap":
        return asked, "", []
    if rows.groups is not None:
        needs_sandwich = "the rows of a group are not independent"
    else:
        needs_sandwich = "the rows have sampling weights" if rows.is_survey else ""
    if asked == "observed" and needs_sandwich:
        raise InputError(
            f"observed standard errors are not valid here, since {needs_sandwich}. "
            "Ask for sandwich or bootstrap ones."
        )
    try:
        curvatures = [curvature_of(chart, quantities) for chart in charts_of(model, rows)]
    except NoCurvatureError as error:
        if asked:
            raise InputError(
                f"{asked} standard errors are not valid here, since {error}. Ask for bootstrap ones."
            ) from None
        return "bootstrap", str(error), []
    if asked:
        return asked, "", curvatures
    if needs_sandwich:
        return "sandwich", needs_sandwich, curvatures
    return "observed", "the fit is a smooth maximum", curvatures


def _fitted(replicates: Sequence[Vector | None]) -> tuple[pd.DataFrame, list[str]]:
    """Those that there are, and a warning of the rest."""
    fitted = [replicate for replicate in replicates if replicate is not None]
    failed = f"{len(replicates) - len(fitted):,} of the {len(replicates):,} resamples could not be fitted"
    if 2 * len(fitted) < len(replicates):
        raise InputError(f"{failed}: too few rows differ. Use fewer regressors or levels, or more rows.")
    warning = f"{failed}, so the standard errors may be too small. Use fewer regressors or levels."
    return pd.DataFrame(fitted), [warning] if len(fitted) < len(replicates) else []


def _few_rows_warnings(density: Density, n_rows: int) -> list[str]:
    """A resample holds about 63% of the rows, and with too few its errors can be made linearly dependent."""
    mask = density.arrows.kept_mask()
    most = max(len(part) + mask[:, density.positions(part)].any(axis=1).sum() for part in density.components)
    warning = (
        f"{n_rows} rows are too few to resample for {most} columns and regressors, so the standard errors "
        "may be far too large. Use a smaller model, or kind: gaussian with observed standard errors."
    )
    return [warning] if n_rows < _ROWS_EACH * most else []


def _wald_table(
    labels: Sequence[Label], values: Vector, se: Vector, level: float, df: Vector
) -> pd.DataFrame:
    """By Student's t, where the standard errors are themselves estimates with `df` degrees of freedom.

    A figure that is fixed, as the variance of a category's error is, has no test.
    """
    reach, z = stdtrit(df, (1 + level) / 2) * se, values / np.where(se > 0, se, np.nan)
    return pd.DataFrame(labels).assign(
        estimate=values, se=se, lower=values - reach, upper=values + reach, p_value=2 * stdtr(df, -np.abs(z))
    )
