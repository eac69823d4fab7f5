"""`auto`: a walk from cheap models to dear ones, which stops in each direction when it no longer gains."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from fmog_cli.fitting.choice import Choice, Family, Margins, arrange
from fmog_cli.fitting.contest import Contest
from fmog_cli.fitting.effort import ALLOWANCES
from fmog_cli.fitting.plan import DEFAULT_CLASSES, DEFAULT_LEVELS, FIRST_RIDGE, FIRST_STRENGTH
from fmog_cli.fitting.pooling import member_levels
from fmog_cli.fitting.priors import ShrinkagePrior
from fmog_cli.fitting.record import Trial
from fmog_cli.fitting.screen import promising
from fmog_cli.fitting.solver import Solver

_LEVELS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_CLASSES = (2, DEFAULT_CLASSES, 5, 8)
_STRENGTHS = (1.0, 5.0, FIRST_STRENGTH, 80.0, 400.0)
_RIDGES = (1e-6, 1e-4, 3e-3, 0.03, FIRST_RIDGE, 2.0, 8.0, 25.0, 80.0)
_CHEAP = 256  # configurations
_WORTH_A_RUNG = 0.01  # nats a row

Rung = TypeVar("Rung", int, float)


def choose(solver: Solver) -> tuple[Choice, tuple[Trial, ...]]:
    """The best choice that the plan allows, and the trials. There are none if it allows only one."""
    search = _Search(solver)
    if not search.is_open:
        return search.first, ()
    return search.run()


class _Search:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._plan, self._graph = solver, solver.plan, solver.training.graph
        plan, prior = solver.plan, solver.plan.prior
        self.first = plan.first_choice(self._graph)
        self._allowance = ALLOWANCES[plan.effort or "normal"]
        self._open_strength = isinstance(prior, ShrinkagePrior) and prior.strength == "auto"
        self._open_ridge = isinstance(prior, ShrinkagePrior) and prior.ridge == "auto"
        self._open_classes = plan.classes is None and plan.indicators in ("coupled", "auto")
        self._margins: Sequence[Margins] = ("flexible", "none") if plan.margins == "auto" else (plan.margins,)
        tunable = self._open_strength or self._open_ridge or self._open_classes
        self.is_open = "auto" in (plan.k, plan.margins) or (
            plan.indicators == "auto" if self.first.particles else tunable
        )

    def run(self) -> tuple[Choice, tuple[Trial, ...]]:
        contest = self._contest = Contest(self._solver, self.first, self._allowance)
        # A given k can make shared indicators dear. They are then tuned only if no other family beats them.
        waits = self._plan.indicators == "auto" and not arrange(self._graph, self.first).is_within(_CHEAP)
        if not waits:
            self._tune_first()
        unpooled, pooled = contest.best, self._pooled(contest.best)
        families: Sequence[Family] = ("independent", "coupled") if self._graph.edges else ()
        allowed = [family for family in families if self._plan.indicators in ("auto", family)]
        if allowed and self._needs_particles(simplest := self._in_family(allowed[0])):
            self._try_particles(simplest)
        else:
            for family in allowed:
                self._try_margins(self._in_family(family))
        if waits and contest.best is unpooled:
            self._tune_first()
            return contest.best, contest.trials()
        if contest.best is unpooled:  # pooling is dear to test, so it is tested only against a rival
            return pooled, contest.trials()
        if not contest.challenge(pooled):
            self._refine()
        return contest.best, contest.trials()

    def _tune_first(self) -> None:
        for _ in range(2):  # a near-linear relation shows only under a small ridge, and with straight margins
            self._climb_ridge()
            self._try_margins(self._contest.best)
        if self._plan.indicators in ("auto", "shared") or self._plan.k != "auto" or not self._graph.edges:
            self._refine()

    def _pooled(self, choice: Choice) -> Choice:
        """With further fits of its leading clique, if its levels were ours to choose."""
        is_shared = choice.indicators == "shared" and not choice.particles
        may_pool = self._plan.k == "auto" and is_shared and choice.strength
        levels = member_levels(
            arrange(self._graph, choice).layout, self._allowance.members if may_pool else 0
        )
        return choice.but(pooled=len(levels) or None)

    def _in_family(self, family: Family) -> Choice:
        """With an indicator for each column."""
        classes = self._plan.classes or DEFAULT_CLASSES if family == "coupled" else None
        choice = self._contest.best.but(indicators=family, classes=classes, k=self.first.k)
        return choice.with_levels(self._graph.nodes, DEFAULT_LEVELS) if self._plan.k == "auto" else choice

    def _needs_particles(self, choice: Choice) -> bool:
        return self._plan.inference == "auto" and bool(choice.particles or self._contest.why_not(choice))

    def _try_particles(self, choice: Choice) -> None:
        """They are dear, so small parts of the component choose the one candidate that gets them."""
        contest, choice = self._contest, choice.but(particles=self._plan.particles, straight=None)
        if contest.why_not(choice) or choice == contest.best.but(straight=None):
            contest.challenge(choice)
        elif found := promising(self._solver, contest.best, self._margins):
            # Particles hold flexible margins where the one-level fit left them, which may suit less well.
            for margins in ("none", found.margins):
                if margins in self._margins:
                    contest.challenge(found.but(margins=margins, particles=choice.particles))
        else:
            contest.decline(choice, "it lost on small parts of the component.")

    def _try_margins(self, choice: Choice) -> None:
        for margins in self._margins:
            self._contest.challenge(choice.but(margins=margins, straight=None))
        linear = self._solver.training.nearly_linear()
        if self._plan.margins == "auto" and 0 < len(linear) < len(self._graph.nodes):
            self._contest.challenge(choice.but(margins="flexible", straight=linear))

    def _refine(self) -> None:
        """Improve the best choice within its family. The settings interact, so some are revisited."""
        contest = self._contest
        if contest.best.particles and self._plan.inference == "auto":
            return
        leading, *others = self._graph.partition[: self._allowance.cliques]
        self._climb_levels(leading, patience=2)
        if self._open_strength and contest.best.k:
            self._climb(
                _STRENGTHS,
                contest.best.strength or FIRST_STRENGTH,
                lambda strength: contest.best.but(strength=strength),
            )
        if self._open_classes and (classes := contest.best.classes):
            self._climb(_CLASSES, classes, lambda classes: contest.best.but(classes=classes))
        self._climb_ridge()
        self._try_margins(contest.best)
        for clique in (leading, *others):
            self._climb_levels(clique)

    def _climb_ridge(self) -> None:
        best = self._contest.best
        if self._open_ridge and self._graph.edges and best.ridge and not best.particles:
            self._climb(_RIDGES, best.ridge, lambda ridge: best.but(ridge=ridge))

    def _climb_levels(self, clique: tuple[str, ...], patience: int = 1) -> None:
        if self._plan.k == "auto":
            best = self._contest.best
            self._climb(_LEVELS, best.levels(*clique), partial(best.with_levels, clique), patience)

    def _climb(
        self, ladder: Sequence[Rung], start: Rung, make: Callable[[Rung], Choice], patience: int = 1
    ) -> None:
        """Go up until `patience` rungs in a row have lost, and if none won, go down."""
        at = ladder.index(start)
        for rungs in (ladder[at + 1 :], ladder[:at][::-1]):
            before, losses = self._contest.best, 0
            for rung in rungs:
                losses = 0 if self._contest.challenge(make(rung), _WORTH_A_RUNG) else losses + 1
                if losses == patience:
                    break
            if self._contest.best is not before:
                return
