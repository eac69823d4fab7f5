"""Candidates compete by their likelihood on rows held out of the training rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.fitting.choice import Choice, arrange
from fmog_cli.fitting.effort import Allowance, particle_work, work
from fmog_cli.fitting.limits import check_choice
from fmog_cli.fitting.record import Trial
from fmog_cli.fitting.solver import Solver

_FOLDS = 5
_TOL, _MAX_ITER = 1e-3, 150  # enough to rank candidates
_HOPELESS = 2.5  # standard errors behind, at which a candidate sees no further fold
_ROWS_A_LEVEL = 8


class Contest:
    """The best choice so far, and the trials of all that have challenged it."""

    def __init__(self, solver: Solver, first: Choice, allowance: Allowance) -> None:
        self.best, self._solver, self._allowance = first, solver, allowance
        self._folds = list(_inner_folds(solver, allowance))
        self._scores: dict[str, Vector] = {}
        self._trials: dict[str, Trial] = {}
        self._run(first)

    def challenge(self, choice: Choice, by: float = 0.0) -> bool:
        """Whether the choice wins `by` so many nats a row, and takes the lead. None is tried twice."""
        choice = self._solver.plan.settled(choice)
        if _key(choice) in self._trials:
            return False
        if reason := self.why_not(choice):
            self.decline(choice, reason)
            return False
        self._run(choice)
        scores, to_beat = self._scores.get(_key(choice)), self._scores.get(_key(self.best))
        if scores is None or (to_beat is not None and np.mean(scores - to_beat[: len(scores)]) <= by):
            return False
        self.best = choice
        return True

    def decline(self, choice: Choice, reason: str) -> None:
        self._trials.setdefault(_key(choice), Trial(choice=choice, failure=f"Not tried: {reason}"))

    def trials(self) -> tuple[Trial, ...]:
        best = self._scores.get(_key(self.best))
        leads = {
            key: float(np.mean(own - best[: len(own)]))
            for key, own in self._scores.items()
            if best is not None
        }
        return tuple(trial.model_copy(update={"lead": leads.get(key)}) for key, trial in self._trials.items())

    def why_not(self, choice: Choice) -> str | None:
        training = self._solver.training
        arrangement, n_rows = arrange(training.graph, choice), len(training.values)
        if self._solver.plan.k == "auto" and max(arrangement.layout.levels) > max(n_rows / _ROWS_A_LEVEL, 1):
            return "too few rows."
        first = next(iter(self._trials.values())).choice
        if self._work(choice) > max(self._allowance.work, 4 * self._work(first)):
            return "too much work at this effort."
        try:
            check_choice(self._solver.plan, training.graph, choice)
        except InputError:
            return "past the limits on size."
        return None

    def _work(self, choice: Choice) -> float:
        training = self._solver.training
        size = arrange(training.graph, choice), min(len(training.values), self._allowance.search_rows)
        return particle_work(*size, choice.particles) if choice.particles else work(*size)

    def _run(self, choice: Choice) -> None:
        try:
            scores = self._race(choice)
        except (ArithmeticError, MemoryError, ValueError) as error:
            self._trials[_key(choice)] = Trial(choice=choice, failure=f"{type(error).__name__}: {error}")
        else:
            self._scores[_key(choice)] = scores
            self._trials[_key(choice)] = Trial(choice=choice, score=scores.mean(), n_rows=len(scores))

    def _race(self, choice: Choice) -> Vector:
        """The held-out rows' scores, fold by fold until the choice is hopeless."""
        scores, to_beat = np.empty(0), self._scores.get(_key(self.best))
        for solver, held_out in self._folds:
            with np.errstate(all="ignore"):
                scores = np.append(scores, solver.piece(solver.fit(choice)).log_density(held_out))
            if to_beat is not None:
                leads = scores - to_beat[: len(scores)]
                if leads.mean() < -_HOPELESS * leads.std() / np.sqrt(len(leads)):
                    break
        if not (len(scores) and np.isfinite(scores).all()):
            raise ArithmeticError("no finite held-out score")
        return scores


def _key(choice: Choice) -> str:
    """Choices that make the same model have the same key."""
    return (
        choice if choice.k else choice.but(indicators="shared", classes=None, strength=None)
    ).model_dump_json()


def _inner_folds(solver: Solver, allowance: Allowance) -> Iterator[tuple[Solver, Matrix]]:
    """A solver and its held-out rows for each fold that leaves no column constant."""
    training, plan = solver.training, solver.plan
    rough = plan.model_copy(update={"starts": 1, "tol": _TOL, "max_iter": _MAX_ITER})
    rows = np.random.default_rng(solver.seed).permutation(len(training.values))[: allowance.search_rows]
    n_held_out = 0
    for held_out in np.array_split(rows, _FOLDS):
        part = training.part(np.setdiff1d(rows, held_out))
        if n_held_out < allowance.held_out_rows and len(held_out) and part.varies:
            n_held_out += len(held_out)
            yield replace(solver, training=part, plan=rough), training.values[held_out]
