"""Which features combine. A pair is taken, unless a rule here refuses it or says what it gives less of.

`recipes.py` says which of these features each way of fitting has at all.
"""

from collections.abc import Set
from typing import Literal, NamedTuple

from fmog_cli.errors import InputError
from fmog_cli.model.rows import Rows
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan

Feature = Literal[
    "estimator: bayes",
    "time_limit",
    "budget",
    "inference: budgeted",
    "kind: lvm",
    "a given k",
    "no shrinkage prior",
    "a search",
    "an ensemble",
    "an indicator for each column",
    "particles",
    "flexible margins",
    "covariates or parents",
    "curves",
    "an instrument",
    "blank parents",
    "drawn parents",
    "groups",
    "sampling weights",
    "errors that persist over time",
    "AIC, BIC and chi-square",
    "observed or sandwich errors",
]


class Rule(NamedTuple):
    first: Feature
    second: Feature
    verdict: Literal["refused", "reduced"]
    wording: str


def _rules(
    first: Feature, verdict: Literal["refused", "reduced"], form: str, reasons: dict[Feature, str]
) -> list[Rule]:
    return [Rule(first, second, verdict, form.format(reason)) for second, reason in reasons.items()]


RULES = (
    *_rules(
        "estimator: bayes",
        "refused",
        "estimator: bayes {}, or remove estimator.",
        {
            "budget": "needs exact inference, which takes no budget. Remove budget",
            "time_limit": "takes no time limit, since chains that are cut short are no "
            "posterior. Lower draws, chains or effort in its place",
            "blank parents": "needs an exact likelihood, and some rows have a blank parent of a known "
            "cell. Leave those rows out, or join such columns by edges in place of arrows",
            "groups": "takes the rows to be independent, and those of a group are not. "
            "If they are, add --no-groups",
            "sampling weights": "takes no sampling weights, which would make its intervals too narrow. "
            "Leave them out",
        },
    ),
    *_rules(
        "observed or sandwich errors",
        "refused",
        "{}",
        {
            "an ensemble": "the model is an average of fits, and no maximum of a likelihood",
            "a search": "the model was chosen by a search on these rows",
            "drawn parents": "the fit drew the blank parents, and is no maximum of a likelihood",
            "flexible margins": "flexible margins put kinks in the likelihood",
            "particles": "the model's likelihood is only approximated",
            "inference: budgeted": "the model's likelihood is only approximated",
            "kind: lvm": "the latent variable model constrains its covariances",
            "curves": "a mean and a spread were chosen on these rows, and fitted before the errors",
            "an instrument": "a column with a confounded parent keeps its two-stage coefficients",
        },
    ),
    *_rules(
        "an ensemble",
        "reduced",
        "There is no ensemble, so a long table is not grown, since {}.",
        {
            "a given k": "k was given",
            "estimator: bayes": "the posterior is sampled",
            "no shrinkage prior": "the fit has no shrinkage prior",
            "particles": "the fit needs particles",
            "an indicator for each column": "each column has an indicator of its own",
        },
    ),
    *_rules(
        "particles",
        "reduced",
        "Particles hold the {} where a fit with one level put them.",
        {"covariates or parents": "coefficients", "flexible margins": "margins"},
    ),
    Rule(
        "covariates or parents",
        "an instrument",
        "reduced",
        "A column with a confounded parent keeps its two-stage least squares coefficients.",
    ),
    Rule(
        "estimator: bayes",
        "covariates or parents",
        "reduced",
        "A posterior has straight lines and one spread, and keeps every covariate.",
    ),
    *_rules(
        "AIC, BIC and chi-square",
        "reduced",
        "With {} there is no AIC, BIC or chi-square.",
        {
            "groups": "groups",
            "sampling weights": "sampling weights",
            "errors that persist over time": "errors that persist over time",
        },
    ),
)


def against(first: Feature, features: Set[Feature]) -> list[str]:
    """The wording of each rule that keeps `first` from one of the `features`."""
    return [rule.wording for rule in RULES if rule.first == first and rule.second in features]


def reductions(features: Set[Feature]) -> list[str]:
    return [
        rule.wording for rule in RULES if rule.verdict == "reduced" and features >= {rule.first, rule.second}
    ]


def check_combined(features: Set[Feature]) -> None:
    for rule in RULES:
        if rule.verdict == "refused" and features >= {rule.first, rule.second}:
            raise InputError(rule.wording)


def features_of(plan: Plan, rows: Rows | None = None, candidate: Candidate | None = None) -> set[Feature]:
    has: dict[Feature, object] = {
        "estimator: bayes": plan.estimator == "bayes",
        "time_limit": plan.time_limit or plan.stop_at,
        "budget": plan.budget,
        "inference: budgeted": plan.inference == "budgeted",
        "kind: lvm": plan.kind == "lvm",
        "a given k": plan.k != "auto",
    }
    if rows:
        has |= {
            "covariates or parents": rows.is_mixed,
            "blank parents": rows.blank_parents.any(),
            "groups": rows.groups is not None,
            "sampling weights": rows.is_survey,
        }
    if candidate:
        has |= {
            "no shrinkage prior": not candidate.strength,
            "an indicator for each column": candidate.indicators != "shared",
            "particles": candidate.particles,
            "flexible margins": candidate.margins == "flexible",
        }
    return {feature for feature, is_there in has.items() if is_there}
