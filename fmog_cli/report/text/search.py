"""How a model was fitted, and the candidates that its search tried."""

import math

from fmog_cli.errors import listing
from fmog_cli.model.density import Density
from fmog_cli.report.text.formatting import Sheet, counted
from fmog_cli.report.text.parameters import columns_of
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import FittedModel, Search

_ESTIMATORS = {"ml": "maximum likelihood", "map": "MAP", "bayes": "sampling around the MAP fit"}
_OF_THE_MODE = "The status and parameters are the posterior mode's, and fmog estimates summarises the draws"


def fit_details(model: FittedModel) -> list[str]:
    plan, record = model.plan, model.record
    levels = sorted(set(map(plan.levels, model.density.columns)))
    k = plan.k if plan.k == "auto" else listing(map(str, levels))
    status = record.status.replace("_", " ")
    if len(record.trace) > 1:
        status += f" after {counted(len(record.trace) - 1, 'iteration')}"
    if record.acceptance_rate is not None:
        status += f"; {record.acceptance_rate:.0%} of relaxed steps stood"
    score = f"{record.train_loglik:z.3f} a row"
    if any(projection.scores_are_bounds for projection in record.projections or ()):
        score = f"at least {score}"
    method = f"{_ESTIMATORS[plan.estimator]} from {counted(plan.starts, 'start')}"
    method = f"{method} ({status})"
    if any(search.chosen.members for search in record.searches or ()):
        method = "an average of MAP fits"
    lines = [f"Model: {plan.kind} with k = {k}, by {method}", f"Training log-likelihood: {score}"]
    return [*lines, _OF_THE_MODE] if record.posterior else lines


def search_sheets(model: FittedModel) -> list[Sheet]:
    """For each connected component, the largest first, its candidates from the best down."""
    searches = sorted(model.record.searches or (), key=lambda search: -len(search.columns))
    return [_trials(search, model.density) for search in searches]


def _trials(search: Search, density: Density) -> Sheet:
    rows = [
        (
            ". ".join(filter(None, [described(trial.choice, search, density), trial.failure])),
            "" if trial.choice.ridge is None else f"{trial.choice.ridge:g}",
            "" if trial.lead is None else f"{trial.lead:+z.3f}" if abs(trial.lead) < 1e3 else "far worse",
            str(trial.n_rows or ""),
        )
        for trial in sorted(search.trials, key=lambda trial: math.inf if trial.lead is None else -trial.lead)
    ]
    note = f"Chosen: {described(search.chosen, search, density)}"
    for names, mixture in density.components.items():
        if search.chosen.members and set(names) == set(search.columns):
            note += f", with {mixture.pool.layout.levels[0]:,} levels in all"
    title = f"Search for {listing(columns_of(density, search.columns), 6)}"
    header = ("candidate", "ridge", "held-out lead", "rows")
    return Sheet(title, f"{note}.", header, "<>>>", list(dict.fromkeys(rows)))


def described(candidate: Candidate, search: Search, density: Density) -> str:
    """One of the search's candidates. Only numbers can have margins."""
    parts = [_levels(candidate, search, density)]
    if not all(density.types[name].categories for name in columns_of(density, search.columns)):
        parts.append("flexible margins" if candidate.margins == "flexible" else "no margins")
    if candidate.straight:
        parts[-1] += f" but for {listing(candidate.straight, 3)}"
    if candidate.strength and candidate.k:
        parts.append(f"prior strength {candidate.strength:g}")
    if candidate.sources:
        parts.append(f"{listing(columns_of(density, candidate.sources), 3)} modelled apart")
    if candidate.particles:
        parts.append(counted(candidate.particles, "particle"))
    if candidate.members:
        parts.append(f"{candidate.members + 1} fits averaged")
    return "; ".join(parts)


def _levels(candidate: Candidate, search: Search, density: Density) -> str:
    if not candidate.k:
        return "one level"
    if candidate.indicators == "shared":
        parts = candidate.partition(density.types.latent_graph(density.graph).subgraph(search.columns))
        cliques = [(candidate.levels(*part), columns_of(density, part)) for part in parts]
        return listing((f"{k} levels for ({listing(names, 3)})" for k, names in cliques if k > 1), 3)
    levels = " or ".join(map(str, sorted(set(map(candidate.levels, search.columns)))))
    coupling = f"coupled by {candidate.classes} classes" if candidate.classes else "independent"
    return f"{levels} levels a column, {coupling}"
