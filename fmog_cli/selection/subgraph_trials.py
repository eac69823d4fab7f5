"""Whether an indicator for each column is worth a fit by particles, judged on a few columns at a time.

A marginal of this model is the same model, so what suits a wide table also suits its small connected parts.
Those can be enumerated.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fmog_cli.fitting.candidates import DEFAULT_CLASSES, Discrete, first_candidate
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.runtime import Stage
from fmog_cli.model.graph import Graph
from fmog_cli.selection.holdout import HoldoutRace
from fmog_cli.spec.candidate import Candidate, Margins
from fmog_cli.spec.plan import DEFAULT_LEVELS

_N_PARTS, _PART_COLUMNS = 3, 4
_MOST_LEVELS = 4
_WORTH_MORE = 0.02  # nats a row, for more levels or for classes


def best_on_subgraphs(
    fitter: ComponentFitter, best: Candidate, margins: Sequence[Margins], stage: Stage
) -> Candidate | None:
    """The `best` candidate so far, remade like the usual winner, if that beats its like on most parts."""
    graph, winners = fitter.data.graph, list[Candidate]()
    for tried, part in enumerate(_parts(graph), 1):
        winner = _winner(replace(fitter, data=replace(fitter.data, graph=part)), best, margins, stage)
        if winner.k and winner.indicators != "shared":
            levels = dict.fromkeys(graph.nodes, winner.levels(*part.nodes))
            winners.append(winner.replace(leading=None, k=levels if fitter.plan.k == "auto" else best.k))
        elif 2 * (tried - len(winners)) > _N_PARTS:
            return None
    votes = Counter(winner.model_dump_json() for winner in winners)
    return max(winners, key=lambda winner: votes[winner.model_dump_json()])


def _winner(fitter: ComponentFitter, best: Candidate, margins: Sequence[Margins], stage: Stage) -> Candidate:
    """Shared indicators compete only where `best` has them, since they cannot reach every clique."""
    plan, graph = fitter.plan, fitter.data.graph
    first = first_candidate(plan, graph, Discrete.of(graph.nodes, fitter.data.cells)).replace(
        margins=best.margins, strength=best.strength, ridge=best.ridge
    )
    race = HoldoutRace(fitter, first, stage)
    several = first.with_levels(graph.nodes, DEFAULT_LEVELS) if plan.k == "auto" else first
    if plan.k == "auto" and 2 * len(best.k.keys() & graph.nodes) > len(graph.nodes):
        race.try_candidate(several)
        race.try_candidate(first.with_levels(graph.nodes, _MOST_LEVELS))
    for kind in margins:
        family = "independent" if plan.indicators == "auto" else plan.indicators
        race.try_candidate(several.replace(indicators=family, margins=kind))
    if race.best.k and race.best.indicators != "shared":
        if plan.indicators == "auto":
            race.try_candidate(race.best.replace(indicators="coupled", classes=DEFAULT_CLASSES), _WORTH_MORE)
        for k in range(DEFAULT_LEVELS + 1, _MOST_LEVELS + 1) if plan.k == "auto" else ():
            if not race.try_candidate(race.best.with_levels(graph.nodes, k), _WORTH_MORE):
                break
    return race.best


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
