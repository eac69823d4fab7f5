"""Candidates compete by their likelihood on rows held out of the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fmog_cli.arrays import Indices, Vector
from fmog_cli.errors import InputError
from fmog_cli.fitting.arrangement import arrange
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.candidates import Discrete, check_candidate, settled
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.cost import particle_work, work
from fmog_cli.fitting.runtime import OutOfTimeError, Stage
from fmog_cli.parallel import in_order
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Trial

_FOLDS = 5
_TOL, _MAX_ITER = 1e-3, 50  # enough to rank candidates, since each goes on from the best so far
_HOPELESS = 2.5  # standard errors behind, at which a candidate sees no further fold
_ROWS_A_LEVEL = 8
_SKETCH_ITERATIONS, _SKETCH_ROWS = 16, 0.4  # the rows are a share of those that the effort holds out


class HoldoutRace:
    """The `best` candidate so far, its `fold_fits`, and its challengers' trials, each a step of the `stage`.

    If it `sketches`, those with shared indicators are only sketched, and on fewer folds.
    """

    def __init__(
        self, fitter: ComponentFitter, first: Candidate, stage: Stage, *, sketches: bool = False
    ) -> None:
        self.best, self.stage, self._first = first, stage, first
        self._limits = limits = fitter.limits
        self._fitter = fitter = replace(fitter, runtime=replace(fitter.runtime, tick=stage.interrupt))
        self._discrete = Discrete.of(fitter.data.graph.nodes, fitter.data.cells)
        self._sketches, n_held_out = sketches, limits.held_out_rows * (_SKETCH_ROWS if sketches else 1)
        folds = _inner_folds(fitter, limits.search_rows, n_held_out)
        self._folds = list(islice(folds, limits.sketch_folds if sketches else None))
        self._weights = np.concatenate([[], *(fitter.data.rows.weights[at] for _, at in self._folds)])
        self._scores: dict[str, Vector] = {}
        self._trials: dict[str, Trial] = {}
        self.fold_fits: list[ComponentFit] = []
        self.fold_fits = self._run(first)

    def try_candidate(self, candidate: Candidate, by: float = 0.0) -> bool:
        """Whether the candidate wins `by` so many nats a row, and takes the lead. None is tried twice."""
        candidate = settled(self._fitter.plan, candidate, self._discrete)
        if _key(candidate) in self._trials or self.stage.is_over:
            return False
        if reason := self.why_not(candidate):
            self.decline(candidate, reason)
            return False
        fits = self._run(candidate)
        if _key(candidate) not in self._scores or len(fits) < len(self._folds):
            return False
        if _key(self.best) in self._scores and self.lead(candidate) <= by:
            return False
        self.best, self.fold_fits = candidate, fits
        return True

    def decline(self, candidate: Candidate, reason: str) -> None:
        if not self.stage.is_over:
            self._trials.setdefault(_key(candidate), Trial(choice=candidate, failure=f"Not tried: {reason}"))

    def lead(self, candidate: Candidate) -> float:
        """Over the best so far, in nats a row. It is minus infinity if either has no score."""
        scores, best = self._scores.get(_key(candidate)), self._scores.get(_key(self.best))
        return -np.inf if scores is None or best is None else self._mean(scores - best[: len(scores)])

    def trials(self) -> tuple[Trial, ...]:
        leads = ((trial, self.lead(trial.choice)) for trial in self._trials.values())
        return tuple(trial.replace(lead=lead) if lead > -np.inf else trial for trial, lead in leads)

    def why_not(self, candidate: Candidate) -> str | None:
        data = self._fitter.data
        arrangement, n_rows = arrange(data.graph, candidate), len(data.rows.values)
        if self._fitter.plan.k == "auto" and max(arrangement.layout.levels) > max(n_rows / _ROWS_A_LEVEL, 1):
            return "too few rows."
        most_work = max(self._limits.work, 4 * self._work(self._first))
        if not self._is_sketch(candidate) and self._work(candidate) > most_work:
            return "too much work at this effort."
        try:
            check_candidate(self._fitter.plan, data.graph, candidate, self._discrete, self._sketches)
        except InputError:
            return "past the limits on size."
        return None

    def _is_sketch(self, candidate: Candidate) -> bool:
        return self._sketches and candidate.indicators == "shared"

    def _mean(self, scores: Vector) -> float:
        """Of the first held-out rows."""
        return float(np.average(scores, weights=self._weights[: len(scores)]))

    def _work(self, candidate: Candidate) -> float:
        data = self._fitter.data
        size = arrange(data.graph, candidate), min(len(data.rows.values), self._limits.search_rows)
        if candidate.particles:
            return particle_work(*size, candidate.particles)
        return work(*size, bool(self._discrete.coordinates))

    def _run(self, candidate: Candidate) -> list[ComponentFit]:
        if self.stage.is_over:
            return []
        try:
            scores, fits = self._race(candidate)
        except OutOfTimeError:
            self.stage.end()
            return []
        except (ArithmeticError, MemoryError, ValueError) as error:
            failure = f"{type(error).__name__}: {error}"
            self._trials[_key(candidate)] = Trial(choice=candidate, failure=failure)
            self.stage.step()
            return []
        self.stage.step()
        self._scores[_key(candidate)] = scores
        self._trials[_key(candidate)] = Trial(choice=candidate, score=self._mean(scores), n_rows=len(scores))
        return fits

    def _race(self, candidate: Candidate) -> tuple[Vector, list[ComponentFit]]:
        """The held-out rows' scores, fold by fold until the candidate is hopeless."""

        def try_fold(number: int) -> tuple[ComponentFit, Vector]:
            (fitter, held_out), near = self._folds[number], self.fold_fits[number : number + 1]
            with np.errstate(all="ignore"):
                if self._is_sketch(candidate):
                    fit = fitter.with_sources(fitter.sketch(candidate, _SKETCH_ITERATIONS))
                else:
                    fit = fitter.fit(candidate, *near)
                return fit, fit.density().log_density(self._fitter.data.rows.values[held_out])

        scores, fits, to_beat = np.empty(0), list[ComponentFit](), self._scores.get(_key(self.best))
        for fit, more in in_order(try_fold, range(len(self._folds)), self._fitter.runtime.threads):
            scores, fits = np.append(scores, more), [*fits, fit]
            if to_beat is not None:
                leads = scores - to_beat[: len(scores)]
                lead, weights = self._mean(leads), self._weights[: len(leads)]
                if lead < -_HOPELESS * np.linalg.norm(weights * (leads - lead)) / weights.sum():
                    break
        if not (len(scores) and np.isfinite(scores).all()):
            raise ArithmeticError("no finite held-out score")
        return scores, fits


