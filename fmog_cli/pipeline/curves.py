"""Which columns get curves or a moving spread, and which keep slopes that are fitted with their errors.

A joint fit lines up the peaks of the errors. That is efficient if they are independent of the regressors, and
otherwise it can be far from the slope of the mean. So it stands only where the rows allow it.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, log_ndtr, ndtr, ndtri, ndtri_exp

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.fitting.runtime import Runtime, Stage
from fmog_cli.fitting.thresholds import fitted_arrows, refitted_arrows
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.model.curves import Curves
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.identification import confounded
from fmog_cli.model.rows import Rows
from fmog_cli.regression.outcome import Fit, Outcome, Search
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel

ROWS_EACH = 10  # for each covariate, under which a fit is sparse
_MOST_SEARCHED, _TIME_SHARE = 8000, 0.5  # rows, and of a time limit
_DEPENDENT, _NOT_GAUSSIAN = 0.01, 0.002  # levels of tests
_MOST_TESTED = 2000  # rows, for Gaussian errors
_LEVEL_ROWS = 4  # for each parameter. With no prior, slopes can line up fewer by chance.
_SKEWED, _LEAST_POWER = 0.5, 1 / 3  # A Poisson's spread is its mean to the power 1 / 2.
_LEAST_MEAN = 0.02  # of the rows' mean, so that every row's deviance is finite
_SURE = 3  # standard errors


def with_curves(rows: Rows, plan: Plan, runtime: Runtime, stage_name: str = "curves") -> Rows:
    """With the curves of each coordinate whose held-out rows ask for more than lines and one spread."""
    if rows.arrows.curves or not rows.arrows.covariates or plan.estimator == "bayes":
        return rows
    stage = runtime.stage(stage_name, "choosing curves, round {}", _TIME_SHARE)
    fitted, curves = rows.expanded(), dict[str, Curves]()
    arrows = fitted_arrows(fitted, is_marginal=bool(_are_sparse(fitted, plan).any()))
    fitted = replace(fitted, arrows=replace(arrows, curves=curves))  # so controls have theirs
    for at in np.argsort(arrows.cells(fitted.values).is_blank.sum(axis=0), kind="stable").tolist():
        outcome = Outcome.of(fitted, at).sample(_MOST_SEARCHED)
        if outcome.covariates and np.ptp(outcome.ends[0].clip(-1e300)):
            is_sparse = bool(_are_sparse(outcome.rows, plan)[arrows.types.owners(rows.columns)[at]])
            with np.errstate(all="ignore"):  # a fit that diverges has no score, and loses
                if chosen := _chosen(outcome, Search(is_sparse), plan, stage):
                    curves[outcome.name] = chosen
    return replace(rows, arrows=refitted_arrows(fitted)) if curves else rows  # with all rows, and thresholds


def unconfounded(rows: Rows, graph: Graph) -> Rows:
    """Without the curves of a column whose parent is confounded, which only instruments can fit."""
    arrows = rows.arrows
    if not (arrows.curves and arrows.parents):
        return rows
    children = arrows.types.coordinates(child for _, child in confounded(arrows, graph))
    return replace(rows, arrows=arrows.without_curves(children))


def with_least_squares(rows: Rows, model: FittedModel) -> Rows | None:
    """With lines for the numbers whose jointly fitted slopes cannot be trusted, if there are any."""
    fitted = replace(rows, arrows=model.density.arrows)
    outcomes = [Outcome.of(fitted, at) for at in model.density.positions(_doubtful_slopes(rows, model))]
    lines = {outcome.name: outcome.fit(Search(is_sparse=False)).curves for outcome in outcomes}
    arrows = replace(fitted.arrows, curves={**fitted.arrows.curves, **lines})
    return replace(rows, arrows=arrows) if lines else None


def _doubtful_slopes(rows: Rows, model: FittedModel) -> list[str]:
    """Those numbers whose errors depend on their regressors, or whose levels may be chance."""
    density, arrows, doubtful = model.density, model.density.arrows, list[str]()
    mask, design, cells = arrows.free_mask(), arrows.design(rows.values), arrows.cells(rows.values)
    held = {child for _, child in confounded(arrows, density.graph)} if arrows.parents else set()
    for names, mixture in density.components.items():
        places = zip(names, density.positions(names), strict=True)
        free = {name: at for name, at in places if mask[:, at].any() and not cells.is_category[at]}
        if not free or (mixture.pool.layout.n_configs == 1 and density.margins.keys().isdisjoint(names)):
            continue
        errors = _drawn_errors(density, rows.values)
        is_forced = model.plan.k != "auto" and model.plan.estimator != "bayes"
        are_idle = is_forced and all(_are_gaussian(errors[:, at]) for at in free.values())
        for name, at in free.items():
            is_known = ~np.isnan(design[:, mask[:, at]]).any(axis=1)
            table = design[is_known][:, mask[:, at]], errors[is_known, at], rows.weights[is_known]
            has_heap = _has_heap(cells.lower[np.isfinite(cells.upper - cells.lower)[:, at], at])
            n_least = (
                np.exp(mixture.indicators.log_weights[mixture.pool.layout.block[names.index(name)]].min())
                * rows.size
            )
            is_thin = model.plan.estimator == "ml" and n_least < _LEVEL_ROWS * (mask[:, at].sum() + 2)
            if name not in held and (are_idle or is_thin or has_heap or _depend(*table)):
                doubtful.append(name)
    return doubtful


def are_short(rows: Rows, n_each: int) -> Mask:
    """Which columns have under so many rows for each covariate, or too few for least squares."""
    arrows, n_columns = rows.arrows, len(rows.columns)
    n_rows = rows.weights @ ~np.isnan(rows.values[:, :n_columns])
    widths = np.array([max(len(arrows.types[name].categories) - 1, 1) for name in arrows.covariates])
    mask = arrows.mask()[n_columns:]
    has_few = (n_rows < n_each * mask.sum(axis=0)) | (n_rows <= widths @ mask + 1)
    return np.asarray(mask.any(axis=0) & has_few)


def _are_sparse(rows: Rows, plan: Plan) -> Mask:
    """`kind: gaussian` is the classical fit wherever there is one."""
    if plan.sparse != "auto":
        return np.full(len(rows.columns), plan.sparse)
    return are_short(rows, 0 if plan.kind == "gaussian" else ROWS_EACH)


def _chosen(outcome: Outcome, search: Search, plan: Plan, stage: Stage) -> Curves | None:
    """Each richer search must beat the best so far by a standard error, and a first logarithm by two."""
    if plan.regression == "linear" or stage.is_over:
        return outcome.fit(search).curves if search.is_sparse else None
    best = plain = outcome.fit(search)
    moving = search._replace(has_spread=not outcome.is_category, tick=stage.step)
    richer = [moving] if moving.has_spread else []
    richer.append(moving._replace(has_bends=True))
    if moving.has_spread and outcome.covariates == outcome.terms and outcome.ends[1].min() >= 0:
        richer += [one._replace(is_log=True) for one in richer[outcome.amounts is None :]]
    for one in (one for one in richer if not stage.is_over):
        try:
            fit = outcome.fit(one)
        except (np.linalg.LinAlgError, ValueError):  # as a logarithm may diverge
            continue
        lead = _lead(outcome, fit.scores - best.scores)
        if one.is_log and outcome.amounts is not None:
            best = fit if _has_better_means(outcome, outcome.amounts, fit, best) else best
        elif not best.curves.is_straight:  # Neither is simpler, so the noisy rows get a say too.
            best = fit if lead + _lead(outcome, fit.closeness - best.closeness) > 0 else best
        elif not fit.curves.is_straight if one.has_bends else fit.curves.spread.smooths:
            best = fit if lead > (2 if one.is_log else 1) else best
    return best.curves if search.is_sparse or best is not plain else None


def _has_better_means(outcome: Outcome, amounts: Vector, log: Fit, best: Fit) -> bool:
    """By Tweedie's deviance, as scores hardly see a skewed mean. Even that is noisy.

    So a log is presumed if most amounts are positive, too skewed for a Tobit, and spread as their mean grows.
    """
    means, bar = best.means, 1
    if not best.curves.is_log:
        sds = best.curves.scale * best.curves.spreads(outcome.regressors)
        z = (means - np.array([[0], [amounts.max()]])) / sds
        normal = -ndtri_exp(log_ndtr((means - amounts) / sds) - log_ndtr(z[0]))[amounts > 0]  # in a Tobit
        skewness = np.mean((normal - normal.mean()) ** 3) / normal.std() ** 3
        moments = np.cov(np.log([log.means, log.curves.spreads(outcome.regressors)]))[0]
        is_skewed = skewness > max(_SKEWED, _SURE * np.sqrt(6 / len(normal)))
        grows = not best.curves.is_plain and moments[1] > _LEAST_POWER * moments[0]
        bar = -1 if is_skewed and grows and np.median(amounts) else _SURE if best.curves.is_straight else 1
        means = sds * np.subtract(*z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))  # within bounds
    seen, first, second = (one / outcome.rows.mean(one) + _LEAST_MEAN for one in (amounts, means, log.means))
    return _lead(outcome, (seen + first) / np.sqrt(first) - (seen + second) / np.sqrt(second)) > bar


def _lead(outcome: Outcome, gains: Vector) -> float:
    """The rows' total, in standard errors."""
    deviations = np.bincount(outcome.units, outcome.rows.weight_sds * (gains - outcome.rows.mean(gains)))
    return float(outcome.rows.weights @ gains / np.linalg.norm(deviations))


