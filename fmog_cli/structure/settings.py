"""How a graph is learnt: the test, its level and the correction for testing many pairs."""

from typing import Literal

from pydantic import Field

from fmog_cli.schema import Schema

Correction = Literal["none", "holm", "bh"]


class IndependenceSettings(Schema):
    """A pair gets an edge when the p-value of `test`, adjusted by `correction`, is at most `alpha`."""

    test: Literal["lowrank", "hyppo"] = "lowrank"
    alpha: float = Field(default=0.05, gt=0, lt=1)
    correction: Correction = "none"
