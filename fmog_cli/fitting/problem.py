"""What every fitting algorithm is given, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.priors import Prior
from fmog_cli.model.density import Mixture
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout

if TYPE_CHECKING:  # model files hold a `Status`, and opening one should not load the splines
    from fmog_cli.fitting.warp import Warp

Status = Literal["converged", "iteration_limit", "stalled"]  # from best to worst


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=get_args(Status).index)


def _unwatched() -> None:
    pass


@dataclass(frozen=True)
class Runtime:
    """How to run, which never changes a result. `tick` is called after every iteration."""

    threads: int = 1
    tick: Callable[[], object] = _unwatched


@dataclass(frozen=True)
class Problem:
    """Maximise log-likelihood plus log-prior on a connected component, keeping Sigma^c - D definite.

    The `warp` has the rows, and `floor` (n_vars,) is the diagonal of D, both in the order of
    `graph.nodes`. A fit has converged when it can expect to gain less than `tol` nats a row.
    """

    graph: Graph
    layout: Layout
    warp: "Warp"
    floor: Vector
    prior: Prior | None
    max_iter: int
    tol: float
    runtime: Runtime
    budget: int | None = None  # how many configurations may have posterior weight
    coupled: tuple[tuple[int, ...], ...] = ()  # the groups of blocks that have a hidden class
    n_classes: int = 1
    leading_only: bool = False  # whether all but the first block is held where it starts

    @property
    def rows(self) -> Matrix:
        """(n_rows, n_vars), standardised, and not yet warped."""
        return self.warp.rows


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
    shape: Matrix | None = None  # of the warp, if that was fitted


@dataclass(frozen=True)
class Start:
    """A feasible mixture. It is `fitted` if it is another model's solution, whose basin is worth keeping."""

    mixture: Mixture
    fitted: bool = False
    shape: Matrix | None = None


Algorithm = Callable[[Problem, Start], Solution]
