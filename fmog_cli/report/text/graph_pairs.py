"""A graph's pairs as a list to read in the terminal."""

from math import comb
from typing import get_args

from fmog_cli.report.text.formatting import aligned, counted, printable
from fmog_cli.structure.learnt import LearntGraph, Verdict

_CORRECTIONS = {"none": "no correction", "holm": "Holm correction", "bh": "Benjamini-Hochberg correction"}
_LINES = {  # that explain a verdict, or something that the tests allowed for
    "edge": "An edge joins related columns. Strength runs from 0 to 1, and a small p speaks against chance.",
    "edge (weak)": "A weak edge could be chance, among so many pairs. The model keeps it to be safe.",
    "edge (untested)": "An untested pair has too few rows, or drifts over time. It gets an edge to be safe.",
    "frequencies": "Each row counted as often as its frequency says.",
    "weights": "The tests allowed for the sampling weights.",
    "groups": "The tests allowed for rows of one group being alike.",
    "series": "Where both columns follow a course in time, the tests allowed for that serial dependence.",
}


def pair_listing(learnt: LearntGraph) -> str:
    """The edges and then the other pairs, each by rising p-value, above a summary."""
    edges = (f"{printable(a)} <-> {printable(b)}" for a, b in learnt.graph.edges)
    lines = _table(learnt) if learnt.tests else list(edges)
    return "\n".join([*lines, "", *_summary(learnt)] if lines else _summary(learnt))


def _table(learnt: LearntGraph) -> list[str]:
    order, measures = get_args(Verdict), learnt.measures
    p_names = ["p", "adjusted p"] if learnt.settings and learnt.settings.correction != "none" else ["p"]
    rows = [("a", "b", "verdict", *measures, *p_names)]
    pairs = zip(learnt.tests, learnt.verdicts, strict=True)
    for test, verdict in sorted(pairs, key=lambda x: (order.index(x[1]), x[0].p_value, -abs(x[0].statistic))):
        numbers = ["" if (share := getattr(test, name)) is None else f"{share:.2f}" for name in measures]
        numbers += map(_probability, [test.p_value, test.p_adjusted][: len(p_names)])
        shown = [""] * len(numbers) if "untested" in verdict else numbers
        rows.append((printable(test.a), printable(test.b), verdict, *shown))
    return aligned(rows, "<<<".ljust(len(rows[0]), ">"))


def _probability(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _summary(learnt: LearntGraph) -> list[str]:
    lines = [
        f"{printable(test.column)} depends on {{{', '.join(map(printable, test.others))}}} together "
        f"(adjusted p {_probability(test.p_adjusted)})."
        for test in learnt.joint_tests
    ]
    graph, settings, n_tested = learnt.graph, learnt.settings, len(learnt.tests) - len(learnt.untested)
    pairs = counted(comb(len(graph.nodes), 2), "pair")
    lines.append(f"{counted(len(graph.edges), 'edge')} among {pairs} ({provenance(learnt)}).")
    lines += [line for key, line in _LINES.items() if key in {*learnt.verdicts, *learnt.allowed_for}]
    if settings and n_tested:
        chance = f"about {float(f'{settings.alpha * n_tested:.2g}'):g}"
        if settings.correction != "none":
            chance = f"none in {100 * (1 - settings.alpha):g}% of tables ({chance} without the correction)"
        lines.append(f"Edges that chance alone would give among independent columns: {chance}.")
    parts = ["{" + ", ".join(map(printable, part.nodes)) + "}" for part in graph.components()]
    return [*lines, f"{counted(len(parts), 'set')} of connected columns: {' '.join(parts)}"]


def provenance(learnt: LearntGraph) -> str:
    """Where the edges came from."""
    if (settings := learnt.settings) is None:
        return "given, not tested"
    joint = ", with joint tests" if settings.joint else ""
    return f"{settings.test} test, level {settings.alpha:g}, {_CORRECTIONS[settings.correction]}{joint}"
