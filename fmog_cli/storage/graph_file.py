"""graph.json: a graph, and the tests that it was learnt from."""

from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from fmog_cli.model.graph import Edge, Graph
from fmog_cli.schema import Schema
from fmog_cli.storage.versioned import read_document, write_document
from fmog_cli.structure.learnt import (
    Allowance,
    IndependenceSettings,
    JointTest,
    LearntGraph,
    PairTest,
    Verdict,
)

FORMAT_VERSION = 3


@dataclass(frozen=True)
class _TestEntry(PairTest):
    verdict: Verdict | None = None  # as it was saved, which shows whether an edge was since deleted


class _GraphDocument(Schema):
    format_version: int = Field(ge=1)
    nodes: tuple[str, ...] = Field(min_length=1)
    edges: tuple[Edge, ...]
    settings: IndependenceSettings | None = None
    tests: tuple[_TestEntry, ...] = ()
    untested: tuple[Edge, ...] | None = None
    joint_tests: tuple[JointTest, ...] | None = None
    allowed_for: tuple[Allowance, ...] | None = None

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
    tests = zip(learnt.tests, learnt.verdicts, strict=True)
    document = _GraphDocument(
        format_version=FORMAT_VERSION,
        nodes=learnt.graph.nodes,
        edges=learnt.graph.edges,
        settings=learnt.settings,
        tests=tuple(_TestEntry(**vars(test), verdict=verdict) for test, verdict in tests),
        untested=learnt.untested or None,
        joint_tests=learnt.joint_tests or None,
        allowed_for=learnt.allowed_for or None,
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
    tests = tuple(PairTest(*astuple(entry)[:-1]) for entry in document.tests)
    details = document.untested or (), document.joint_tests or (), document.allowed_for or ()
    learnt = LearntGraph(Graph.of(document.nodes, document.edges), tests, document.settings, *details)
    verdicts = zip(document.tests, learnt.verdicts, strict=True)
    is_edited = any(now in ("dropped", "untested") and now != entry.verdict for entry, now in verdicts)
    return replace(learnt, is_edited=is_edited)
