"""The shape of the configuration tree, as arrays that a kernel can walk depth first.

A node at depth j is a choice of levels for columns 0..j. It eliminates one of the entries that its
parent left live, and drops those of the levels that it did not choose.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.compiled import inlined
from fmog_cli.model.layout import Layout


class Tour(NamedTuple):
    """The nodes in depth-first order, so that the leaves come in the order of the configurations."""

    depth: Indices  # (n_nodes + 1,), with a closing 0
    pivot: Indices  # (n_nodes,) where the eliminated entry is among the parent's live ones
    first_gain: Indices  # (n_nodes + 1,) where each node's gains start in one flat vector
    width: Indices  # (n_vars,) how many entries a node at each depth leaves live
    own: Indices  # (n_vars,) how many of those are later columns of its own block
    skip: Indices  # (n_vars,) how far the others move towards the front


@inlined
def source(tour: Tour, node: int, live: int) -> int:
    """Where a node's live entry was among its parent's."""
    depth = tour.depth[node]
    return int(live + (tour.pivot[node] + 1 if live < tour.own[depth] else tour.skip[depth]))


@lru_cache(maxsize=4)
def tour_of(layout: Layout) -> Tour:
    blocks = list(zip(layout.sizes, layout.levels, strict=True))
    branches = np.array([k if column == 0 else 1 for size, k in blocks for column in range(size)])
    own = np.concatenate([np.arange(size)[::-1] for size in layout.sizes])
    skip = branches * (own + 1) - own

    depth = pivot = np.empty(0, dtype=np.int64)
    for j in reversed(range(layout.n_vars)):  # each level of column j, followed by the subtree below it
        depth = np.tile(np.append(j, depth), branches[j])
        pivot = np.concatenate([np.append(level * (own[j] + 1), pivot) for level in range(branches[j])])

    width = layout.n_entries - np.cumsum(skip)
    return Tour(np.append(depth, 0), pivot, np.append(0, np.cumsum(width[depth])), width, own, skip)
