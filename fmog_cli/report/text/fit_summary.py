"""A fit in a few plain lines: what it is, what was chosen and why, and how it ended."""

import math
from collections.abc import Callable, Iterable, Iterator

from fmog_cli.errors import listing
from fmog_cli.model.density import Density
from fmog_cli.report.text.wording import counted, printable
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import FitRecord, FittedModel, Search

_MOST_SEARCHES = 6
_FAR_BEHIND = 1000  # nats a row
_ESTIMATORS = {"ml": "ML", "map": "MAP", "bayes": "sampling around the MAP fit"}

_RIVALS: dict[str, Callable[[Candidate], bool]] = {
    "one level": lambda candidate: not candidate.k,
    "no margins": lambda candidate: candidate.margins == "none",
    "flexible margins": lambda candidate: candidate.margins == "flexible",
    "shared indicators": lambda candidate: bool(candidate.k) and candidate.indicators == "shared",
    "independent indicators": lambda candidate: bool(candidate.k) and candidate.indicators == "independent",
    "coupled indicators": lambda candidate: bool(candidate.k) and candidate.indicators == "coupled",
}


def fit_summary(title: str, model: FittedModel) -> str:
    graph, plan, record = model.density.graph, model.plan, model.record
    levels = "auto" if plan.k == "auto" else ", ".join(map(str, sorted(set(map(plan.levels, graph.nodes)))))
    accepted = (
        "" if record.acceptance_rate is None else f"; {record.acceptance_rate:.0%} of relaxed steps stood"
    )
    bound = "at least " * any(projection.scores_are_bounds for projection in record.projections or ())
    error = math.sqrt(sum(estimate.row_error**2 for estimate in record.estimates or ()) / record.n_rows)
    estimated = f", estimated with a Monte Carlo error of {error:.2g}" * bool(record.estimates)
    searches = sorted(
        record.searches or (), key=lambda search: -len(columns_of(model.density, search.columns))
    )
    of_mode = "MAP fit " * bool(record.posterior)  # lest it be read as the chains' status
    n_unshown = len(searches) - _MOST_SEARCHES
    lines = [
        f"{title}: {counted(record.n_rows, 'row')}, {counted(len(graph.nodes), 'column')}, "
        f"{counted(len(graph.edges), 'edge')}; {plan.kind} with k = {levels}, "
        f"by {_ESTIMATORS[plan.estimator]} from {counted(plan.starts, 'start')}",
        *(line for search in searches[:_MOST_SEARCHES] for line in _explained(search, model.density)),
        *[f"  The model file has the choices for {counted(n_unshown, 'more component')}."] * (n_unshown > 0),
        f"  {of_mode}{record.status} after {counted(len(record.trace) - 1, 'iteration')}; "
        f"training log-likelihood {bound}{record.train_loglik:z.4f} a row{estimated}{accepted}",
        *(f"  {line}" for line in criteria(record)),
        *(f"  {line}" for line in _sampling(model)),
    ]
    return "\n".join(map(printable, lines))


def _sampling(model: FittedModel) -> Iterator[str]:
    if (posterior := model.record.posterior) and (draws := model.density.draws):
        yield (
            f"{counted(len(draws), 'draw')} kept from {counted(draws.n_chains, 'chain')}; worst R-hat "
            f"{posterior.r_hat:.3f}; least effective sample size {posterior.ess:.0f}; "
            f"{counted(posterior.divergences, 'divergence')}"
        )


def criteria(record: FitRecord) -> list[str]:
    """A line for the information criteria and one for the test of fit, where they are defined."""
    lines = []
    if record.n_parameters and record.aic is not None and record.bic is not None:
        lines.append(
            f"{counted(record.n_parameters, 'parameter')}; AIC {record.aic:z.2f}; BIC {record.bic:z.2f}"
        )
    if (test := record.test) and test.df:
        lines.append(
            f"Against the saturated model, chi-square = {test.chisq:.3f} with df = {test.df}, "
            f"p = {test.p_value:.3g}"
        )
    return lines


def columns_of(density: Density, coordinates: Iterable[str]) -> list[str]:
    """The columns that some latent coordinates belong to, each once."""
    owners = {own: name for name in density.columns for own in density.types[name].coordinates(name)}
    return list(dict.fromkeys(owners.get(own, own) for own in coordinates))


def described(candidate: Candidate, search: Search, density: Density) -> str:
    """One of the search's candidates."""
    parts = [_levels(candidate, search, density)]
    if _has_numbers(search, density):
        parts.append("flexible margins" if candidate.margins == "flexible" else "no margins")
    if candidate.straight:
        parts[-1] += f" but for {listing(candidate.straight, 3)}"
    if candidate.strength and candidate.k:
        parts.append(f"prior strength {candidate.strength:g}")
    if candidate.pooled:
        parts.append(f"{candidate.pooled + 1} fits averaged")
    if candidate.grown:
        parts.append(f"grown to {candidate.grown:,} levels in all")
    if candidate.particles:
        parts.append(counted(candidate.particles, "particle"))
    return "; ".join(parts)


def _has_numbers(search: Search, density: Density) -> bool:
    """Only they can have margins."""
    return not all(density.types[name].categories for name in columns_of(density, search.columns))


def _levels(candidate: Candidate, search: Search, density: Density) -> str:
    if not candidate.k:
        return "one level"
    if candidate.indicators == "shared":
        component = density.types.latent_graph(density.graph).subgraph(search.columns)
        cliques = [
            (candidate.levels(*own), columns_of(density, own)) for own in candidate.partition(component)
        ]
        return listing((f"{k} levels for ({listing(names, 3)})" for k, names in cliques if k > 1), 3)
    levels = " or ".join(map(str, sorted(set(map(candidate.levels, search.columns)))))
    return f"{levels} levels a column, " + (
        f"coupled by {candidate.classes} classes" if candidate.classes else "independent"
    )


def _explained(search: Search, density: Density) -> Iterator[str]:
    yield f"  {listing(columns_of(density, search.columns), 4)}: {described(search.chosen, search, density)}"
    leads = [(trial.choice, trial.lead) for trial in search.trials if trial.lead is not None]
    if not leads:
        yield f"    This is the first candidate, since none could be scored. {search.trials[0].failure}"
        return
    gaps = [
        f"{name} {max(own):+z.2f}" if max(own) > -_FAR_BEHIND else f"{name} far worse"
        for name, is_rival in _RIVALS.items()
        if not is_rival(search.chosen)
        and ("margins" not in name or _has_numbers(search, density))
        and (own := [lead for candidate, lead in leads if is_rival(candidate)])
    ]
    against = f" Against it, in nats a row: {', '.join(gaps)}." if gaps else ""
    yield f"    Chosen from {counted(len(leads), 'candidate')} on held-out rows.{against}"
