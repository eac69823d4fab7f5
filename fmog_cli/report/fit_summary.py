"""A fit in a few plain lines: what it is, what was chosen and why, and how it ended."""

import math
from collections.abc import Callable, Iterator

from fmog_cli.errors import listing
from fmog_cli.fitting.choice import Choice
from fmog_cli.fitting.record import FittedModel, Search
from fmog_cli.model.graph import Graph
from fmog_cli.report.wording import counted, printable

_MOST_SEARCHES = 6
_FAR_BEHIND = 1000  # nats a row

_RIVALS: dict[str, Callable[[Choice], bool]] = {
    "one level": lambda choice: not choice.k,
    "no margins": lambda choice: choice.margins == "none",
    "flexible margins": lambda choice: choice.margins == "flexible",
    "shared indicators": lambda choice: bool(choice.k) and choice.indicators == "shared",
    "independent indicators": lambda choice: bool(choice.k) and choice.indicators == "independent",
    "coupled indicators": lambda choice: bool(choice.k) and choice.indicators == "coupled",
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
        f"training log-likelihood {bound}{record.train_loglik:.4f} a row{estimated}{accepted}",
    ]
    return "\n".join(map(printable, lines))


def described(choice: Choice, component: Graph) -> str:
    parts = [_levels(choice, component), "flexible margins" if choice.margins == "flexible" else "no margins"]
    if choice.straight:
        parts[-1] += f" but for {listing(choice.straight, 3)}"
    if choice.strength and choice.k:
        parts.append(f"prior strength {choice.strength:g}")
    if choice.pooled:
        parts.append(f"{choice.pooled + 1} fits averaged")
    if choice.particles:
        parts.append(counted(choice.particles, "particle"))
    return "; ".join(parts)


def _levels(choice: Choice, component: Graph) -> str:
    if not choice.k:
        return "one level"
    if choice.indicators == "shared":
        cliques = [clique for clique in component.partition if choice.levels(*clique) > 1]
        return listing(
            (f"{choice.levels(*clique)} levels for ({listing(clique, 3)})" for clique in cliques), 3
        )
    levels = " or ".join(map(str, sorted(set(map(choice.levels, component.nodes)))))
    return f"{levels} levels a column, " + (
        f"coupled by {choice.classes} classes" if choice.classes else "independent"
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
        if not is_rival(search.chosen) and (own := [lead for choice, lead in leads if is_rival(choice)])
    ]
    against = f" Against it, in nats a row: {', '.join(gaps)}." if gaps else ""
    yield f"    Chosen from {counted(len(leads), 'candidate')} on held-out rows.{against}"
