"""A graph's pairs as a list to read in the terminal."""

from math import comb

from fmog_cli.report.text.sheet import aligned
from fmog_cli.report.text.wording import counted, printable, provenance
from fmog_cli.structure.learnt import JointTest, LearntGraph, PairTest

_SMALLEST_P = 1e-16  # further out, a fitted tail says only "very small"
_ORDER = ("edge", "edge (joint)", "edge (untested)", "dropped", "no evidence", "untested")


def pair_listing(learnt: LearntGraph) -> str:
    """The edges and then the other pairs, each by rising p-value, above a summary."""
    lines = _test_table(learnt) if learnt.tests else _edge_list(learnt)
    return "\n".join([*lines, "", *_summary(learnt)] if lines else _summary(learnt))


def _edge_list(learnt: LearntGraph) -> list[str]:
    return [f"{printable(a)} <-> {printable(b)}" for a, b in learnt.graph.edges]


def _test_table(learnt: LearntGraph) -> list[str]:
    verdicts, measures = _verdicts(learnt), learnt.measures
    rows = [("a", "b", "verdict", *measures, "statistic", "p", "adjusted p")]
    for test in sorted(
        verdicts, key=lambda test: (_ORDER.index(verdicts[test]), test.p_value, -abs(test.statistic))
    ):
        shares = ["" if (share := getattr(test, name)) is None else f"{share:.2f}" for name in measures]
        numbers = [
            *shares,
            f"{test.statistic:.4f}",
            _probability(test.p_value),
            _probability(test.p_adjusted),
        ]
        shown = [""] * len(numbers) if "untested" in verdicts[test] else numbers
        rows.append((printable(test.a), printable(test.b), verdicts[test], *shown))
    return aligned(rows, "<<<>>>" + ">" * len(measures))


def _verdicts(learnt: LearntGraph) -> dict[PairTest, str]:
    joint_edges = [edge for test in learnt.joint_tests for edge in test.edges]
    edges, untested, joint = (
        set(map(frozenset, own)) for own in (learnt.graph.edges, learnt.untested, joint_edges)
    )
    alpha = learnt.settings.alpha if learnt.settings else 0

    def verdict(test: PairTest) -> str:
        pair = frozenset((test.a, test.b))
        if pair in edges:
            return "edge (untested)" if pair in untested else "edge (joint)" if pair in joint else "edge"
        if pair in untested:
            return "untested"
        # Only an arrow or an edit drops an edge.
        return "dropped" if test.p_adjusted <= alpha or pair in joint else "no evidence"

    return {test: verdict(test) for test in learnt.tests}


def _probability(p: float) -> str:
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P:.0e}"
    return f"{p:.1e}" if p < 0.001 else f"{p:.4f}"


def _summary(learnt: LearntGraph) -> list[str]:
    graph = learnt.graph
    pairs = counted(comb(len(graph.nodes), 2), "pair")
    groups = ["{" + ", ".join(map(printable, part.nodes)) + "}" for part in graph.components()]
    return [
        *map(_joint_finding, learnt.joint_tests),
        f"{counted(len(graph.edges), 'edge')} among {pairs} ({provenance(learnt)}).",
        *_chance(learnt),
        f"{counted(len(groups), 'connected component')}: {' '.join(groups)}",
    ]


def _joint_finding(test: JointTest) -> str:
    others, p = ", ".join(map(printable, test.others)), _probability(test.p_adjusted)
    return f"{printable(test.column)} depends on {{{others}}} together (adjusted p {p})."


def _chance(learnt: LearntGraph) -> list[str]:
    """How many edges the pairs' tests would give if all the columns were independent."""
    n_tested = len(learnt.tests) - len(learnt.untested)
    if learnt.settings is None or not n_tested:
        return []
    alpha = learnt.settings.alpha
    expected = f"about {float(f'{alpha * n_tested:.2g}'):g}"
    if learnt.settings.correction == "none":
        return [f"Edges that chance alone would give among independent columns: {expected}."]
    return [
        f"Edges that chance alone would give among independent columns: none in {100 * (1 - alpha):g}% of "
        f"tables ({expected} without the correction)."
    ]
