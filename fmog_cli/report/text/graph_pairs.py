"""A graph's pairs as a list to read in the terminal."""

from math import comb

from fmog_cli.report.text.sheet import aligned
from fmog_cli.report.text.wording import counted, printable, provenance
from fmog_cli.structure.learnt import LearntGraph, PairTest

_SMALLEST_P = 1e-16  # further out, a fitted tail says only "very small"


def pair_listing(learnt: LearntGraph) -> str:
    """The edges and then the independent pairs, each by rising p-value, above a summary."""
    lines = _test_table(learnt) if learnt.tests else _edge_list(learnt)
    return "\n".join([*lines, "", *_summary(learnt)] if lines else _summary(learnt))


def _edge_list(learnt: LearntGraph) -> list[str]:
    return [f"{printable(a)} <-> {printable(b)}" for a, b in learnt.graph.edges]


def _test_table(learnt: LearntGraph) -> list[str]:
    edges = {frozenset(edge) for edge in learnt.graph.edges}
    untested = {frozenset(pair) for pair in learnt.untested}
    alpha = (
        learnt.settings.alpha if learnt.settings else 0
    )  # under it, only an arrow or an edit drops an edge

    def is_edge(test: PairTest) -> bool:
        return frozenset((test.a, test.b)) in edges

    rows = [("a", "b", "verdict", "statistic", "p", "adjusted p")]
    for test in sorted(learnt.tests, key=lambda test: (not is_edge(test), test.p_value, -test.statistic)):
        verdict = "edge" if is_edge(test) else "dropped" if test.p_adjusted <= alpha else "independent"
        numbers = f"{test.statistic:.4f}", _probability(test.p_value), _probability(test.p_adjusted)
        if frozenset((test.a, test.b)) in untested:
            verdict, numbers = "untested", ("", "", "")
        rows.append((printable(test.a), printable(test.b), verdict, *numbers))
    return aligned(rows, "<<<>>>")


def _probability(p: float) -> str:
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P:.0e}"
    return f"{p:.1e}" if p < 0.001 else f"{p:.4f}"


def _summary(learnt: LearntGraph) -> list[str]:
    graph = learnt.graph
    pairs = counted(comb(len(graph.nodes), 2), "pair")
    groups = ["{" + ", ".join(map(printable, part.nodes)) + "}" for part in graph.components()]
    return [
        f"{counted(len(graph.edges), 'edge')} among {pairs} ({provenance(learnt)}).",
        f"{counted(len(groups), 'connected component')}: {' '.join(groups)}",
    ]
