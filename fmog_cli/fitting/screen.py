"""Whether an indicator for each column is worth a fit by particles, judged on a few columns at a time.

A marginal of this model is the same model, so what suits a wide table also suits its small connected parts.
Those can be enumerated.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fmog_cli.fitting.choice import Choice, Margins
from fmog_cli.fitting.contest import Contest
from fmog_cli.fitting.effort import ALLOWANCES
from fmog_cli.fitting.plan import DEFAULT_CLASSES, DEFAULT_LEVELS
from fmog_cli.fitting.solver import Solver
from fmog_cli.model.graph import Graph

_N_PARTS, _PART_COLUMNS = 3, 4
_MOST_LEVELS = 4
_WORTH_MORE = 0.02  # nats a row, for more levels or for classes


def promising(solver: Solver, best: Choice, margins: Sequence[Margins]) -> Choice | None:
    """The `best` choice so far, remade like the usual winner, if that beats its like on most parts."""
    graph, winners = solver.training.graph, list[Choice]()
    for tried, part in enumerate(_parts(graph), 1):
        winner = _winner(replace(solver, training=replace(solver.training, graph=part)), best, margins)
        if winner.k and winner.indicators != "shared":
            levels = dict.fromkeys(graph.nodes, winner.levels(*part.nodes))
            winners.append(winner.but(k=levels if solver.plan.k == "auto" else best.k))
        elif 2 * (tried - len(winners)) > _N_PARTS:
            return None
    votes = Counter(winner.model_dump_json() for winner in winners)
    return max(winners, key=lambda winner: votes[winner.model_dump_json()])


def _winner(solver: Solver, best: Choice, margins: Sequence[Margins]) -> Choice:
    """Shared indicators compete only where `best` has them, since they cannot reach every clique."""
    plan, graph = solver.plan, solver.training.graph
    first = plan.first_choice(graph).but(margins=best.margins, strength=best.strength, ridge=best.ridge)
    contest = Contest(solver, first, ALLOWANCES[plan.effort or "normal"])
    several = first.with_levels(graph.nodes, DEFAULT_LEVELS) if plan.k == "auto" else first
    if plan.k == "auto" and 2 * len(best.k.keys() & graph.nodes) > len(graph.nodes):
        contest.challenge(several)
        contest.challenge(first.with_levels(graph.nodes, _MOST_LEVELS))
    for own in margins:
        family = "independent" if plan.indicators == "auto" else plan.indicators
        contest.challenge(several.but(indicators=family, margins=own))
    if contest.best.k and contest.best.indicators != "shared":
        if plan.indicators == "auto":
            contest.challenge(contest.best.but(indicators="coupled", classes=DEFAULT_CLASSES), _WORTH_MORE)
        for k in range(DEFAULT_LEVELS + 1, _MOST_LEVELS + 1) if plan.k == "auto" else ():
            if not contest.challenge(contest.best.with_levels(graph.nodes, k), _WORTH_MORE):
                break
    return contest.best


def _parts(graph: Graph) -> list[Graph]:
    """Each grows from one of some evenly spaced columns, by its nearest neighbours."""
    adjacency, parts = graph.adjacency(), []
    for number in range(_N_PARTS):
        members = [number * len(graph.nodes) // _N_PARTS]
        for member in members:
            fresh = [at for at in adjacency[member].nonzero()[0].tolist() if at not in members]
            members += fresh[: _PART_COLUMNS - len(members)]
        parts.append(graph.subgraph([graph.nodes[at] for at in sorted(members)]))
    return parts
