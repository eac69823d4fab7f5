"""Learning a graph from a frame or an array."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from fmog_cli.estimator.arguments import Design, Rows, as_frame, validated
from fmog_cli.model.graph import Edge
from fmog_cli.pipeline import learn_graph as graphs
from fmog_cli.pipeline.observations import Observations
from fmog_cli.report.graph_formats import export_graph
from fmog_cli.report.text.graph_pairs import pair_listing
from fmog_cli.report.text.wording import counted
from fmog_cli.structure.learnt import LearntGraph, PairTest
from fmog_cli.structure.settings import Correction, IndependenceSettings


@dataclass(frozen=True, repr=False)
class IndependenceGraph:
    """Columns, with an edge between each two that are dependent. Printing it lists the pairs."""

    _learnt: LearntGraph

    @property
    def nodes(self) -> tuple[str, ...]:
        return self._learnt.graph.nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        return self._learnt.graph.edges

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each pair, with the columns a, b, statistic, p_value and p_adjusted."""
        return pd.DataFrame(map(astuple, self._learnt.tests), columns=[own.name for own in fields(PairTest)])

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .json, .csv, .dot, .graphml, .png, .svg or .pdf file."""
        export_graph(Path(path), self._learnt)

    def __str__(self) -> str:
        return pair_listing(self._learnt)

    def __repr__(self) -> str:
        return f"<graph of {counted(len(self.nodes), 'column')} and {counted(len(self.edges), 'edge')}>"


def learn_graph(
    X: Rows,
    *,
    test: Literal["lowrank", "hyppo"] | None = None,
    alpha: float | None = None,
    correction: Correction | None = None,
    covariates: Sequence[str] | None = None,
    parents: Mapping[str, Sequence[str]] | None = None,
) -> IndependenceGraph:
    """Test every pair of the columns of `X` for independence, as `fmog learn-graph` does.

    The defaults are the lowrank test at level 0.05, with no correction. With `covariates` or `parents`,
    the residuals are tested.
    """
    settings = validated(IndependenceSettings, test=test, alpha=alpha, correction=correction)
    design = validated(Design, covariates=covariates, parents=parents)
    return IndependenceGraph(learnt_from(design.observations(as_frame(X, fewest_rows=2)), settings))


def learnt_from(observations: Observations, settings: IndependenceSettings) -> LearntGraph:
    learnt = graphs.learn_graph(observations, settings)
    for warning in graphs.graph_warnings(observations, learnt):
        warnings.warn(warning, stacklevel=3)
    return learnt
