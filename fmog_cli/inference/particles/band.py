"""A mixture as the particles' kernels read it."""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.mixture import Mixture


class Band(NamedTuple):
    """A mixture with its entries sorted by column, so that column j has `first[j]` up to `first[j + 1]`.

    The columns of a coupling are consecutive, and have a hidden class. So do those that share an indicator,
    and their class is their level.
    """

    first: Indices  # (n_vars + 1,)
    since: Indices  # (n_vars,) the earliest column that each has a covariance with
    mean: Vector
    covariance: Matrix
    opens: Mask  # (n_vars,) whether the column is the first with its class
    shares: Matrix  # (n_vars, n_classes) the probability of each class
    weights: Matrix  # (n_entries, n_classes) the probability of each level, given the class

    @classmethod
    def of(cls, mixture: Mixture) -> Self:
        pool, layout = mixture.pool, mixture.pool.layout
        order = np.argsort(layout.column, kind="stable")
        first = np.searchsorted(layout.column[order], np.arange(layout.n_vars + 1))
        covariance = np.ascontiguousarray(pool.covariance[np.ix_(order, order)])
        since = np.minimum.reduceat(layout.column[order][np.argmax(covariance != 0, axis=1)], first[:-1])

        n_classes = max(*layout.levels, *(len(own.log_shares) for own in mixture.indicators.couplings))
        opens = np.zeros(layout.n_vars, dtype=np.bool_)
        shares, weights = np.zeros((layout.n_vars, n_classes)), np.zeros((len(order), n_classes))
        for coupling in mixture.indicators.couplings:
            of_class, of_level = np.exp(coupling.log_shares), [np.exp(w).T for w in coupling.log_weights]
            columns = np.concatenate([np.flatnonzero(layout.block == block) for block in coupling.blocks])
            if len(columns) > len(coupling.blocks):
                of_class, of_level = of_level[0][:, 0], [np.eye(len(of_level[0]))] * len(columns)
            opens[columns.min()], shares[columns, : len(of_class)] = True, of_class
            for column, own in zip(columns, of_level, strict=True):
                weights[first[column] : first[column + 1], : len(of_class)] = own
        return cls(first, since, pool.mean[order], covariance, opens, shares, weights)


def reach(linked: Mask) -> Indices:
    """For each row of a square matrix, one past the last column that it or an earlier row is linked to."""
    return np.maximum.accumulate(len(linked) - np.argmax(linked[:, ::-1], axis=1))
