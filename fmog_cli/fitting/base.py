"""What every fitter is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.combinations import Feature
from fmog_cli.fitting.component import ComponentData, ComponentDensity, joined
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.encoding import Encoder
from fmog_cli.objective.target import Target
from fmog_cli.optimize.status import Status, worst
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import PriorSettings
from fmog_cli.spec.record import FitRecord, FittedModel


@dataclass(frozen=True)
class Problem:
    """Maximise log-likelihood plus log-prior on a connected component, keeping Sigma^c - D definite.

    The `encoder` has the rows, and `floor` (n_vars,) is the diagonal of D, both in the order of
    `graph.nodes`. A fit has converged when it can expect to gain less than `tol` nats a row.
    """

    graph: Graph
    layout: Layout
    encoder: Encoder
    floor: Vector
    prior: PriorSettings | None
    max_iter: int
    tol: float
    runtime: Runtime
    n_kept: int | None = None  # how many configurations may have posterior weight
    coupled: tuple[tuple[int, ...], ...] = ()  # the groups of blocks that have a hidden class
    n_classes: int = 1
    held_coefficients: tuple[int, ...] = ()  # the columns whose coefficients stay where they start

    @property
    def rows(self) -> Matrix:
        """(n_rows, n_vars), standardised, and not yet encoded."""
        return self.encoder.batch.rows

    @property
    def size(self) -> float:
        """How many rows they count for."""
        return self.encoder.batch.size


@dataclass(frozen=True)
class Tally:
    """How many relaxed steps were tried, and how many of them stood."""

    accepted: int = 0
    tried: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.accepted + other.accepted, self.tried + other.tried)


@dataclass(frozen=True)
class Solution:
    """`objective` is the problem's, in nats a row. `trace` has what the algorithm climbed, start first."""

    mixture: Mixture
    objective: float
    status: Status
    trace: tuple[float, ...]
    tally: Tally = Tally()
    transforms: Matrix | None = None  # the encoder's, if they were fitted


@dataclass(frozen=True)
class Start:
    """A feasible mixture. It is `fitted` if it is another model's solution, whose basin is worth keeping."""

    mixture: Mixture
    fitted: bool = False
    transforms: Matrix | None = None


@dataclass(frozen=True)
class ComponentFit:
    data: ComponentData
    candidate: Candidate
    problem: Problem
    solution: Solution

    @property
    def transforms(self) -> Matrix:
        return self.problem.encoder.origin if self.solution.transforms is None else self.solution.transforms

    def density(self) -> ComponentDensity:
        transforms = self.transforms[self.problem.graph.positions(self.data.graph.nodes)]
        return self.data.density(self.candidate, self.problem.graph.nodes, self.solution.mixture, transforms)

    @property
    def holds(self) -> set[Feature]:
        """Why some columns keep the coefficients of least squares, if any do."""
        is_held = self.problem.held_coefficients and self.data.is_instrumented.any()
        return {"an instrument"} if is_held else set()

    def at(self, target: Target, point: Vector) -> Self:
        """With the parameters of another `point` of its problem's target."""
        mixture, transforms = target.parameters.mixture(point), target.parameters.transforms_of(point)
        return replace(self, solution=replace(self.solution, mixture=mixture, transforms=transforms))


def model_of(fits: Sequence[ComponentFit], graph: Graph, plan: Plan, seed: int) -> FittedModel:
    """The model of all the components, with what their fits show of how it went."""
    length, trace = max(len(fit.solution.trace) for fit in fits), np.zeros(1)
    for fit in fits:
        batch = fit.data.plain.batch
        log_jacobians = fit.data.scaling.log_jacobian(np.where(batch.is_point, batch.rows, np.nan))
        padded = np.pad(fit.solution.trace, (0, length - len(fit.solution.trace)), "edge")
        trace = trace + padded + fit.data.rows.mean(log_jacobians)
    tally = sum((fit.solution.tally for fit in fits), Tally())
    record = FitRecord(
        status=worst(fit.solution.status for fit in fits),
        train_loglik=trace[-1],
        n_rows=fits[0].data.rows.count,
        seed=seed,
        acceptance_rate=tally.accepted / tally.tried if tally.tried else None,
        warnings=(),
        trace=tuple(trace),
    )
    return FittedModel(joined(graph, [fit.density() for fit in fits]), plan, record)


class OneLevel(NamedTuple):
    """A problem's solution with one level: its `rows` are N(`mean`, `covariance`) under its `transforms`."""

    mean: Vector
    covariance: Matrix
    transforms: Matrix
    rows: Matrix


@dataclass(frozen=True)
class Attempt:
    """One of a fit's starts. `to_beat` is the best objective of those before it."""

    candidate: Candidate
    number: int
    rng: np.random.Generator
    to_beat: float
    one_level: Callable[[], OneLevel]


Initialiser = Callable[[Problem, Attempt], Start]
Fitter = Callable[[Problem, Start, Attempt], Solution]
