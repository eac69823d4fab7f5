from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import distance_matrix

from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.report.figures.graph_picture import NODE_RADIUS, graph_figure, ring_figure, ring_layout
from fmog_cli.structure.learnt import LearntGraph, PairTest


@pytest.mark.parametrize("n_nodes", [2, 3, 7, 10, 11, 20, 30, 45])
def test_no_edge_touches_a_node_or_leaves_the_ring(n_nodes):
    graph = Graph.complete([str(index) for index in range(n_nodes)])
    ring = ring_layout(graph, name_height=14)
    routes = np.array([ring.route(a, b) for a, b in graph.edges])
    points = np.linspace(routes[:, :-1], routes[:, 1:], 5).reshape(-1, 2)
    assert distance_matrix(points, list(ring.places.values())).min() > NODE_RADIUS + 1
    assert np.linalg.norm(points, axis=1).max() < ring.radius


def test_a_scrambled_cycle_is_drawn_round_the_ring():
    cycle = "adgbehcf"
    edges = [*zip(cycle, cycle[1:] + cycle[0], strict=True), ("a", "b")]
    order = "".join(ring_layout(Graph.of(sorted(cycle), edges), name_height=14).places)
    assert cycle in order * 2 or cycle[::-1] in order * 2


@pytest.mark.parametrize("n_nodes", [1, 3, 4, 5, 8, 13, 20])
@pytest.mark.parametrize("stem", ["x", "a name that is long enough to need three lines in the picture "])
def test_names_touch_no_other_name_no_node_and_no_edge(n_nodes, stem):
    axes = graph_figure(LearntGraph(Graph.complete([f"{stem}{index}" for index in range(n_nodes)]))).axes[0]
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) == n_nodes + 1  # with the caption
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    turns = np.linspace(0, 2 * np.pi, 24)
    outline = NODE_RADIUS * np.column_stack([np.cos(turns), np.sin(turns)])
    lines = [*(node.center + outline for node in axes.patches), *axes.collections[0].get_segments()]
    points = axes.transData.transform(np.vstack(lines))
    assert not any(box.count_contains(points) for box in boxes)


def test_an_edge_has_a_head_at_each_end_and_an_isolated_node_is_hollow():
    axes = graph_figure(LearntGraph(Graph.of("abc", [("a", "b")]))).axes[0]
    assert [node.get_fill() for node in axes.patches] == [True, True, False]
    heads = axes.collections[1].get_paths()
    for node, head in zip(axes.patches[:2], heads, strict=True):
        tip, *base = np.linalg.norm(head.vertices[:3] - node.center, axis=1)
        assert NODE_RADIUS < tip < min(base) < 3 * NODE_RADIUS


def test_an_arrow_has_one_head_and_it_points_to_the_child():
    axes = ring_figure(Graph.of("ab", []), Arrows(("a", "b"), (), {"a": ("b",)}), {}).axes[0]
    (head,) = axes.collections[-1].get_paths()
    child, parent = (np.linalg.norm(head.vertices[0] - node.center) for node in axes.patches)
    assert child < 2 * NODE_RADIUS < parent


@pytest.mark.parametrize("nodes", ["abc", "cba"])
def test_a_weak_edge_is_dotted_whatever_the_order_of_the_names(nodes):
    tests = (PairTest("a", "b", 1, 0, 0), PairTest("b", "c", 1, 0.04, 0.04), PairTest("a", "c", 1, 0.5, 0.5))
    axes = graph_figure(LearntGraph(Graph.of(nodes, [("a", "b"), ("b", "c")]), tests)).axes[0]
    assert [dashes is None for _, dashes in axes.collections[0].get_linestyles()] == [True, False]


@pytest.mark.parametrize(("stabilities", "measure"), [((None, None), "strength"), ((0.1, 1.0), "stability")])
def test_edges_show_their_stability_or_else_their_strength(stabilities, measure):
    tests = (
        PairTest("a", "b", 1, 0, 0, 0.9, stabilities[0]),
        PairTest("b", "c", 1, 0, 0, 0.2, stabilities[1]),
    )
    axes = graph_figure(LearntGraph(Graph.of("abc", [("a", "b"), ("b", "c")]), tests)).axes[0]
    shafts, boldest = axes.collections[0], int(measure == "stability")
    assert np.argmax(shafts.get_linewidths()) == np.argmax(shafts.get_colors()[:, 3]) == boldest
    assert max(shafts.get_linewidths()) > 2 * min(shafts.get_linewidths())
    assert measure in axes.texts[-1].get_text()
