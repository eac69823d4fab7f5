"""How a fit went, as its model file holds it. Opening a model must not load the machinery of fitting."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import Field, PositiveFloat

from fmog_cli.errors import listing
from fmog_cli.model.columns.recording import Recording
from fmog_cli.model.density import Density
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.optimize.status import Status
from fmog_cli.schema import Schema
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.roles import TrainingRoles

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
    weights: tuple[PositiveFloat, ...] | None = None  # of chains that disagree, by stacking

    def warnings(self) -> list[str]:
        warnings = []
        figures = f"the worst R-hat is {self.r_hat:.3g} and the least effective sample size {self.ess:.0f}"
        if self.r_hat > MOST_R_HAT:
            effect = "weight each chain by how well it predicts" if self.weights else "may be too sure"
            warnings.append(
                f"The chains have not mixed: {figures}, where R-hat should be under {MOST_R_HAT}. Answers "
                f"{effect}, and may change with the seed. Raise draws and chains, or use a smaller k."
            )
        elif self.ess < LEAST_ESS:
            warnings.append(
                f"The chains are too short: {figures}, where the size should be over {LEAST_ESS}. The ends "
                "of intervals are rough. Raise draws."
            )
        if self.divergences:
            warnings.append(
                f"{self.divergences:,} of the sampler's {self.iterations:,} iterations ended in a "
                "divergence, as when a step passes a singular covariance. The draws may miss the strongest "
                "correlations. For fewer, use a shrinkage prior with more strength and ridge, or a smaller k."
            )
        return warnings


class Trial(Schema):
    """`score` is the mean log density of `n_rows` held-out rows, and `lead` its excess over the winner's."""

    choice: Candidate
    score: float | None = None
    lead: float | None = None
    n_rows: int | None = None
    failure: str | None = None


class Projection(Schema):
    """One budgeted component. The counts are over the configurations that its scores sum."""

    columns: tuple[str, ...]
    n_kept: int
    n_scored: int
    n_projected: int
    projected_probability: float  # under Pi
    largest_change: float  # in the Frobenius norm, on z-scored columns
    scores_are_bounds: bool

    def warnings(self) -> list[str]:
        warnings, names = [], listing(self.columns, 4)
        if self.n_projected:
            warnings.append(
                f"{self.n_projected} of the {self.n_scored} covariances scored for {names}, with probability "
                f"{self.projected_probability:.2g} in all, are projected above the floor, by up to "
                f"{self.largest_change:.2g}. The graph's independences then hold only roughly. For "
                "exact ones, raise budget or use inference: particles."
            )
        if self.scores_are_bounds:
            warnings.append(
                f"Scores are lower bounds: {names} have too many configurations to sum. For estimates of "
                "the true scores, use inference: particles."
            )
        return warnings


class MonteCarloError(Schema):
    """One component that particles score. `row_error` is the standard deviation of a row's score, in nats."""

    columns: tuple[str, ...]
    particles: int
    row_error: float = Field(ge=0, le=1e30)

    def warnings(self) -> list[str]:
        return [
            f"Answers for {listing(self.columns, 4)} are estimates, from {self.particles:,} particles. "
            f"On the training rows, a row's score has a Monte Carlo error of {self.row_error:.2g} nats. For "
            "a smaller one, raise budget."
        ]


class Search(Schema):
    """What was tried for one connected component."""

    columns: tuple[str, ...]
    chosen: Candidate
    trials: tuple[Trial, ...] = Field(min_length=1)


class FitTest(Schema):
    """The likelihood ratio test against every covariate in every equation and a full covariance."""

    chisq: float = Field(ge=0)
    df: int = Field(ge=0)
    p_value: float = Field(ge=0, le=1)


class FitRecord(Schema):
    """`train_loglik` and `trace` are in nats a row, in the table's own units. `aic` and `bic` are totals."""

    status: Status
    train_loglik: float
    n_rows: int = Field(ge=1)
    seed: int
    graph_was_learnt: bool | None = None
    n_parameters: int | None = Field(default=None, ge=0)
    aic: float | None = None
    bic: float | None = None
    test: FitTest | None = None
    acceptance_rate: float | None = None
    projections: tuple[Projection, ...] | None = None
    estimates: tuple[MonteCarloError, ...] | None = None
    posterior: PosteriorRecord | None = None
    reductions: tuple[str, ...] | None = None  # sentences on what a combination of features gave less of
    warnings: tuple[str, ...]
    searches: tuple[Search, ...] | None = None
    trace: tuple[float, ...] = Field(min_length=1)

    def caveats(self) -> list[str]:
        """The warnings that bear on every answer of the model."""
        parts: list[Projection | MonteCarloError] = [*(self.projections or ()), *(self.estimates or ())]
        of_chains = self.posterior.warnings() if self.posterior else []
        return [warning for part in parts for warning in part.warnings()] + of_chains


@dataclass(frozen=True)
class FittedModel:
    density: Density
    plan: Plan
    record: FitRecord
    missing: tuple[str, ...] = ()  # further spellings of a blank, in the tables that it answers
    roles: TrainingRoles | None = None  # which files of formats 1 and 2 lack
    rules: RuleSet | None = None
    recordings: Mapping[str, Recording] = field(default_factory=dict)

    @property
    def ruleset(self) -> RuleSet:
        """For the density as it was fitted, and empty if there are no rules."""
        return replace(self.rules, arrows=self.density.arrows) if self.rules else RuleSet(self.density.arrows)

    def recording(self, **changes: object) -> Self:
        return replace(self, record=self.record.replace(**changes))
