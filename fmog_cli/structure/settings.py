"""How a graph is learnt: the test, its level and the correction for testing many pairs."""

from typing import Literal

from pydantic import Field

from fmog_cli.schema import Schema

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
