"""A fit in a few plain lines: what it is, what was chosen and why, and how it ended."""

import math
from collections.abc import Callable, Iterator

from fmog_cli.errors import listing
from fmog_cli.model.graph import Graph
from fmog_cli.report.text.wording import counted, printable
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import FittedModel, Search

_MOST_SEARCHES = 6
_FAR_BEHIND = 1000  # nats a row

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
    searches = sorted(record.searches or (), key=lambda search: -len(search.columns))
    n_unshown = len(searches) - _MOST_SEARCHES
    lines = [
        f"{title}: {counted(record.n_rows, 'row')}, {counted(len(graph.nodes), 'column')}, "
        f"{counted(len(graph.edges), 'edge')}; {plan.kind} with k = {levels}, "
        f"by {plan.estimator.upper()} from {counted(plan.starts, 'start')}",
        *(line for search in searches[:_MOST_SEARCHES] for line in _explained(search, graph)),
        *[f"  The model file has the choices for {counted(n_unshown, 'more component')}."] * (n_unshown > 0),
        f"  {record.status} after {counted(len(record.trace) - 1, 'iteration')}; "
        f"training log-likelihood {bound}{record.train_loglik:z.4f} a row{estimated}{accepted}",
    ]
    return "\n".join(map(printable, lines))


def described(candidate: Candidate, component: Graph) -> str:
    parts = [
        _levels(candidate, component),
        "flexible margins" if candidate.margins == "flexible" else "no margins",
    ]
    if candidate.straight:
        parts[-1] += f" but for {listing(candidate.straight, 3)}"
    if candidate.strength and candidate.k:
        parts.append(f"prior strength {candidate.strength:g}")
    if candidate.pooled:
        parts.append(f"{candidate.pooled + 1} fits averaged")
    if candidate.particles:
        parts.append(counted(candidate.particles, "particle"))
    return "; ".join(parts)


def _levels(candidate: Candidate, component: Graph) -> str:
    if not candidate.k:
        return "one level"
    if candidate.indicators == "shared":
        cliques = [clique for clique in component.partition if candidate.levels(*clique) > 1]
        return listing(
            (f"{candidate.levels(*clique)} levels for ({listing(clique, 3)})" for clique in cliques), 3
        )
    levels = " or ".join(map(str, sorted(set(map(candidate.levels, component.nodes)))))
    return f"{levels} levels a column, " + (
        f"coupled by {candidate.classes} classes" if candidate.classes else "independent"
    )


def _explained(search: Search, graph: Graph) -> Iterator[str]:
    yield f"  {listing(search.columns, 4)}: {described(search.chosen, graph.subgraph(search.columns))}"
    leads = [(trial.choice, trial.lead) for trial in search.trials if trial.lead is not None]
    if not leads:
        yield f"    This is the first candidate, since none could be scored. {search.trials[0].failure}"
        return
    gaps = [
        f"{name} {max(own):+z.2f}" if max(own) > -_FAR_BEHIND else f"{name} far worse"
        for name, is_rival in _RIVALS.items()
        if not is_rival(search.chosen) and (own := [lead for candidate, lead in leads if is_rival(candidate)])
    ]
    against = f" Against it, in nats a row: {', '.join(gaps)}." if gaps else ""
    yield f"    Chosen from {counted(len(leads), 'candidate')} on held-out rows.{against}"
