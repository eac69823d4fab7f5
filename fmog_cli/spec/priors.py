"""The settings of the priors, which are on the pool of the standardised columns."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from fmog_cli.schema import Schema


class ExpertsPrior(Schema):
    """The product of N(mean, variance) on each covariance and inverse-gamma(alpha, beta) on each variance."""

    kind: Literal["experts"] = "experts"
    mean: float = Field(0.0, ge=-1e6, le=1e6)
    variance: float = Field(1.0, ge=1e-6)
    alpha: float = Field(2.0, gt=0, le=1e6)
    beta: float = Field(2.0, gt=0, le=1e6)


Auto = Literal["auto"]
_Rows = Annotated[
    Annotated[float, Field(ge=1e-6, le=1e6), Tag("[all]")] | Annotated[Auto, Tag("[auto]")],
    Discriminator(lambda value: "[auto]" if value == "auto" else "[all]"),
]


class ShrinkagePrior(Schema):
    """Pseudo-rows that make the levels alike, `strength` for each, and `ridge` that decorrelate columns."""

    kind: Literal["shrinkage"] = "shrinkage"
    strength: _Rows = "auto"
    ridge: _Rows = "auto"

    def numbers(self) -> tuple[float, float]:
        """The strength and the ridge, once they have been chosen."""
        return float(self.strength), float(self.ridge)


PriorSettings = ExpertsPrior | ShrinkagePrior
