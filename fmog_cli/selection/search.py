"""`auto`: a walk from cheap models to dear ones, which stops in each direction when it no longer gains."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import networkx as nx
import numpy as np

from fmog_cli.fitting.arrangement import arrange
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.candidates import (
    DEFAULT_CLASSES,
    FIRST_RIDGE,
    FIRST_STRENGTH,
    Discrete,
    first_candidate,
    settled,
)
from fmog_cli.fitting.combinations import against, features_of
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.selection.cost import EFFORT_LIMITS
from fmog_cli.selection.holdout import HoldoutRace
from fmog_cli.selection.subgraph_trials import best_on_subgraphs
from fmog_cli.spec.candidate import Candidate, Family, Margins
from fmog_cli.spec.plan import DEFAULT_LEVELS
from fmog_cli.spec.priors import ShrinkagePrior
from fmog_cli.spec.record import Trial

_LEVELS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_CLASSES = (2, DEFAULT_CLASSES, 5, 8)
_STRENGTHS = (1.0, 5.0, FIRST_STRENGTH, 80.0, 400.0)
_RIDGES = (1e-6, 1e-4, 3e-3, 0.03, FIRST_RIDGE, 2.0, 8.0, 25.0, 80.0)
_PARTS = [
    f"search, part {number} of 3 ({part}), candidate {{}}"
    for number, part in enumerate(["margins", "levels", "indicators"], 1)
]
_LOST_ON_PARTS = "it lost on small parts of the component."
_TRIAL_LEVELS = 3
_CHEAP = 256  # configurations
_WORTH_A_RUNG = 0.01  # nats a row

Rung = TypeVar("Rung", int, float)
_MOST_SEEN = 2000  # maximal cliques


class Chosen(NamedTuple):
    """`fold_fits` are the candidate's fits to parts of the rows."""

    candidate: Candidate
    trials: tuple[Trial, ...] = ()
    fold_fits: Sequence[ComponentFit] = ()


def choose(fitter: ComponentFitter, share: float) -> Chosen:
    """The best candidate that the plan allows, in that `share` of the time. A lone one has no trials."""
    search = _Search(fitter)
    if not search.is_open:
        return Chosen(search.first)
    stage = fitter.runtime.stage("search", _PARTS[0], share)
    race = HoldoutRace(fitter, search.first, EFFORT_LIMITS[fitter.plan.effort or "normal"], stage)
    return Chosen(search.run(race), race.trials(), race.fold_fits())


