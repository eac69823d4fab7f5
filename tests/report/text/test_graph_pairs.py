from dataclasses import replace
from pathlib import Path

from fmog_cli.model.graph import Graph
from fmog_cli.report.text.graph_pairs import pair_listing
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure.learnt import LearntGraph, PairTest

SAMPLE = Path(__file__).parents[2] / "samples" / "graph-v1.json"


def test_pairs_are_listed_by_strength_above_a_summary():
    assert pair_listing(load_graph(SAMPLE)).splitlines() == [
        "a       b       verdict            p  adjusted p",
        "height  weight  edge         <0.0001     <0.0001",
        "weight  day     no evidence   0.0200      0.0400",
        "height  day     no evidence   0.5000      0.5000",
        "",
        "1 edge among 3 pairs (hyppo test, level 0.01, Holm correction).",
        "An edge joins related columns. Strength runs from 0 to 1, and a small p speaks against chance.",
        "Edges that chance alone would give among independent columns: none in 99% of tables "
        "(about 0.03 without the correction).",
        "2 sets of connected columns: {day} {height, weight}",
    ]


def test_a_p_value_is_never_shown_as_zero():
    learnt = replace(load_graph(SAMPLE), tests=(PairTest("height", "weight", 1.0, 0.0, 0.0),))
    assert pair_listing(learnt).splitlines()[1].split()[-2:] == ["<0.0001", "<0.0001"]


def test_a_given_graph_lists_its_edges_with_control_characters_spelt_out():
    assert pair_listing(LearntGraph(Graph.complete(["a\nb", "c\x1b"]))).splitlines()[:3] == [
        r"a\nb <-> c\x1b",
        "",
        "1 edge among 1 pair (given, not tested).",
    ]


def test_one_column_has_only_a_summary():
    assert pair_listing(LearntGraph(Graph.complete(["a"]))).startswith("0 edges among 0 pairs")


def test_a_pair_with_too_few_rows_is_not_called_independent():
    learnt = replace(load_graph(SAMPLE), untested=(("day", "height"),))
    assert pair_listing(learnt).splitlines()[3].split() == ["height", "day", "untested"]


def test_strength_stability_and_the_reason_for_each_edge_are_listed():
    assert pair_listing(load_graph(SAMPLE.with_name("graph-v2.json"))).splitlines()[:-4] == [
        "a  b  verdict          strength  stability        p",
        "c  d  edge                 0.45       1.00  <0.0001",
        "a  c  edge (joint)         0.05       0.95   0.4000",
        "b  c  edge (joint)         0.00       0.95   0.5000",
        "a  b  edge (joint)         0.00       0.90   0.6000",
        "a  d  edge (untested)",
        "b  d  no evidence          0.08       0.10   0.2000",
        "",
        "c depends on {a, b} together (adjusted p <0.0001).",
        "b depends on {a, c} together (adjusted p <0.0001).",
        "5 edges among 6 pairs (lowrank test, level 0.05, no correction, with joint tests).",
    ]


def test_weak_edges_and_what_was_allowed_for_are_explained():
    listing = pair_listing(load_graph(SAMPLE.with_name("graph-v3.json")))
    assert "a  c  edge (weak)" in listing
    for words in ("could be chance", "sampling weights", "serial dependence", "columns: about 0.25."):
        assert words in listing
    assert "group" not in listing
