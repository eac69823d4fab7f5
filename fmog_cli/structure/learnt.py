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
    strength: float | None = None  # from 0 to 1
    stability: float | None = None  # the share of half-samples that show the edge


@dataclass(frozen=True)
class JointTest:
    """The finding that `column` depends on `others` together."""

    column: str
    others: tuple[str, ...]
    p_value: float
    p_adjusted: float

    @property
    def edges(self) -> list[Edge]:
        return [(self.column, other) for other in self.others]


@dataclass(frozen=True)
class LearntGraph:
    """A graph and the tests behind it. One that was given by its edges has no tests and no settings."""

    graph: Graph
    tests: tuple[PairTest, ...] = ()
    settings: IndependenceSettings | None = None
    untested: tuple[Edge, ...] = ()  # pairs that had too few complete rows, or groups
    joint_tests: tuple[JointTest, ...] = ()

    @property
    def measures(self) -> list[str]:
        """Which of "strength" and "stability" the tests have."""
        names = ("strength", "stability")
        return [name for name in names if any(getattr(test, name) is not None for test in self.tests)]

    def warnings(self) -> list[str]:
        pairs = listing(f"{a!r} with {b!r}" for a, b in self.untested)
        warning = (
            f"Too few rows, or groups of rows, have both cells to test {pairs}. Such a pair gets an edge, so "
            "that the model is not forced to keep it independent, but the table says little about how the "
            "two are related. If you know them to be independent, give the graph by its edges."
        )
        return [warning] if self.untested else []
