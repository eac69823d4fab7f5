"""The one table from a model's settings to its start, its fitter and its engine.

Each recipe says what it takes and what limits it, and `planning` words the refusals from that.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from fmog_cli.fitting import gradient, limits
from fmog_cli.fitting.base import Attempt, Fitter, Initialiser, Problem, Start
from fmog_cli.fitting.baselines import gaussian, gmm, lvm
from fmog_cli.fitting.limits import Limit
from fmog_cli.fitting.paper import icf, relaxed, sequential
from fmog_cli.fitting.particles import iteration
from fmog_cli.fitting.starts import clusters, independent
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.settings import AlgorithmName, Inference, Init, Kind

# "extensions" are whatever the paper's model lacks: margins, other indicators, shrinkage and the search.
Ability = Literal[
    "levels",
    "levels by column",
    "map",
    "bayes",
    "lvm start",
    "extensions",
    "blanks",
    "regressors",
    "types",
    "weights",
]

_MAX_ITER = 5000


class Method(NamedTuple):
    """A model's `kind`, its `algorithm`, and the `inference` that names its engine."""

    kind: Kind
    algorithm: AlgorithmName | None
    inference: Inference


@dataclass(frozen=True)
class Recipe:
    start: Initialiser
    fit: Fitter
    takes: set[Ability]
    limits: tuple[Limit, ...] = ()
    max_iter: int = _MAX_ITER
    tol: float = 1e-8
    is_diagonal: bool = False  # whether the columns are independent within a configuration


def _by_model(problem: Problem, attempt: Attempt) -> Start:
    return (independent.start if attempt.candidate.is_the_papers else clusters.start)(problem, attempt)


_ML: set[Ability] = {"levels", "levels by column", "lvm start"}
_MAP: set[Ability] = {*_ML, "map"}
_ANY_TABLE: set[Ability] = {"blanks", "regressors", "types", "weights"}
_ALL: set[Ability] = {*_MAP, *_ANY_TABLE, "extensions"}
_TREE, _LIST = (limits.tree,), (limits.listed,)
_PARTICLES = (limits.edges, limits.particles)
_em = partial(Recipe, independent.start, max_iter=200)

# Of the recipes for a kind and an engine, the first is the default.
RECIPES: dict[Method, Recipe] = {
    Method("fmog", "direct", "exact"): Recipe(_by_model, gradient.fit, {*_ALL, "bayes"}, _TREE),
    Method("fmog", "direct", "particles"): Recipe(
        iteration.start, iteration.fit, _ALL - {"lvm start"}, _PARTICLES
    ),
    Method("fmog", "icf", "exact"): _em(icf.fit, _MAP, _LIST),
    Method("fmog", "icf", "budgeted"): _em(icf.fit, _MAP),
    Method("fmog", "relaxed", "exact"): _em(relaxed.fit, _ML, _LIST),
    Method("fmog", "relaxed", "budgeted"): _em(relaxed.fit, _ML),
    Method("fmog", "sequential", "exact"): _em(sequential.fit, _MAP, _LIST),
    Method("lvm", "direct", "exact"): Recipe(
        independent.start,
        lvm.fit,
        {"levels", "levels by column", *_ANY_TABLE - {"types"}},
        (limits.lvm,),
    ),
    Method("gaussian", "icf", "exact"): Recipe(independent.start, gaussian.fit, set(), tol=1e-14),
    Method("gaussian", "direct", "exact"): Recipe(
        independent.start, gradient.fit, {*_ANY_TABLE, "bayes"}, _TREE
    ),
    Method("gmm", None, "exact"): Recipe(gmm.start, gmm.fit, {"levels"}),
    Method("gmm", "direct", "exact"): Recipe(clusters.start, gradient.fit, {"levels", *_ANY_TABLE}, _TREE),
    Method("lcm", "direct", "exact"): Recipe(
        clusters.start, gradient.fit, {"levels", *_ANY_TABLE}, is_diagonal=True
    ),
}


def recipe_of(method: Method, init: Init) -> Recipe:
    """`init: lvm` puts that baseline's fit in place of the start, and brings its limits."""
    recipe = RECIPES[method]
    if init == "auto":
        return recipe
    start = partial(lvm.as_start, max_iter=None if method.algorithm == "direct" else _MAX_ITER)  # not sweeps
    bounds = (*recipe.limits, limits.lvm)
    return replace(recipe, start=start, takes=recipe.takes - {"extensions", "types"}, limits=bounds)


def recipe_for(plan: Plan, candidate: Candidate) -> Recipe:
    inference: Inference = "budgeted" if plan.inference == "budgeted" else "exact"
    recipe = recipe_of(
        Method(plan.kind, plan.algorithm, "particles" if candidate.particles else inference), plan.init
    )
    return replace(recipe, limits=(limits.sampled, *recipe.limits)) if plan.estimator == "bayes" else recipe