class _Search:
    def __init__(self, fitter: ComponentFitter) -> None:
        self._fitter, self._plan, self._graph = fitter, fitter.plan, fitter.data.graph
        plan, prior = fitter.plan, fitter.plan.prior
        self._discrete = Discrete.of(self._graph.nodes, fitter.data.cells)
        self.first = first_candidate(plan, self._graph, self._discrete)
        self._limits = EFFORT_LIMITS[plan.effort or "normal"]
        self._open_strength = isinstance(prior, ShrinkagePrior) and prior.strength == "auto"
        self._open_ridge = isinstance(prior, ShrinkagePrior) and prior.ridge == "auto"
        self._open_classes = plan.classes is None and plan.indicators in ("coupled", "auto")
        self._margins: Sequence[Margins] = ("flexible", "none") if plan.margins == "auto" else (plan.margins,)
        tunable = self._open_strength or self._open_ridge or self._open_classes
        self.is_open = "auto" in (plan.k, plan.margins) or (
            plan.indicators == "auto" if self.first.particles else tunable
        )

    def run(self, race: HoldoutRace) -> Candidate:
        self._race = race
        # A given k can make shared indicators dear. They are then tuned only if no other family beats them.
        waits = self._plan.indicators == "auto" and not arrange(self._graph, self.first).is_within(_CHEAP)
        if not waits:
            self._tune_first()
        race.stage.wording = _PARTS[2]
        alone, averaged = race.best, self._with_members(race.best)
        families: Sequence[Family] = ("independent", "coupled") if self._graph.edges else ()
        allowed = [family for family in families if self._plan.indicators in ("auto", family)]
        if allowed and self._needs_particles(simplest := self._in_family(allowed[0])):
            self._try_particles(simplest)
        elif allowed and self._is_worth_enumerating(simplest):
            self._try_families(allowed)
        if waits and race.best is alone:
            self._tune_first()
            return race.best
        if race.best is alone:  # an ensemble is dear to test, so it is tested only against a rival
            return averaged
        if not race.try_candidate(averaged):
            self._refine()
        return race.best

    def _tune_first(self) -> None:
        for _ in range(2):  # a near-linear relation shows only under a small ridge, and with straight margins
            self._climb_ridge()
            self._try_margins(self._race.best)
        if self._plan.indicators in ("auto", "shared") or self._plan.k != "auto" or not self._graph.edges:
            self._race.stage.wording = _PARTS[1]
            self._refine()

    def _with_members(self, candidate: Candidate) -> Candidate:
        """If it is led by a clique, and nothing rules an ensemble out."""
        has_clique = arrange(self._graph, candidate).layout.sizes[0] > 1
        is_barred = against("an ensemble", features_of(self._plan, candidate=candidate))
        return candidate.replace(members=self._limits.members if has_clique and not is_barred else None)

    def _try_families(self, families: Sequence[Family]) -> None:
        """Other margins are tried with classes only if they did better without."""
        race, margins = self._race, self._margins
        for family in families:
            candidate = self._in_family(family)
            self._try_margins(candidate, margins)
            margins = [
                max(margins, key=lambda kind: race.lead(candidate.replace(margins=kind, straight=None)))
            ]

    def _in_family(self, family: Family) -> Candidate:
        """With an indicator for each column."""
        classes = self._plan.classes or DEFAULT_CLASSES if family == "coupled" else None
        candidate = self._race.best.replace(indicators=family, classes=classes, k=self.first.k, leading=None)
        if self._plan.k == "auto":
            candidate = candidate.with_levels(self._graph.nodes, DEFAULT_LEVELS)
        return settled(self._plan, candidate, self._discrete)

    def _needs_particles(self, candidate: Candidate) -> bool:
        return self._plan.inference == "auto" and bool(candidate.particles or self._race.why_not(candidate))

    def _is_worth_enumerating(self, candidate: Candidate) -> bool:
        """Many configurations must first win on small parts of the component, if they are ours to choose."""
        race, is_open = self._race, self._plan.k == self._plan.indicators == "auto"
        if not is_open or arrange(self._graph, candidate).is_within(_CHEAP):
            return True
        if not (best := best_on_subgraphs(self._fitter, race.best, self._margins, race.stage)):
            race.decline(candidate, _LOST_ON_PARTS)
        return bool(best)

    def _try_particles(self, candidate: Candidate) -> None:
        """They are dear, so small parts of the component choose the one candidate that gets them."""
        race, candidate = self._race, candidate.replace(particles=self._plan.n_particles, straight=None)
        if race.why_not(candidate) or candidate == race.best.replace(straight=None):
            race.try_candidate(candidate)
        elif best := best_on_subgraphs(self._fitter, race.best, self._margins, race.stage):
            # Particles hold flexible margins where the one-level fit left them, which may suit less well.
            for margins in ("none", best.margins):
                if margins in self._margins:
                    race.try_candidate(best.replace(margins=margins, particles=candidate.particles))
        else:
            race.decline(candidate, _LOST_ON_PARTS)

    def _try_margins(self, candidate: Candidate, only: Sequence[Margins] = ()) -> None:
        for margins in only or self._margins:
            self._race.try_candidate(candidate.replace(margins=margins, straight=None))
        linear = self._fitter.data.nearly_linear()
        if self._plan.margins == "auto" and 0 < len(linear) < len(self._graph.nodes):
            self._race.try_candidate(candidate.replace(margins="flexible", straight=linear))

    def _refine(self) -> None:
        """Improve the best candidate within its family. The settings interact, so some are revisited."""
        race = self._race
        if race.best.particles and self._plan.inference == "auto":
            return
        self._try_cliques()
        leading, *others = race.best.partition(self._graph)[: self._limits.cliques]
        self._climb_levels(leading, patience=2)
        if self._open_strength and race.best.k:
            self._climb(
                _STRENGTHS,
                race.best.strength or FIRST_STRENGTH,
                lambda strength: race.best.replace(strength=strength),
            )
        if self._open_classes and (classes := race.best.classes):
            self._climb(_CLASSES, classes, lambda classes: race.best.replace(classes=classes))
        self._climb_ridge()
        self._try_margins(race.best)
        for clique in (leading, *others):
            self._climb_levels(clique)

    def _try_cliques(self) -> None:
        """Each with a few levels. If none beats one level, the climb still starts from the best of them."""
        race, plain = self._race, self._race.best
        if self._plan.k != "auto" or plain.indicators != "shared" or plain.k:
            return
        rivals = [
            plain.replace(leading=clique) for clique in rival_cliques(self._fitter.data, self._limits.rivals)
        ]
        if rivals:
            several = [
                rival.with_levels(rival.partition(self._graph)[0], _TRIAL_LEVELS)
                for rival in (plain, *rivals)
            ]
            for candidate in several:
                race.try_candidate(candidate, _WORTH_A_RUNG)
            if not race.best.k:
                race.best = plain.replace(leading=max(several, key=race.lead).leading)

    def _climb_ridge(self) -> None:
        best = self._race.best
        if self._open_ridge and self._graph.edges and best.ridge and not best.particles:
            self._climb(_RIDGES, best.ridge, lambda ridge: best.replace(ridge=ridge))

    def _climb_levels(self, clique: tuple[str, ...], patience: int = 1) -> None:
        if self._plan.k == "auto":
            best = self._race.best
            self._climb(_LEVELS, best.levels(*clique), partial(best.with_levels, clique), patience)

    def _climb(
        self, ladder: Sequence[Rung], start: Rung, make: Callable[[Rung], Candidate], patience: int = 1
    ) -> None:
        """Go up until `patience` rungs in a row have lost, and if none won, go down."""
        at = ladder.index(start)
        for rungs in (ladder[at + 1 :], ladder[:at][::-1]):
            before, losses = self._race.best, 0
            for rung in rungs:
                losses = 0 if self._race.try_candidate(make(rung), _WORTH_A_RUNG) else losses + 1
                if losses == patience:
                    break
            if self._race.best is not before:
                return


def rival_cliques(data: ComponentData, most: int) -> list[tuple[str, ...]]:
    """Maximal cliques that might lead in place of the largest, by their numbers and then their dependence.

    Levels serve shapes, which a coordinate with one threshold has none of.
    """
    rows, cells = np.nan_to_num(data.plain.batch.rows), data.cells
    ranks = np.argsort(np.argsort(rows, axis=0, kind="stable"), axis=0) / len(rows)
    correlations = np.atleast_2d(np.corrcoef(np.where(cells.is_category, rows, ranks).T))
    has_shape = np.asarray(np.isfinite(cells.upper - cells.lower).any(axis=0))

    def promise(clique: list[int]) -> tuple[int, float]:
        return has_shape[clique].sum(), np.nansum(correlations[np.ix_(clique, clique)] ** 2) - len(clique)

    cliques = map(sorted, islice(nx.find_cliques(nx.from_numpy_array(data.graph.adjacency())), _MOST_SEEN))
    best = [
        tuple(data.graph.nodes[at] for at in clique)
        for clique in sorted(cliques, key=promise, reverse=True)[:most]
    ]
    return [clique for clique in best if {*clique} != {*data.graph.partition[0]}]
