"""A maximum likelihood fit's number of parameters, its AIC and BIC, and a Gaussian model's test of fit."""

from collections.abc import Callable
from dataclasses import replace
from math import comb, log

import numpy as np
from scipy.special import chdtrc

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.fitting.combinations import against, features_of
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Coupling
from fmog_cli.model.mixture import Exact, Mixture
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import standardised
from fmog_cli.spec.record import FitRecord, FittedModel, FitTest

Fit = Callable[[Rows, Graph], FittedModel]

_MOST_REFITTED = 30  # coordinates of a saturated model that has no closed form
_SINGULAR = 1e-10  # an eigenvalue of the standardised columns' residual covariance
_SURE = 3.5  # standard errors
_FINEST = 1e-120  # a step that sets no floor


def with_criteria(model: FittedModel, rows: Rows, fit: Fit) -> FittedModel:
    """With whatever is defined for the model. `fit` fits another model of its kind, and adds none of them."""
    record = model.record
    if (n_parameters := count_parameters(model)) is None:
        return model
    features = features_of(model.plan, rows)
    if _are_serial(model.density, rows):
        features.add("errors that persist over time")
    if reduced := against("AIC, BIC and chi-square", features):
        return model.recording(reductions=(*(record.reductions or ()), *reduced))
    deviance = -2 * record.n_rows * record.train_loglik
    # What an unfinished fit falls short by would count as misfit.
    is_maximum = record.status == "converged" and not (model.plan.stop_at or model.density.arrows.curves)
    is_testable = model.plan.kind == "gaussian" and is_maximum
    return model.recording(
        n_parameters=n_parameters,
        aic=deviance + 2 * n_parameters,
        bic=deviance + log(record.n_rows) * n_parameters,
        test=_test(model.density, record, rows, fit) if is_testable else None,
    )


def _are_serial(density: Density, rows: Rows) -> bool:
    """Whether some column's errors surely correlate with those of the date before."""
    if rows.times is None:
        return False
    errors = density.errors(rows.values).lower[np.argsort(rows.times, kind="stable")]
    numbers = np.ma.masked_invalid(errors)
    z = (numbers.anom(axis=0) / numbers.std(axis=0)).filled(0)
    return bool(np.any(np.sum(z[1:] * z[:-1], axis=0) > _SURE * np.sqrt(len(z))))


def count_parameters(model: FittedModel) -> int | None:
    """None unless the fit maximises an exact likelihood over free parameters.

    A prior, which margins and curves have, leaves a parameter less than free. So do a latent variable model's
    loadings, which are also more than its density can tell apart.
    """
    density, plan = model.density, model.plan
    is_exact = all(isinstance(mixture.inference, Exact) for mixture in density.components.values())
    is_chosen = density.margins or not all(curves.is_plain for curves in density.arrows.curves.values())
    if plan.estimator != "ml" or plan.kind == "lvm" or is_chosen or not is_exact:
        return None
    graph = density.types.latent_graph(Graph(density.columns, ()) if plan.kind == "lcm" else density.graph)
    count, levels = int(density.arrows.kept_mask().sum()), dict[str, int]()
    for names, mixture in density.components.items():
        count += _of_mixture(mixture, graph.subgraph(names))
        levels |= {name: len(mixture.pool.layout.entries_of(at)) for at, name in enumerate(names)}
    for name in density.columns:
        if isinstance(kind := density.types[name], Categorical):
            # Two thresholds only set the units, and with one no level's variance changes a probability.
            pairs = zip(kind.coordinates(name), kind.thresholds, strict=True)
            count += sum(len(own) - 2 if len(own) > 1 else -levels[coordinate] for coordinate, own in pairs)
    return count


def _of_mixture(mixture: Mixture, graph: Graph) -> int:
    """The means, the variances, the covariances on edges and the weights."""
    layout, n_weights = mixture.pool.layout, sum(map(_of_weights, mixture.indicators.couplings))
    return layout.n_entries + layout.n_covariances(graph.support()) + n_weights


def _of_weights(coupling: Coupling) -> int:
    """No more than the blocks' joint table has."""
    n_classes, levels = len(coupling.log_shares), [own.shape[1] for own in coupling.log_weights]
    return int(min(n_classes * (1 + sum(levels) - len(levels)), np.prod(levels, dtype=float)) - 1)


def _test(density: Density, record: FitRecord, rows: Rows, fit: Fit) -> FitTest | None:
    """None if the saturated model has no maximum, or does not contain this one, as when a parent is cut."""
    arrows, n_vars = density.arrows, len(density.coordinates)
    is_cut = arrows.cells(rows.values).is_interval.any(axis=0)
    owners = density.types.owners(density.columns)
    if arrows.mask()[owners[is_cut]].any():
        return None
    saturated = Arrows(arrows.columns, arrows.covariates, {}, arrows.types)
    n_unjoined = comb(n_vars, 2) - len(density.types.latent_graph(density.graph).edges)
    if (df := int(saturated.term_mask().sum() - arrows.term_mask().sum()) + n_unjoined) <= 0:
        return FitTest(chisq=0, df=0, p_value=1) if df == 0 else None
    if is_cut.any() or np.isnan(rows.values).any():
        steps = dict.fromkeys(arrows.columns, _FINEST)
        best = (
            _refitted(replace(rows, arrows=saturated, steps=steps), fit) if n_vars <= _MOST_REFITTED else None
        )
    else:
        best = _least_squares(saturated.design(rows.values), rows.weights, n_vars)
    if best is None:
        return None
    chisq = max(2 * record.n_rows * (best - record.train_loglik), 0)
    return FitTest(chisq=chisq, df=df, p_value=chdtrc(df, chisq))


def _least_squares(design: Matrix, weights: Vector, n_vars: int) -> float | None:
    """-log|2 pi e S| / 2, where S is the covariance of the first `n_vars` columns given the rest."""
    table, scale = standardised(design, weights / weights.sum())
    columns, covariates = np.hsplit(table, [n_vars])
    residuals = columns - covariates @ np.linalg.lstsq(covariates, columns)[0]
    variances = np.linalg.eigvalsh(residuals.T @ residuals)
    if variances[0] < _SINGULAR:
        return None
    return -float(np.sum(1 + np.log(2 * np.pi * variances * scale[:n_vars] ** 2))) / 2


def _refitted(rows: Rows, fit: Fit) -> float | None:
    """A warning means that the fit is unconverged or on the floor, and so no maximum."""
    try:
        record = fit(rows, Graph.complete(rows.columns)).record
    except InputError:  # such as covariates that are collinear once they are in one equation
        return None
    return None if record.warnings else record.train_loglik
