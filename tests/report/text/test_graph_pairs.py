from dataclasses import replace
from pathlib import Path

from fmog_cli.model.graph import Graph
from fmog_cli.report.text.graph_pairs import pair_listing
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure.learnt import LearntGraph, PairTest

SAMPLE = Path(__file__).parents[2] / "samples" / "graph-v1.json"


def test_pairs_are_listed_by_strength_above_a_summary():
    assert pair_listing(load_graph(SAMPLE)).splitlines() == [
        "a       b       verdict      statistic        p  adjusted p",
        "height  weight  edge            0.2500  1.0e-06     3.0e-06",
        "weight  day     independent     0.0400   0.0200      0.0400",
        "height  day     independent    -0.0050   0.5000      0.5000",
        "",
        "1 edge among 3 pairs (hyppo test, level 0.01, Holm correction).",
        "2 connected components: {day} {height, weight}",
    ]


def test_a_p_value_is_never_shown_as_zero():
    learnt = replace(load_graph(SAMPLE), tests=(PairTest("height", "weight", 1.0, 0.0, 0.0),))
    assert pair_listing(learnt).splitlines()[1].split()[-2:] == ["<1e-16", "<1e-16"]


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
