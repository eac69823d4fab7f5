"""What every fitter is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.encoding import Encoder
from fmog_cli.optimize.status import Status
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.priors import PriorSettings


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
    leading_only: bool = False  # whether all but the first block is held where it starts

    @property
    def rows(self) -> Matrix:
        """(n_rows, n_vars), standardised, and not yet encoded."""
        return self.encoder.batch.rows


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
    candidate: Candidate
    problem: Problem
    solution: Solution

    @property
    def transforms(self) -> Matrix:
        return self.problem.encoder.origin if self.solution.transforms is None else self.solution.transforms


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
