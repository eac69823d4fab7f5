"""`auto`: sketches of what an ensemble must share, or else a walk from cheap exact fits to dear ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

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
from fmog_cli.fitting.component import columns_of
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.em.chain import MOST_UNTALLIED
from fmog_cli.selection.cliques import leading_cliques, sources_of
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
_PARTS = [f"search, part {number} of 3, candidate {{}}" for number in (1, 2, 3)]
_LOST_ON_PARTS = "it lost on small parts of the component."
_FEW, _MANY = 0.15, 0.35  # levels, as shares of the root of the number of rows
_OTHER_LEVELS = 3, 8  # of a clique that does not lead
_CHEAP = 256  # configurations
_WORTH_A_RUNG, _WORTH_A_FACTOR, _WORTH_AN_ENSEMBLE = 0.01, 0.04, 0.1  # nats a row
_LEFT_OUT = 0.33  # of the coordinates, that are numbers outside the leading clique, if other families may pay

Rung = TypeVar("Rung", int, float)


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
    race = HoldoutRace(fitter, search.first, stage, sketches=search.sketches)
    search.run(race)
    is_barred = against("an ensemble", features_of(fitter.plan, candidate=race.best))
    members = fitter.limits.members if search.averages and not is_barred else None
    return Chosen(race.best.replace(members=members), race.trials(), race.fold_fits)


class _Search:
    def __init__(self, fitter: ComponentFitter) -> None:
        self._fitter, self._plan, self._graph = fitter, fitter.plan, fitter.data.graph
        plan, prior = fitter.plan, fitter.plan.prior
        self._discrete = Discrete.of(self._graph.nodes, fitter.data.cells)
        self.first = first_candidate(plan, self._graph, self._discrete)
        self._limits = fitter.limits
        self._open_strength = isinstance(prior, ShrinkagePrior) and prior.strength == "auto"
        self._open_ridge = isinstance(prior, ShrinkagePrior) and prior.ridge == "auto"
        self._open_classes = plan.classes is None and plan.indicators in ("coupled", "auto")
        self._margins: Sequence[Margins] = ("flexible", "none") if plan.margins == "auto" else (plan.margins,)
        tunable = self._open_strength or self._open_ridge or self._open_classes
        self.is_open = "auto" in (plan.k, plan.margins) or (
            plan.indicators == "auto" if self.first.particles else tunable
        )
        data, is_barred = fitter.data, against("an ensemble", features_of(plan, candidate=self.first))
        self.averages = not is_barred and not (data.cells.is_category.all() and len(data.columns) == 1)
        self.sketches = self.averages and not data.has_regressors and plan.inference != "particles"
        self._rivals = leading_cliques(data, self._limits.rivals) if self.sketches else []
        if self._open_ridge:
            self.first = self.first.replace(
                ridge=max(data.ridge, FIRST_RIDGE * bool(self._discrete.categories))
            )
        if self.sketches:
            self.first = self._led_by(self._rivals[0], _MANY)

    def run(self, race: HoldoutRace) -> None:
        self._race = race
        # A given k can make shared indicators dear. They are then tuned only if no other family beats them.
        waits = self._plan.indicators == "auto" and not arrange(self._graph, self.first).is_within(_CHEAP)
        if self.sketches:
            self._sketch()
        elif not waits:
            self._tune_first()
        race.stage.wording = _PARTS[2]
        alone = race.best
        families: Sequence[Family] = ("independent", "coupled") if self._may_factorise() else ()
        allowed = [family for family in families if self._plan.indicators in ("auto", family)]
        if allowed and self._needs_particles(simplest := self._in_family(allowed[0])):
            self._try_particles(simplest)
        elif allowed and self._is_worth_enumerating(simplest):
            self._try_families(allowed)
        if race.best is not alone:
            self._refine()
        elif waits and not self.sketches:
            self._tune_first()

    def _led_by(self, clique: tuple[str, ...], share: float) -> Candidate:
        """With levels for that `share` of the root of the rows' number, and a prior that usually suits."""
        data = self._fitter.data
        n_rows, n_vars = min(len(data.rows.values), self._limits.search_rows), len(self._graph.nodes)
        n_vars -= int(np.count_nonzero(data.wide_owners)) if n_vars > MOST_UNTALLIED else 0
        k = min(share * n_rows**0.5, 20 * share * len(clique), self._limits.work / (n_rows * n_vars**2))
        candidate = self.first.replace(k={}, leading=clique).with_levels(clique, round(k))
        if self._open_strength:
            candidate = candidate.replace(strength=max(FIRST_STRENGTH, 2.0 * len(clique)))
        return candidate

    def _sketch(self) -> None:
        """The ensemble will try other sizes, so this settles only what its members must share."""
        race = self._race
        for clique in self._rivals[1:]:
            race.try_candidate(self._led_by(clique, _MANY), _WORTH_A_RUNG)
        if sources := sources_of(self._graph):
            race.try_candidate(self._led_by(self._graph.nodes, _MANY).replace(sources=sources), _WORTH_A_RUNG)
        leading, *others = race.best.partition(self._graph)[: self._limits.cliques]
        race.try_candidate(self._led_by(leading, _FEW).replace(sources=race.best.sources), -_WORTH_A_FACTOR)
        race.stage.wording = _PARTS[1]
        self._try_margins(race.best)
        self._try_margins(race.best.replace(k={}), by=_WORTH_A_RUNG)
        for clique in others:
            n_columns = len(columns_of(self._fitter.data.arrows, self._graph.subgraph(clique)))
            for k in _OTHER_LEVELS if n_columns > 1 else ():
                if not race.try_candidate(race.best.with_levels(clique, k), _WORTH_A_FACTOR):
                    break

    def _may_factorise(self) -> bool:
        """An indicator for each column can beat an ensemble only if that leaves out several numbers."""
        if not self.sketches:
            return bool(self._graph.edges)
        left_out = {*self._graph.nodes} - {*self._rivals[0]} - self._discrete.coordinates
        return len(left_out) >= _LEFT_OUT * len(self._graph.nodes)

    def _tune_first(self) -> None:
        self._climb_ridge()
        self._try_margins(self._race.best)
        if self._plan.indicators in ("auto", "shared") or self._plan.k != "auto" or not self._graph.edges:
            self._race.stage.wording = _PARTS[1]
            self._refine()

    def _try_families(self, families: Sequence[Family]) -> None:
        """Other margins are tried with classes only if they did better without."""
        race, margins = self._race, self._margins
        for family in families:
            candidate = self._in_family(family)
            self._try_margins(candidate, margins)
            margins = [max(margins, key=lambda kind: race.lead(candidate.replace(margins=kind)))]

    def _in_family(self, family: Family) -> Candidate:
        """With an indicator for each column."""
        classes = self._plan.classes or DEFAULT_CLASSES if family == "coupled" else None
        candidate = self._race.best.replace(
            indicators=family, classes=classes, k=self.first.k, leading=None, sources=None, straight=None
        )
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
        race, candidate = self._race, candidate.replace(particles=self._plan.n_particles)
        if race.why_not(candidate) or candidate == race.best:
            race.try_candidate(candidate)
        elif best := best_on_subgraphs(self._fitter, race.best, self._margins, race.stage):
            # Particles hold flexible margins where the one-level fit left them, which may suit less well.
            for margins in ("none", best.margins):
                if margins in self._margins:
                    race.try_candidate(best.replace(margins=margins, particles=candidate.particles))
        else:
            race.decline(candidate, _LOST_ON_PARTS)

    def _try_margins(self, candidate: Candidate, only: Sequence[Margins] = (), by: float = 0.0) -> None:
        rivals = [candidate.replace(margins=margins, straight=None) for margins in only or self._margins]
        linear = self._fitter.data.nearly_linear()
        if self._plan.margins == "auto" and 0 < len(linear) < len(self._graph.nodes):
            rivals.append(candidate.replace(margins="flexible", straight=linear))
        for rival in rivals:  # no margins are the simpler, so they win a near tie
            ends_ensemble = self.sketches and rival.indicators != "shared" == self._race.best.indicators
            lead = _WORTH_AN_ENSEMBLE if ends_ensemble else by
            self._race.try_candidate(rival, lead - _WORTH_A_RUNG * (rival.margins == "none"))

    def _refine(self) -> None:
        """Improve the best candidate within its family. The settings interact, so some are revisited."""
        race = self._race
        if race.best.particles and self._plan.inference == "auto":
            return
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
        for rungs in (
            [rung for rung in ladder if rung > start],
            [rung for rung in ladder[::-1] if rung < start],
        ):
            before, losses = self._race.best, 0
            for rung in rungs:
                losses = 0 if self._race.try_candidate(make(rung), _WORTH_A_RUNG) else losses + 1
                if losses == patience:
                    break
            if self._race.best is not before:
                return
