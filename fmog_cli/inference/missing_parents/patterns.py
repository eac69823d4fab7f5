"""Grouping the rows that are blank in the same places."""

from collections.abc import Iterator

import numpy as np

from fmog_cli.arrays import Indices, Mask


def by_pattern(flags: Mask) -> Iterator[tuple[Mask, Indices]]:
    """Each distinct row of `flags`, and the positions of its copies."""
    _, firsts, labels = np.unique(np.packbits(flags, axis=1), axis=0, return_index=True, return_inverse=True)
    labels = labels.ravel()  # NumPy 2.0.0 gives them a second axis
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    yield from zip(flags[firsts], groups, strict=False)
