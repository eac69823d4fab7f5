"""Settings resolved into a plan, and the refusal of what its recipe does not take."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fmog_cli.errors import InputError
from fmog_cli.fitting.combinations import check_combined, features_of
from fmog_cli.fitting.recipes import RECIPES, Ability, Method, recipe_of
from fmog_cli.model.rows import Rows
from fmog_cli.spec.plan import DEFAULT_LEVELS, Plan
from fmog_cli.spec.priors import ExpertsPrior, ShrinkagePrior
from fmog_cli.spec.settings import Init, ModelSettings

DEFAULT_BUDGET = 64
DEFAULT_DRAWS, DEFAULT_CHAINS = 250, 4

_VAGUE = ShrinkagePrior(strength=1.0, ridge=1e-6)  # for one level: all but flat in the correlations

_WITHOUT: dict[Ability, str] = {
    "levels": " Or remove k, for one level.",
    "levels by column": " Or give k as one number.",
    "map": " Or use estimator: ml.",
    "bayes": " Or remove estimator.",
    "lvm start": " Or remove init.",
    "extensions": " Or remove that.",
    "types": " Or add --types continuous (in a config, types: continuous).",
}


def resolve(settings: ModelSettings) -> Plan:
    """Fill in what was left out, and refuse a combination that has no meaning."""
    method, init = _method(settings), settings.init or "auto"
    _refuse_untaken(method, init, _abilities(settings))
    recipe, budgeted = recipe_of(method, init), method.inference == "budgeted"
    estimator = settings.estimator or ("map" if "map" in recipe.takes else "ml")
    free = "extensions" in recipe.takes  # of the paper's own choices
    if estimator == "ml" and settings.prior:
        raise InputError("Maximum likelihood takes no prior. Remove prior, or use estimator: map.")
    is_bayes = estimator == "bayes"
    if not is_bayes and (settings.draws or settings.chains):
        raise InputError("Only estimator: bayes has draws and chains. Set that, or remove them.")
    if settings.budget and not budgeted and (settings.inference == "exact" or not free):
        raise InputError(
            "Exact inference takes no budget. Use inference: particles or budgeted, or remove budget."
        )
    if settings.classes and settings.indicators not in (None, "coupled"):
        raise InputError("Only indicators: coupled has classes. Set that, or remove classes.")
    usual = ShrinkagePrior() if free else _VAGUE if method.kind == "gaussian" else ExpertsPrior()
    prior = None if estimator == "ml" else settings.prior or usual
    max_iter, tol = (1000, 1e-6) if isinstance(prior, ShrinkagePrior) else (recipe.max_iter, recipe.tol)
    indicators = settings.indicators or ("coupled" if settings.classes else "auto" if free else "independent")
    usual_starts = 16 if is_bayes else 2  # they are cheap beside chains, which seldom leave a poor mode
    usual_form = "auto" if method.kind == "fmog" else "linear"
    plan = Plan(
        kind=method.kind,
        k=settings.k or ("auto" if free else DEFAULT_LEVELS) if "levels" in recipe.takes else 1,
        indicators=indicators,
        classes=settings.classes,
        margins=settings.margins or ("auto" if free else "none"),
        regression="linear" if method.kind == "gaussian" else settings.regression or usual_form,
        sparse="auto" if settings.sparse is None else settings.sparse,
        estimator=estimator,
        prior=prior,
        effort=settings.effort or "normal" if free else None,
        algorithm=method.algorithm,
        inference=settings.inference or "auto" if (free or budgeted) and not is_bayes else "exact",
        budget=settings.budget or (DEFAULT_BUDGET if budgeted else None),
        init=init,
        starts=settings.starts or (usual_starts if "levels" in recipe.takes else 1),
        max_iter=settings.max_iter or max_iter,
        tol=settings.tol or tol,
        draws=settings.draws or DEFAULT_DRAWS if is_bayes else None,
        chains=settings.chains or DEFAULT_CHAINS if is_bayes else None,
        time_limit=settings.time_limit,
        stop_at=settings.stop_at,
    )
    check_combined(features_of(plan))
    return plan


def needs_of(rows: Rows) -> dict[str, Ability]:
    """What these rows ask of a recipe, each under the words that a refusal uses."""
    arrows = replace(rows.arrows, types=rows.arrows.types.fitted(rows.arrows.inputs, rows.values))
    needs: list[tuple[object, str, Ability]] = [
        (np.isnan(rows.values).any(), "blanks", "blanks"),
        (rows.expanded().is_weighted, "weights, except whole frequencies of a modest total", "weights"),
        (rows.is_mixed, "covariates or parents", "regressors"),
        (arrows.cells(rows.values).has_intervals, "categories, whole numbers or bounds", "types"),
    ]
    return {words: ability for is_there, words, ability in needs if is_there}


def for_table(plan: Plan, needs: Mapping[str, Ability]) -> Plan:
    """For a table with these needs. A baseline may turn to `direct`, which reaches its maximum too."""
    method = Method(plan.kind, plan.algorithm, "exact" if plan.inference == "auto" else plan.inference)
    if plan.kind != "fmog" and plan.algorithm != "direct" and not RECIPES[method].takes >= {*needs.values()}:
        plan = plan.replace(algorithm="direct", tol=max(plan.tol, 1e-10))
    _refuse_untaken(method._replace(algorithm=plan.algorithm), plan.init, needs)
    return plan


def _method(settings: ModelSettings) -> Method:
    inference = "exact" if settings.inference in (None, "auto") else settings.inference
    of_kind = [method for method in RECIPES if method.kind == settings.kind]
    if settings.estimator == "bayes":
        of_kind.sort(key=lambda method: "bayes" not in RECIPES[method].takes)
    for method in of_kind:
        if method.inference == inference and settings.algorithm in (None, method.algorithm):
            return method
    if algorithms := [m.algorithm for m in of_kind if m.inference == inference and m.algorithm]:
        raise InputError(
            f"kind: {settings.kind} with inference: {inference} is not fitted by algorithm: "
            f"{settings.algorithm}. Remove algorithm, or use algorithm: {' or '.join(algorithms)}."
        )
    raise InputError("A baseline's inference is exact. Remove inference, or use kind: fmog.")


def _abilities(settings: ModelSettings) -> dict[str, Ability]:
    """What the settings ask of a recipe, each under the user's own words."""
    is_bayes, is_shrinkage = settings.estimator == "bayes", isinstance(settings.prior, ShrinkagePrior)
    asked: list[tuple[object, str, Ability]] = [
        (settings.estimator == "map", "estimator: map", "map"),
        (is_bayes, "estimator: bayes", "bayes"),
        (settings.prior, "prior", "bayes" if is_bayes else "map"),
        (settings.init == "lvm", "init: lvm", "lvm start"),
        (settings.k not in (None, 1), f"k: {settings.k}", "levels"),
        (isinstance(settings.k, dict), "k for each column", "levels by column"),
        (settings.k == "auto", "k: auto", "extensions"),
        (
            settings.indicators not in (None, "independent"),
            f"indicators: {settings.indicators}",
            "extensions",
        ),
        (settings.classes, "classes", "extensions"),
        (settings.margins not in (None, "none"), f"margins: {settings.margins}", "extensions"),
        (is_shrinkage and not (is_bayes and settings.kind == "gaussian"), "shrinkage prior", "extensions"),
        (settings.effort, "effort", "extensions"),
    ]
    return {words: ability for is_asked, words, ability in asked if is_asked}


def _refuse_untaken(method: Method, init: Init, asked: Mapping[str, Ability]) -> None:
    """Name the first key that differs from a recipe that would do, which is of the same kind if one is."""
    for words, ability in asked.items():
        if ability not in recipe_of(method, init).takes:
            able = [other for other, recipe in RECIPES.items() if ability in recipe.takes]
            nearest = min(able, key=lambda other: other.kind != method.kind)
            keys = zip((*Method._fields, "init"), (*method, init), (*nearest, "auto"), strict=True)
            key, value, usual = next(entry for entry in keys if entry[1] != entry[2])
            raise InputError(
                f"{key}: {value} takes no {words}. Use {key}: {usual}.{_WITHOUT.get(ability, '')}"
            )
