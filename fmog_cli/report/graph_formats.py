"""Writing a graph in the format that a file's suffix names."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from io import BytesIO
from itertools import combinations
from pathlib import Path

import networkx as nx
import pandas as pd

from fmog_cli.errors import InputError, listing
from fmog_cli.report.text.wording import printable
from fmog_cli.storage.atomic import write_atomically
from fmog_cli.storage.graph_file import save_graph
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.writing import csv_text

_NUMBERS = ("statistic", "p_value", "p_adjusted")


def _evidence(learnt: LearntGraph) -> dict[frozenset[str], dict[str, float]]:
    """Each tested pair's numbers, by name."""
    return {
        frozenset((test.a, test.b)): {
            key: value for key, value in asdict(test).items() if isinstance(value, float)
        }
        for test in learnt.tests
    }


def _csv(learnt: LearntGraph) -> str:
    edges, evidence = set(learnt.graph.edges), _evidence(learnt)
    rows = [
        {"a": a, "b": b, "edge": (a, b) in edges, **evidence.get(frozenset((a, b)), {})}
        for a, b in combinations(learnt.graph.nodes, 2)
    ]
    return csv_text(pd.DataFrame(rows, columns=["a", "b", "edge", *_NUMBERS, *learnt.measures]))


def _dot(learnt: LearntGraph) -> str:
    def quoted(name: str) -> str:
        return '"' + printable(name).replace("\\", "\\\\").replace('"', '\\"') + '"'

    # Graphviz reads entities such as &lt; in a label.
    nodes = [f"  {quoted(name)} [label={quoted(name.replace('&', '&amp;'))}];" for name in learnt.graph.nodes]
    edges = [f"  {quoted(a)} -- {quoted(b)};" for a, b in learnt.graph.edges]
    return "\n".join(["graph fmog {", "  edge [dir=both];", *nodes, *edges, "}", ""])


def _graphml(learnt: LearntGraph) -> bytes:
    network, evidence = learnt.graph.to_networkx(), _evidence(learnt)
    for a, b, attributes in network.edges(data=True):
        attributes.update(evidence.get(frozenset((a, b)), {}))
    buffer = BytesIO()
    nx.write_graphml_xml(nx.relabel_nodes(network, printable), buffer, named_key_ids=True)
    return buffer.getvalue()


def _picture(learnt: LearntGraph, kind: str) -> bytes:
    from fmog_cli.report.figures.graph_picture import graph_picture  # matplotlib is slow to import

    return graph_picture(learnt, kind)


_RENDERERS: dict[str, Callable[[LearntGraph], str | bytes]] = {
    ".csv": _csv,
    ".dot": _dot,
    ".graphml": _graphml,
    ".png": partial(_picture, kind="png"),
    ".svg": partial(_picture, kind="svg"),
    ".pdf": partial(_picture, kind="pdf"),
}

GRAPH_SUFFIXES = (".json", *_RENDERERS)


def check_graph_path(path: Path) -> None:
    """Refuse a file name whose suffix names no format."""
    if path.suffix.lower() not in GRAPH_SUFFIXES:
        raise InputError(
            f"Cannot tell which format to write to {path}. End its name in one of: {listing(GRAPH_SUFFIXES)}."
        )


def export_graph(path: Path, learnt: LearntGraph) -> None:
    """Write the graph atomically. The same graph gives the same bytes."""
    check_graph_path(path)
    suffix = path.suffix.lower()
    if suffix == ".json":
        save_graph(path, learnt)
    else:
        write_atomically(path, _RENDERERS[suffix](learnt))
