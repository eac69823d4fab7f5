"""The shape of the configuration tree, as arrays that a kernel can walk depth first.

A node at depth j is a choice of levels for columns 0..j. It eliminates one of the entries that its
parent left live, and drops those of the levels that it did not choose.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Unsigned
from fmog_cli.model.layout import Layout


class TreeTopology(NamedTuple):
    """The nodes in depth-first order, so that the leaves come in the order of the configurations.

    Entries are numbered among those that the node's parent left live.
    """

    depth: Unsigned  # (n_nodes + 1,), with a closing 0
    pivot: Unsigned  # (n_nodes,) the entry that each node eliminates
    first: Unsigned  # (n_nodes + 1,) where each node's part of `kept`, and of the gains, starts
    kept: Unsigned  # the entries that each node leaves live
    branches: Unsigned  # (n_vars,) how many siblings there are at each depth
    rest: Unsigned  # (n_vars,) how many columns of its block follow each depth's
    base: Unsigned  # (n_vars + 2,) where each depth's live entries start, when a path's are stacked


@lru_cache(maxsize=8)
def topology_of(layout: Layout) -> TreeTopology:
    steps = list(_steps(layout))
    below = np.empty((3, 0), dtype=np.uint32)  # the depth, pivot and number of kept entries of each node
    kept_below = np.empty(0, dtype=np.uint32)
    for depth, siblings in reversed(list(enumerate(steps))):  # each sibling, followed by the subtree below
        below = np.column_stack(
            [part for pivot, kept in siblings for part in ((depth, pivot, len(kept)), below)]
        )
        kept_below = np.concatenate([part for _, kept in siblings for part in (kept, kept_below)])
    depths, pivots, widths = below
    base = np.cumsum([0, layout.n_entries, *(len(siblings[0][1]) for siblings in steps)])
    branches = list(map(len, steps))
    rest = [later for size in layout.sizes for later in reversed(range(size))]
    fields = np.append(depths, 0), pivots, np.append(0, np.cumsum(widths)), kept_below, branches, rest, base
    return TreeTopology(*(np.array(field, dtype=np.uint32) for field in fields))


def _steps(layout: Layout) -> Iterator[list[tuple[int, Indices]]]:
    """For each column, each sibling's pivot and kept entries. A block branches at its first column."""
    n_live = layout.n_entries
    for size, k in zip(layout.sizes, layout.levels, strict=True):
        for n_own in range(size, 0, -1):
            branches = k if n_own == size else 1
            later = np.arange(branches * n_own, n_live)
            pivots = range(0, branches * n_own, n_own)
            yield [(pivot, np.append(np.arange(pivot + 1, pivot + n_own), later)) for pivot in pivots]
            n_live = n_own - 1 + len(later)