def _drawn_errors(density: Density, values: Matrix) -> Matrix:
    """(n_rows, n_coordinates). Those of blanks and intervals are drawn, given the rest of their row."""
    engines, rng = DensityEngines.of(density), np.random.default_rng(0)
    latent = engines.latent(values)[0]
    drawn, rows = latent.lower.copy(), np.flatnonzero(~latent.is_point.all(axis=1))
    for part, engine in engines.engines if len(rows) else ():
        drawn[rows[:, None], part] = engine.sample(latent[rows].columns(part), 1, rng)
    return density.to_errors(np.where(latent.is_point, latent.lower, drawn))


def _depend(design: Matrix, errors: Vector, weights: Vector) -> bool:
    """Whether the regressors explain the errors, which is Hausman's (1978) test, or their ranks or sizes."""
    scores = ndtri((errors.argsort().argsort() + 0.5) / len(errors))
    table = np.column_stack([design, errors, scores, np.abs(scores)])
    z_scores = Scaling.of(table, weights)
    table = (table - z_scores.centre) / np.where(z_scores.scale > 0, z_scores.scale, 1)
    basis, tested = np.hsplit(table * np.sqrt(weights)[:, None], [design.shape[1]])
    explained = orth(basis).T @ tested
    return bool(chdtrc(len(explained), np.sum(explained**2, axis=0)).min() < _DEPENDENT)


def _are_gaussian(errors: Vector) -> bool:
    from scipy.stats import shapiro  # which is slow to load

    return bool(shapiro(errors[:: len(errors) // _MOST_TESTED + 1]).pvalue > _NOT_GAUSSIAN)


def _has_heap(cells: Vector) -> bool:
    """Whether one value is surely over twice as common as those beside it. Slopes of 0 would line it up."""
    counts = np.pad(np.unique(cells, return_counts=True)[1], 1)
    most, beside = counts.max(), counts.take(counts.argmax() + np.array([-1, 1])).max()
    return bool(most > 2 * beside and most - beside > _SURE * np.sqrt(most + beside))
