"""Whether rows are those that a model was fitted to, and whether its fit is a smooth maximum."""

import numpy as np

from fmog_cli.errors import InputError, listing
from fmog_cli.inference.queries import log_density
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Exact
from fmog_cli.model.rows import Rows
from fmog_cli.spec.record import FittedModel

_ON_FLOOR = 1.01  # times the floor
_SAME, _DRAWN = 1e-6, 1e-3  # nats a row. A blank parent may be integrated out by draws.
_LEVEL_ROWS = 8  # for each regressor, and for the mean and the variance
_CONFIGS_AT_ONCE = 4096


def training_rows(model: FittedModel, given: Rows) -> Rows:
    """The rows as the fit took them. Any others are refused, by their number or their likelihood."""
    record, rows = model.record, given.take(~given.is_blank)
    remedy = "Standard errors need the very rows that it was fitted to. Give that table."
    if len(rows.values) != record.n_rows:
        raise InputError(
            f"the model was fitted to {record.n_rows:,} rows, and these are {len(rows.values):,}. {remedy}"
        )
    score = log_density(model.density, rows.values).mean()
    noise = np.sqrt(sum(own.row_error**2 for own in record.estimates or ()) / record.n_rows)
    if not abs(score - record.train_loglik) <= 6 * noise + (_DRAWN if rows.blank_parents.any() else _SAME):
        raise InputError(
            f"the model's training rows had a mean log density of {record.train_loglik:.6f}, and this "
            f"table's have {score:.6f}. {remedy}"
        )
    return rows


def obstacle(model: FittedModel) -> str | None:
    """Why the curvature of the likelihood would mislead, if the model's settings and parameters show it."""
    density, searches = model.density, model.record.searches or ()
    if any(search.chosen.pooled for search in searches):
        return "the model is an average of fits, and no maximum of a likelihood"
    if searches:
        return "the model was chosen by a search on these rows"
    if density.margins:
        return "flexible margins put kinks in the likelihood"
    if not all(isinstance(mixture.inference, Exact) for mixture in density.components.values()):
        return "the model's likelihood is only approximated"
    if model.plan.kind == "lvm":
        return "the latent variable model constrains its covariances"
    if names := _on_the_floor(density):
        return f"the fit of {listing(names, 4)} is on the variance floor, which is a boundary"
    return None


def small_level_warnings(model: FittedModel) -> list[str]:
    """With no prior, coefficients can line a few rows up in a narrow level, which then seems to pin them."""
    density, n_regressors, names = model.density, model.density.arrows.term_mask().sum(axis=0), []
    for coordinates, mixture in density.components.items():
        for name, block in zip(coordinates, mixture.pool.layout.block, strict=True):
            weights, own = (
                np.exp(mixture.indicators.log_weights[block]),
                n_regressors[density.positions([name])],
            )
            if (
                len(weights) > 1
                and own[0]
                and weights.min() * model.record.n_rows < _LEVEL_ROWS * (own[0] + 2)
            ):
                names.append(name)
    warning = (
        f"A level of {listing(names, 4)} holds few rows, and may be chance. The intervals may then be far "
        "too narrow. Use fewer levels, or the default fit, whose prior guards against that."
    )
    return [warning] if names and model.plan.estimator == "ml" else []


def _on_the_floor(density: Density) -> tuple[str, ...]:
    """The coordinates of a component in which some Sigma^c - D is all but singular."""
    for names, mixture in density.components.items():
        pool = mixture.pool.minus_diagonal(_ON_FLOOR * density.floor[density.positions(names)])
        levels = pool.layout.all_levels()
        for share in np.array_split(levels, len(levels) // _CONFIGS_AT_ONCE + 1):
            if np.linalg.eigvalsh(pool.gaussians(share)[1]).min() < 0:
                return names
    return ()
