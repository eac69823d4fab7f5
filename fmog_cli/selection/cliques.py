"""Which cliques are worth levels: those whose columns tell most about each other."""

from itertools import islice

import networkx as nx
import numpy as np
from scipy.stats import rankdata

from fmog_cli.arrays import Matrix
from fmog_cli.fitting.component import ComponentData
from fmog_cli.model.graph import Graph

_MOST_SEEN = 2000  # maximal cliques
_MOST_ROWS, _MOST_BINS = 4000, 8


def leading_cliques(data: ComponentData, most: int) -> list[tuple[str, ...]]:
    """Maximal cliques, by each coordinate's information about its closest fellow, and about the others."""
    cliques = list(
        map(sorted, islice(nx.find_cliques(nx.from_numpy_array(data.graph.adjacency())), _MOST_SEEN))
    )
    if len(cliques) > 1:
        rows = data.plain.batch.rows
        information = _mutual_information(rows[:: -(-len(rows) // _MOST_ROWS)])

        def promise(clique: list[int]) -> float:
            within = information[np.ix_(clique, clique)]
            return float(within.max(axis=1).sum() + within.sum() / len(clique) / 2)

        cliques.sort(key=promise, reverse=True)
    return [tuple(data.graph.nodes[at] for at in clique) for clique in cliques[:most]]


def sources_of(graph: Graph) -> tuple[str, ...]:
    """The columns that are not joined to every other, if they are independent parts without the rest."""
    sources = tuple(name for name, row in zip(graph.nodes, graph.support(), strict=True) if not row.all())
    return sources if graph.subgraph(sources).components()[1:] else ()


def _mutual_information(rows: Matrix) -> Matrix:
    """Of each pair of columns cut at quantiles, less what chance gives, in nats a row."""
    (n_rows, n_vars), n_bins = rows.shape, int(np.clip(len(rows) ** 0.5 / 4, 3, _MOST_BINS))
    ranks = (rankdata(rows, axis=0, nan_policy="omit") - 0.5) / np.sum(~np.isnan(rows), axis=0)
    in_bin = (
        (np.floor(ranks * n_bins)[:, :, None] == np.arange(n_bins)).reshape(n_rows, -1).astype(np.float32)
    )
    counts = (in_bin.T @ in_bin).reshape(n_vars, n_bins, n_vars, n_bins).transpose(0, 2, 1, 3).astype(float)
    first, second, total = (counts.sum(axis=axes, keepdims=True) for axes in (3, 2, (2, 3)))
    gain = np.sum(counts * np.log(np.maximum(counts * total, 1) / np.maximum(first * second, 1)), axis=(2, 3))
    freedoms = np.prod([np.count_nonzero(sums, axis=(2, 3)).clip(1) - 1 for sums in (first, second)], axis=0)
    return np.asarray(np.maximum(gain - freedoms / 2, 0) * (1 - np.eye(n_vars)) / n_rows)
