"""Which clique should share the first indicator. The largest need not be the one that levels help most."""

from itertools import islice

import networkx as nx
import numpy as np

from fmog_cli.fitting.component import ComponentData

_MOST_SEEN = 2000  # maximal cliques


def rival_cliques(data: ComponentData, most: int) -> list[tuple[str, ...]]:
    """Maximal cliques other than the largest, by their columns of numbers and then by their dependence.

    Levels serve shapes, which a coordinate with one threshold has none of.
    """
    rows, cells = np.nan_to_num(data.plain.batch.rows), data.cells
    ranks = np.argsort(np.argsort(rows, axis=0, kind="stable"), axis=0) / len(rows)
    correlations = np.atleast_2d(np.corrcoef(np.where(cells.is_category, rows, ranks).T))
    has_shape = np.asarray(np.isfinite(cells.upper - cells.lower).any(axis=0))

    def promise(clique: list[int]) -> tuple[int, float]:
        return has_shape[clique].sum(), np.nansum(correlations[np.ix_(clique, clique)] ** 2) - len(clique)

    found = map(sorted, islice(nx.find_cliques(nx.from_numpy_array(data.graph.adjacency())), _MOST_SEEN))
    best = [
        tuple(data.graph.nodes[at] for at in clique)
        for clique in sorted(found, key=promise, reverse=True)[:most]
    ]
    return [clique for clique in best if {*clique} != {*data.graph.partition[0]}]
