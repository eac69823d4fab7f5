"""graph.json: a graph, and the tests that it was learnt from."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from fmog_cli.model.graph import Edge, Graph
from fmog_cli.schema import Schema
from fmog_cli.storage.versioned import read_document, write_document
from fmog_cli.structure.learnt import JointTest, LearntGraph, PairTest
from fmog_cli.structure.settings import IndependenceSettings

FORMAT_VERSION = 2

_Probability = Annotated[float, Field(ge=0, le=1)]


class _TestEntry(Schema):
    a: str
    b: str
    statistic: float
    p_value: _Probability
    p_adjusted: _Probability
    strength: _Probability | None = None
    stability: _Probability | None = None


class _JointEntry(Schema):
    column: str
    others: tuple[str, ...] = Field(min_length=1)
    p_value: _Probability
    p_adjusted: _Probability


class _GraphDocument(Schema):
    format_version: int = Field(ge=1)
    nodes: tuple[str, ...] = Field(min_length=1)
    edges: tuple[Edge, ...]
    settings: IndependenceSettings | None = None
    tests: tuple[_TestEntry, ...] = ()
    untested: tuple[Edge, ...] | None = None
    joint_tests: tuple[_JointEntry, ...] | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        Graph.of(self.nodes, self.edges)
        nodes = set(self.nodes)
        pairs = [(test.a, test.b) for test in self.tests] + list(self.untested or ())
        pairs += [(test.column, other) for test in self.joint_tests or () for other in test.others]
        for a, b in pairs:
            if len(nodes & {a, b}) < 2:
                raise ValueError(f"the test of {a!r} and {b!r} does not name two of the nodes")
        return self


def save_graph(path: Path, learnt: LearntGraph) -> None:
    document = _GraphDocument(
        format_version=FORMAT_VERSION,
        nodes=learnt.graph.nodes,
        edges=learnt.graph.edges,
        settings=learnt.settings,
        tests=tuple(_TestEntry(**asdict(test)) for test in learnt.tests),
        untested=learnt.untested or None,
        joint_tests=tuple(_JointEntry(**asdict(test)) for test in learnt.joint_tests) or None,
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
    joint_tests = tuple(JointTest(**entry.model_dump()) for entry in document.joint_tests or ())
    graph = Graph.of(document.nodes, document.edges)
    return LearntGraph(graph, tests, document.settings, document.untested or (), joint_tests)
