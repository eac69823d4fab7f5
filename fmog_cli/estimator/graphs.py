"""Learning a graph from a frame or an array."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd
from numpy.typing import ArrayLike

from fmog_cli.estimator.arguments import Design, GivenTypes, Missing, Seed, seed_of, spellings, warn
from fmog_cli.estimator.frames import Given, TableLike
from fmog_cli.model.graph import Edge
from fmog_cli.pipeline import learn_graph as graphs
from fmog_cli.report.graph_formats import export_graph
from fmog_cli.report.text.formatting import counted
from fmog_cli.report.text.graph_pairs import pair_listing
from fmog_cli.schema import validated
from fmog_cli.spec.roles import Copies
from fmog_cli.structure.learnt import Correction, IndependenceSettings, LearntGraph, PairTest, TestName


@dataclass(frozen=True, repr=False)
class IndependenceGraph:
    """Columns, with an edge between each two that are dependent. Printing it lists the pairs.

    `learn_graph` returns one, and a fitted `FactorialMixture` has one as `graph_`.

    Attributes
    ----------
    nodes : tuple of str
        The names of the columns.
    edges : tuple of (str, str)
        The pairs that are taken to be dependent.
    tests : pandas.DataFrame
        A row for each pair that was tested, with the columns `a`, `b`, `statistic`, `p_value`,
        `p_adjusted`, `strength`, `stability` and `verdict`. It is empty for a graph that was not learnt.

    Examples
    --------
    >>> import numpy as np
    >>> from fmog_cli import learn_graph
    >>> x = np.random.default_rng(0).normal(size=100)
    >>> graph = learn_graph(np.column_stack([x, x**2]))
    >>> graph
    <graph of 2 columns and 1 edge>
    >>> bool(graph.tests.p_value[0] < 0.001)
    True
    """

    _learnt: LearntGraph

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of the columns."""
        return self._learnt.graph.nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The pairs that are taken to be dependent."""
        return self._learnt.graph.edges

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each pair, with its names a and b, its p-values and its other measures."""
        tests = pd.DataFrame(map(astuple, self._learnt.tests), columns=[key.name for key in fields(PairTest)])
        return tests.assign(verdict=self._learnt.verdicts)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph to a file.

        Parameters
        ----------
        path : str or path-like
            Its suffix gives the format: .json, which `FactorialMixture` and the commands read, or .csv,
            .dot, .graphml, .png, .svg or .pdf.
        """
        export_graph(Path(path), self._learnt)

    def __str__(self) -> str:
        return pair_listing(self._learnt)

    def __repr__(self) -> str:
        return f"<graph of {counted(len(self.nodes), 'column')} and {counted(len(self.edges), 'edge')}>"


def learn_graph(
    X: TableLike,
    *,
    test: TestName | None = None,
    alpha: float | None = None,
    correction: Correction | None = None,
    joint: bool | None = None,
    stability: int | None = None,
    types: GivenTypes = None,
    target: str | Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    parents: Mapping[str, Sequence[str]] | None = None,
    exclude: Sequence[str] | None = None,
    missing: Missing = None,
    groups: str | Literal[False] | None = None,
    frequencies: str | None = None,
    weights: str | None = None,
    copies: Copies | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = 0,
) -> IndependenceGraph:
    """Test every pair of columns for independence, and join those that are dependent.

    The test is HSIC, which detects curved relations as well as correlations. This is `fmog learn-graph`.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
        A pandas, polars or Arrow table, or an array, whose columns are then named x0, x1 and so on.
        NaN and nulls are blanks, and each pair is tested on the rows that have both cells.
    test : {"lowrank", "hyppo", "pearson"}, default="lowrank"
        "hyppo" is that library's test, which is much slower on long tables. "pearson" is Fisher's z
        test, which sees only correlations.
    alpha : float, default=0.05
        A pair gets an edge if its adjusted p-value is at most this.
    correction : {"none", "holm", "bh"}, default="none"
        The adjustment for testing many pairs: Holm's, or Benjamini and Hochberg's.
    joint : bool, default=False
        Also test each column against all its non-neighbours together.
    stability : int, default=None
        Learn the graph again from this many random half-samples. `tests.stability` is the share of them
        that have each edge.
    types, target, covariates, parents, exclude, missing, groups, frequencies, weights, copies : optional
        What the columns are, as for `FactorialMixture`. With regressors, the residuals are tested.
    sample_weight : array-like of shape (n_rows,), default=None
        Frequencies: how many rows each stands for.
    random_state : int, NumPy generator or None, default=0
        The seed of the half-samples, and of the residuals of categories and counts.

    Returns
    -------
    graph : IndependenceGraph
        With `nodes`, `edges`, `tests` and `save`.

    Raises
    ------
    ValueError
        If a setting or a column cannot be used. The message gives the remedy.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from fmog_cli import learn_graph
    >>> a, noise, c = np.random.default_rng(0).normal(size=(3, 200))
    >>> X = pd.DataFrame({"a": a, "b": a**2 + noise, "c": c, "site": "north"})
    >>> learn_graph(X, alpha=0.01, exclude=["site"]).edges
    (('a', 'b'),)
    """
    settings = validated(
        IndependenceSettings, test=test, alpha=alpha, correction=correction, joint=joint, stability=stability
    )
    given = Given.of(X, spellings(missing), fewest_rows=2)
    design = Design.of(
        given,
        target=target,
        covariates=covariates,
        parents=parents,
        exclude=exclude,
        types=types,
        groups=groups,
        frequencies=frequencies,
        weights=weights,
        copies=copies,
    )
    rows = design.prepared(given.table, None, sample_weight).rows
    learnt = graphs.learn_graph(rows, settings, seed=seed_of(random_state))
    warn(graphs.graph_warnings(rows, learnt))
    return IndependenceGraph(learnt)