def _key(candidate: Candidate) -> str:
    """Candidates that make the same model have the same key."""
    if not candidate.k:
        candidate = candidate.replace(indicators="shared", classes=None, strength=None, leading=None)
    return candidate.model_dump_json()


def _inner_folds(
    fitter: ComponentFitter, n_rows: int, enough: float
) -> Iterator[tuple[ComponentFitter, Indices]]:
    """A fitter and its held-out rows for each fold that leaves no column constant. Units stay whole."""
    data, plan = fitter.data, fitter.plan.replace(starts=1, tol=_TOL, max_iter=_MAX_ITER)
    rough = replace(fitter, plan=plan, runtime=replace(fitter.runtime, threads=1))
    units = np.unique(data.rows.units, return_inverse=True)[1]
    turns = np.argsort(np.random.default_rng(fitter.seed).permutation(units.max() + 1))[units]
    rows = np.argsort(turns, kind="stable")[:n_rows]
    n_held_out = 0
    for some in np.array_split(np.unique(turns[rows]), _FOLDS):
        held_out = rows[np.isin(turns[rows], some)]
        part = data.part(np.setdiff1d(rows, held_out))
        if n_held_out < enough and len(held_out) and part.varies:
            n_held_out += len(held_out)
            yield replace(rough, data=part), held_out
