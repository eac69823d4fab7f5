"""How a fit runs: its threads, its progress, and its time limit.

A fit is a sequence of stages, and each counts its steps. The clock can only end a stage between two steps,
so the counts of those that it ended are enough to repeat the fit.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic
from typing import Self, TypeVar

Result = TypeVar("Result")


class OutOfTimeError(Exception):
    """The step in hand is abandoned."""


def _unwatched(_: str) -> None:
    pass


@dataclass
class Clock:
    """It runs ahead by the `reserved` seconds, which the work that follows the last stage will take."""

    reserved: float = 0.0

    def now(self) -> float:
        return monotonic() + self.reserved


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """With the seconds that it took."""
    began = monotonic()
    return work(), monotonic() - began


@dataclass
class Stage:
    """`wording` has a place for the number of the step in hand. It ends at `last_step`, or the `deadline`."""

    wording: str = "iteration {}"
    show: Callable[[str], object] = _unwatched
    deadline: float = inf
    last_step: float = inf
    clock: Clock = field(default_factory=Clock)
    n_steps: int = 0

    @property
    def is_over(self) -> bool:
        return self.n_steps >= self.last_step

    def step(self) -> bool:
        """Count a step as done, and say whether to stop."""
        if not self.is_over:
            self.n_steps += 1
            self.show(self.wording.format(self.n_steps + 1))
            if self.clock.now() > self.deadline:
                self.end()
        return self.is_over

    def interrupt(self) -> bool:
        """For the work within a step, on any thread."""
        self.show(self.wording.format(self.n_steps + 1))
        if self.clock.now() > self.deadline:
            raise OutOfTimeError
        return False

    def reserve(self, seconds: float) -> None:
        """For work that the step in hand leaves until the end of the fit, if there is time for that too."""
        if self.clock.now() + seconds > self.deadline:
            raise OutOfTimeError
        self.clock.reserved += seconds

    def steps(self, results: Iterable[Result]) -> Iterator[Result]:
        """Those that are made in time, each counting as a step."""
        try:
            for result in () if self.is_over else results:
                yield result
                if self.step():
                    return
        except OutOfTimeError:
            self.end()

    def end(self) -> None:
        self.last_step = self.n_steps


@dataclass
class Timetable:
    """The stages of one fit so far. `stop_at` has an earlier fit's counts, which take the clock's place."""

    stop_at: Mapping[str, int] = field(default_factory=dict)
    stages: dict[str, Stage] = field(default_factory=dict)
    n_named: Counter[str] = field(default_factory=Counter)
    clock: Clock = field(default_factory=Clock)

    @property
    def cuts(self) -> dict[str, int]:
        return {key: stage.n_steps for key, stage in self.stages.items() if stage.is_over}


@dataclass(frozen=True)
class Runtime:
    """Only the `deadline` can change a result. `show` is told what is being done, as often as it changes."""

    threads: int = 1
    show: Callable[[str], object] = _unwatched
    began: float = field(default_factory=monotonic)
    deadline: float = inf
    timetable: Timetable = field(default_factory=Timetable)
    tick: Callable[[], bool] = bool  # called after every iteration: whether to stop

    def limited(self, seconds: float | None, stop_at: Mapping[str, int] | None) -> Self:
        """For one fit, whose `seconds` count from when this runtime was made, and which keeps its stages."""
        deadline = self.began + seconds if seconds and stop_at is None else inf
        return replace(
            self, deadline=deadline, timetable=Timetable(stop_at or {}, dict(self.timetable.stages))
        )

    def part(self, share: float, title: str = "") -> Self:
        """For some work that may take this `share` of the time that is left."""
        now = self.timetable.clock.now()
        show = (lambda doing: self.show(f"{title}: {doing}")) if title else self.show
        return replace(self, show=show, deadline=now + share * (self.deadline - now))

    def stage(self, name: str, wording: str, share: float = 1.0) -> Stage:
        timetable = self.timetable
        timetable.n_named[name] += 1
        key = f"{name}{timetable.n_named[name]}"
        timetable.stages[key] = Stage(
            wording, self.show, self.part(share).deadline, timetable.stop_at.get(key, inf), timetable.clock
        )
        self.show(wording.format(1))
        return timetable.stages[key]
