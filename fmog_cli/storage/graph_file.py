"""graph.json: a graph, and the tests that it was learnt from."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from fmog_cli.model.graph import Edge, Graph
from fmog_cli.schema import Schema
from fmog_cli.storage.versioned import read_document, write_document
from fmog_cli.structure.learnt import LearntGraph, PairTest
from fmog_cli.structure.settings import IndependenceSettings

FORMAT_VERSION = 1

_Probability = Annotated[float, Field(ge=0, le=1)]


class _TestEntry(Schema):
    a: str
    b: str
    statistic: float
    p_value: _Probability
    p_adjusted: _Probability


class _GraphDocument(Schema):
    format_version: int = Field(ge=1)
    nodes: tuple[str, ...] = Field(min_length=1)
    edges: tuple[Edge, ...]
    settings: IndependenceSettings | None = None
    tests: tuple[_TestEntry, ...] = ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        Graph.of(self.nodes, self.edges)
        nodes = set(self.nodes)
        for test in self.tests:
            if len(nodes & {test.a, test.b}) < 2:
                raise ValueError(f"the test of {test.a!r} and {test.b!r} does not name two of the nodes")
        return self


def save_graph(path: Path, learnt: LearntGraph) -> None:
    document = _GraphDocument(
        format_version=FORMAT_VERSION,
        nodes=learnt.graph.nodes,
        edges=learnt.graph.edges,
        settings=learnt.settings,
        tests=tuple(_TestEntry(**asdict(test)) for test in learnt.tests),
    )
    write_document(path, document)


def load_graph(path: Path) -> LearntGraph:
    """Read a saved or hand-written graph. Its `edges` are the graph, whatever its `tests` say."""
    document = read_document(
        path,
        _GraphDocument,
        version=FORMAT_VERSION,
        noun="graph file",
        remedy="Correct it, or make one with `fmog learn-graph TABLE -o graph.json`.",
    )
    tests = tuple(PairTest(**entry.model_dump()) for entry in document.tests)
    return LearntGraph(Graph.of(document.nodes, document.edges), tests, document.settings)
