"""A graph together with the evidence for it."""

from dataclasses import dataclass

from fmog_cli.errors import listing
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.structure.settings import IndependenceSettings


@dataclass(frozen=True)
class PairTest:
    """The test of whether columns `a` and `b` are independent."""

    a: str
    b: str
    statistic: float
    p_value: float
    p_adjusted: float


@dataclass(frozen=True)
class LearntGraph:
    """A graph and the tests behind it. One that was given by its edges has no tests and no settings."""

    graph: Graph
    tests: tuple[PairTest, ...] = ()
    settings: IndependenceSettings | None = None
    untested: tuple[Edge, ...] = ()  # pairs that had too few complete rows

    def warnings(self) -> list[str]:
        pairs = listing(f"{a!r} with {b!r}" for a, b in self.untested)
        warning = (
            f"Too few rows have both cells to test {pairs}. Such a pair gets p = 1 and no edge. "
            "If it is dependent, give the graph by its edges."
        )
        return [warning] if self.untested else []
