"""How a graph is to be learnt, and a graph together with the evidence for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fmog_cli.arrays import Vector
from fmog_cli.errors import listing
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.schema import Schema

Allowance = Literal["frequencies", "weights", "groups", "series"]
Verdict = Literal[
    "edge", "edge (weak)", "edge (joint)", "edge (untested)", "dropped", "no evidence", "untested"
]
_Share = Annotated[float, Field(ge=0, le=1)]
Correction = Literal["none", "holm", "bh"]
TestName = Literal["lowrank", "hyppo", "pearson"]


class IndependenceSettings(Schema):
    """A pair gets an edge when the p-value of `test`, adjusted by `correction`, is at most `alpha`.

    `joint` also tests each column against sets of its non-neighbours. `stability` is a number of
    half-samples in which the graph is learnt again.
    """

    test: TestName = "lowrank"
    alpha: float = Field(default=0.05, gt=0, lt=1)
    correction: Correction = "none"
    joint: bool = False
    stability: int | None = Field(default=None, ge=1, le=10_000)


@dataclass(frozen=True)
class PairTest:
    """The test of whether columns `a` and `b` are independent."""

    a: str
    b: str
    statistic: float
    p_value: _Share
    p_adjusted: _Share
    strength: _Share | None = None
    stability: _Share | None = None  # the share of half-samples that show the edge


@dataclass(frozen=True)
class JointTest:
    """The finding that `column` depends on `others` together."""

    column: str
    others: Annotated[tuple[str, ...], Field(min_length=1)]
    p_value: _Share
    p_adjusted: _Share

    @property
    def edges(self) -> list[Edge]:
        return [(self.column, other) for other in self.others]


@dataclass(frozen=True)
class LearntGraph:
    """A graph and the tests behind it. One that was given by its edges has no tests and no settings."""

    graph: Graph
    tests: tuple[PairTest, ...] = ()
    settings: IndependenceSettings | None = None
    untested: tuple[Edge, ...] = ()  # pairs that had too few complete rows or groups, or that drift
    joint_tests: tuple[JointTest, ...] = ()
    allowed_for: tuple[Allowance, ...] = ()
    had_tests: bool = False  # which a model file does not keep
    is_edited: bool = False  # by deleting an edge from its file, which makes it the user's own

    @property
    def was_learnt(self) -> bool:
        return (self.had_tests or bool(self.tests)) and not self.is_edited

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each of `tests`. An edge is weak if Benjamini and Hochberg's correction would drop it."""
        edges, untested = set(map(frozenset, self.graph.edges)), set(map(frozenset, self.untested))
        joint = {frozenset(edge) for test in self.joint_tests for edge in test.edges}
        settings = self.settings or IndependenceSettings()

        def verdict(test: PairTest, corrected: float) -> Verdict:
            pair, alpha = frozenset((test.a, test.b)), settings.alpha
            if pair in untested:
                return "edge (untested)" if pair in edges else "untested"
            if pair not in edges:  # only an arrow or an edit drops an edge
                return "dropped" if test.p_adjusted <= alpha or pair in joint else "no evidence"
            is_weak = settings.correction == "none" and test.p_value <= alpha < corrected
            return "edge (joint)" if pair in joint else "edge (weak)" if is_weak else "edge"

        return list(map(verdict, self.tests, adjust(np.array([t.p_value for t in self.tests]), "bh")))

    @property
    def weak_edges(self) -> tuple[Edge, ...]:
        pairs = zip(self.tests, self.verdicts, strict=True)
        return Graph.of(self.graph.nodes, [(t.a, t.b) for t, said in pairs if said == "edge (weak)"]).edges

    @property
    def measures(self) -> list[str]:
        """Which of "strength" and "stability" the tests have."""
        names = ("strength", "stability")
        return [name for name in names if any(getattr(test, name) is not None for test in self.tests)]

    def warnings(self) -> list[str]:
        pairs = listing(f"{a!r} with {b!r}" for a, b in self.untested)
        drift = ", or both drift so slowly that chance could line them up"
        warning = (
            f"Could not test {pairs}: too few rows, or groups of rows, have both cells"
            f"{drift if 'series' in self.allowed_for else ''}. Such a pair gets an edge, so that the model "
            "is not forced to keep it independent. If you know that it is, give the graph by its edges."
        )
        return [warning] if self.untested else []


def adjust(p_values: Vector, correction: Correction) -> Vector:
    """Adjusted for the number of tests, m, to be compared with the level as raw p-values would be.

    In rising order, Holm's q_i = max (m - j + 1) p_j over j <= i, and bh's = min m p_j / j over j >= i.
    """
    order, ranks = np.argsort(p_values), np.arange(1, len(p_values) + 1)
    adjusted = p_values.copy()
    if correction == "holm":
        adjusted[order] = np.maximum.accumulate(p_values[order] * ranks[::-1])
    elif correction == "bh":
        adjusted[order[::-1]] = np.minimum.accumulate((p_values[order] * (len(ranks) / ranks))[::-1])
    return np.minimum(adjusted, 1.0)
