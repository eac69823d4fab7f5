"""Writing a graph in the format that a file's suffix names."""

from io import BytesIO
from itertools import combinations
from pathlib import Path

import networkx as nx
import pandas as pd

from fmog_cli.errors import InputError, listing
from fmog_cli.report.text.formatting import printable
from fmog_cli.storage.atomic import write_atomically
from fmog_cli.storage.graph_file import save_graph
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.writing import csv_text

GRAPH_SUFFIXES = (".json", ".csv", ".dot", ".graphml", ".png", ".svg", ".pdf")


def _evidence(learnt: LearntGraph) -> dict[frozenset[str], dict[str, float | str]]:
    """Each tested pair's verdict and numbers, by name."""
    return {
        frozenset((t.a, t.b)): {
            "verdict": said,
            **{key: x for key, x in vars(t).items() if isinstance(x, float)},
        }
        for t, said in zip(learnt.tests, learnt.verdicts, strict=True)
    }


def _csv(learnt: LearntGraph) -> str:
    edges, evidence = set(learnt.graph.edges), _evidence(learnt)
    rows = [
        {"a": a, "b": b, "edge": (a, b) in edges, **evidence.get(frozenset((a, b)), {})}
        for a, b in combinations(learnt.graph.nodes, 2)
    ]
    columns = ["a", "b", "edge", "statistic", "p_value", "p_adjusted", *learnt.measures, "verdict"]
    return csv_text(pd.DataFrame(rows, columns=columns))


def _dot(learnt: LearntGraph) -> str:
    def quoted(name: str) -> str:
        return '"' + printable(name).replace("\\", "\\\\").replace('"', '\\"') + '"'

    # Graphviz reads entities such as &lt; in a label.
    nodes = [f"  {quoted(name)} [label={quoted(name.replace('&', '&amp;'))}];" for name in learnt.graph.nodes]
    styles = dict.fromkeys(learnt.weak_edges, " [style=dotted]")
    edges = [f"  {quoted(a)} -- {quoted(b)}{styles.get((a, b), '')};" for a, b in learnt.graph.edges]
    return "\n".join(["graph fmog {", "  edge [dir=both];", *nodes, *edges, "}", ""])


def _graphml(learnt: LearntGraph) -> str:
    network, evidence = learnt.graph.to_networkx(), _evidence(learnt)
    for a, b, attributes in network.edges(data=True):
        attributes.update(evidence.get(frozenset((a, b)), {}))
    buffer = BytesIO()
    nx.write_graphml_xml(nx.relabel_nodes(network, printable), buffer, named_key_ids=True)
    return buffer.getvalue().decode()


def check_graph_path(path: Path) -> None:
    """Refuse a file name whose suffix names no format."""
    if path.suffix.lower() not in GRAPH_SUFFIXES:
        raise InputError(
            f"Cannot tell which format to write to {path}. End its name in one of: {listing(GRAPH_SUFFIXES)}."
        )


def export_graph(path: Path, learnt: LearntGraph) -> None:
    """Write the graph atomically. The same graph gives the same bytes."""
    check_graph_path(path)
    kind = path.suffix.lower()[1:]
    if kind == "json":
        save_graph(path, learnt)
    elif render := {"csv": _csv, "dot": _dot, "graphml": _graphml}.get(kind):
        write_atomically(path, render(learnt))
    else:
        from fmog_cli.report.figures.graph_picture import graph_picture  # matplotlib is slow to import

        write_atomically(path, graph_picture(learnt, kind))
