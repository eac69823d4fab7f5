"""How well a posterior was sampled, as a model file holds it."""

from pydantic import Field

from fmog_cli.schema import Schema

MOST_R_HAT, LEAST_ESS = 1.05, 100


class Trace(Schema):
    """One quantity at evenly spaced draws of each chain."""

    name: str
    r_hat: float = Field(gt=0)
    ess: float = Field(gt=0)
    chains: tuple[tuple[float, ...], ...] = Field(min_length=1)


class PosteriorRecord(Schema):
    """The worst `r_hat` and the least `ess`, of quantities that do not depend on how levels are numbered.

    Of the `iterations` after the warm-up, over all chains and components, some ended in `divergences`.
    """

    r_hat: float = Field(gt=0)
    ess: float = Field(gt=0)
    divergences: int = Field(ge=0)
    iterations: int = Field(ge=1)
    traces: tuple[Trace, ...]

    def warnings(self) -> list[str]:
        return self._mixing_warnings() + self._divergence_warnings()

    def _mixing_warnings(self) -> list[str]:
        figures = f"the worst R-hat is {self.r_hat:.3g} and the least effective sample size {self.ess:.0f}"
        if self.r_hat > MOST_R_HAT:
            return [
                f"The chains have not mixed: {figures}, where R-hat should be under {MOST_R_HAT}. Answers "
                "may change with the seed, and intervals be too narrow. Raise draws. If that does not help, "
                "the posterior has several modes: use more starts, a smaller k or a stronger prior."
            ]
        if self.ess < LEAST_ESS:
            return [
                f"The chains are too short: {figures}, where the size should be over {LEAST_ESS}. The ends "
                "of intervals are rough. Raise draws."
            ]
        return []

    def _divergence_warnings(self) -> list[str]:
        warning = (
            f"{self.divergences:,} of the sampler's {self.iterations:,} iterations ended in a divergence, as "
            "they do at a nearly singular covariance. The draws may have too few of those, and so miss the "
            "strongest correlations. For fewer, use a shrinkage prior with more strength and ridge, or a "
            "smaller k."
        )
        return [warning] if self.divergences else []
