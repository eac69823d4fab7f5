"""The simplest candidate that a plan allows, and whether a candidate is within its recipe's limits."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.fitting import limits
from fmog_cli.fitting.arrangement import arrange
from fmog_cli.fitting.combinations import against, features_of
from fmog_cli.fitting.recipes import recipe_for
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.tree.engine import MAX_CONFIGS
from fmog_cli.model.cells import Cells
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.spec.candidate import Candidate, Family
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior

DEFAULT_CLASSES = 3
FIRST_STRENGTH, FIRST_RIDGE = 20.0, 0.3

_MOST_SEARCHED = 2**14  # configurations of a given k, if a search is to fit them in family after family
_MOST_SWEPT = 2**7  # the same with intervals, for which configurations share no work


class Discrete(NamedTuple):
    """The coordinates that have some intervals among their cells, and those of them that are categories'."""

    coordinates: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()

    @classmethod
    def of(cls, names: Sequence[str], cells: Cells) -> Self:
        masks = cells.is_interval.any(axis=0), cells.is_category
        return cls(*(frozenset(compress(names, np.asarray(mask))) for mask in masks))


def by_coordinate(plan: Plan, arrows: Arrows) -> Plan:
    """With each column's levels given to its coordinates."""
    if not isinstance(plan.k, dict):
        return plan
    levels = {coordinate: k for name, k in plan.k.items() for coordinate in arrows.types.coordinates([name])}
    return plan.replace(k=levels)


def first_candidates(rows: Rows, plan: Plan, graph: Graph) -> Iterator[tuple[Graph, Candidate, Discrete]]:
    """For each connected component of the latent coordinates, the simplest model that the plan allows."""
    arrows = fitted_arrows(rows)
    discrete, plan = Discrete.of(arrows.coordinates, arrows.cells(rows.values)), by_coordinate(plan, arrows)
    for component in arrows.types.latent_graph(plan.graph_of(graph)).components():
        yield component, first_candidate(plan, component, discrete), discrete


def first_candidate(plan: Plan, component: Graph, discrete: Discrete) -> Candidate:
    """Where a search starts. If nothing is `auto`, it is the model."""
    shrinkage = plan.prior if isinstance(plan.prior, ShrinkagePrior) else None
    candidate = Candidate(
        indicators=_first_family(plan),
        k={name: k for name in component.nodes if (k := plan.levels(name)) > 1},
        classes=plan.classes or DEFAULT_CLASSES if plan.indicators == "coupled" else None,
        margins="flexible" if plan.margins == "auto" else plan.margins,
        strength=shrinkage and (FIRST_STRENGTH if shrinkage.strength == "auto" else shrinkage.strength),
        ridge=shrinkage and (FIRST_RIDGE if shrinkage.ridge == "auto" else shrinkage.ridge),
    )
    most = _MOST_SEARCHED if plan.indicators == "auto" else MAX_CONFIGS
    most = most if discrete.coordinates.isdisjoint(component.nodes) else _MOST_SWEPT
    candidate = settled(plan, candidate, discrete)
    too_large = plan.inference == "auto" and not arrange(component, candidate).is_within(most)
    return settled(plan, candidate.replace(particles=plan.n_particles) if too_large else candidate, discrete)


def settled(plan: Plan, candidate: Candidate, discrete: Discrete) -> Candidate:
    """With particles if the plan demands them, and with none if there is only one configuration.

    Levels of its own would only repeat a category, so its coordinates have them only in a shared clique.
    """
    if candidate.indicators != "shared":
        candidate = candidate.with_levels(discrete.categories, 1)
    wanted = candidate.k and (candidate.particles or plan.inference == "particles")
    return candidate.replace(particles=plan.n_particles if wanted else None)


def check_candidate(
    plan: Plan, component: Graph, candidate: Candidate, discrete: Discrete, may_sketch: bool
) -> None:
    """Where a sketch could stand in for the exact fit, only the fit with one level has a limit."""
    if may_sketch and not against("an ensemble", features_of(plan, candidate=candidate)):
        limits.entries(arrange(component, candidate.replace(k={})), candidate)
        return
    arranged = arrange(component, candidate)
    if not (candidate.particles or discrete.coordinates.isdisjoint(component.nodes)):
        limits.swept(arranged, candidate)
    for limit in (*recipe_for(plan, candidate).limits, limits.entries):
        limit(arranged, candidate)


def _first_family(plan: Plan) -> Family:
    if plan.indicators != "auto":
        return "shared" if plan.has_one_indicator else plan.indicators
    return "independent" if isinstance(plan.k, dict) else "shared"  # which would overrule columns' levels
