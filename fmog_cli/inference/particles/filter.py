"""The tree's walk for one row, keeping only a few weighted prefixes at each depth.

Every prefix is extended by each level of the next column, and the children are thinned by the method of
Fearnhead and Clifford (2003). The product over columns of their total weight estimates the density without
bias. Eliminating a column changes only the entries that it, or a column before it, has a covariance with.
So a prefix holds the Schur complement on that window alone, which is narrow if the graph is sparse.
An interval is matched in its moments, in its turn.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.particles.site import site
from fmog_cli.model.mixture import Mixture

Levels = NDArray[np.int16]  # -1 at a blank

Cell = tuple[float, float]  # its two ends

_NEGLIGIBLE = 1e-100  # of the total weight


class Band(NamedTuple):
    """A mixture with its entries sorted by column. The window at column j is `first[j]` up to `end[j]`.

    The columns of a coupling are consecutive, and have a hidden class. So do those that share an indicator,
    and their class is their level.
    """

    first: Indices  # (n_vars + 1,)
    end: Indices  # (n_vars + 1,)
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
        end = np.append(reach(covariance != 0)[first[1:] - 1], len(order))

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
        return cls(first, end, pool.mean[order], covariance, opens, shares, weights)


def reach(linked: Mask) -> Indices:
    """For each row of a square matrix, one past the last column that it or an earlier row is linked to."""
    return np.maximum.accumulate(len(linked) - np.argmax(linked[:, ::-1], axis=1))


class Workspace(NamedTuple):
    """One thread's working memory. A leading axis of 2 has the prefixes of even and of odd lengths."""

    schur: Stack  # (2, n_particles, window, window), lower triangles
    residual: Stack  # (2, n_particles, window)
    belief: Stack  # (2, n_particles, n_classes) the probability of each class, given the prefix
    gains: Vector  # (window,)
    children: Matrix  # (most levels, n_particles) their weights
    exponents: Matrix  # like children
    parents: Indices  # (n_vars, n_particles)
    levels: Levels  # (n_vars, n_particles)

    @classmethod
    def empty(cls, band: Band, n_particles: int) -> Self:
        window, (n_vars, n_classes) = int(np.max(band.end - band.first)), band.shares.shape
        children, exponents = np.empty((2, np.diff(band.first).max(), n_particles))
        return cls(
            np.empty((2, n_particles, window, window)),
            np.empty((2, n_particles, window)),
            np.empty((2, n_particles, n_classes)),
            np.empty(window),
            children,
            exponents,
            np.empty((n_vars, n_particles), dtype=np.int64),
            np.empty((n_vars, n_particles), dtype=np.int16),
        )


class Ensemble(NamedTuple):
    """Configurations that stand for each row's posterior. Places that are not needed have no weight."""

    log_density: Vector  # (n_rows,)
    weights: Matrix  # (n_rows, n_particles)
    levels: Levels  # (n_rows, n_particles, n_vars)


@kernel
def run_filter(
    band: Band, lower: Matrix, upper: Matrix, uniforms: Matrix, workspace: Workspace, found: Ensemble
) -> None:
    """Fill `found`, which starts at zero. Each cell has one of the `uniforms` to thin by."""
    for at in range(len(lower)):
        row, weights, n_alive = lower[at], found.weights[at], 1
        weights[0] = 1.0
        _widen(band, 0, 0, workspace.schur[0, 0], workspace.residual[0, 0])
        for column in range(len(row)):
            cell = row[column], upper[at, column]
            if band.opens[column]:
                for prefix in range(n_alive):
                    for h in range(band.shares.shape[1]):
                        workspace.belief[column % 2, prefix, h] = band.shares[column, h]
            if math.isnan(row[column]):
                for prefix in range(n_alive):
                    workspace.parents[column, prefix], workspace.levels[column, prefix] = prefix, -1
            else:
                found.log_density[at] += _branch(band, column, cell, weights[:n_alive], workspace)
                k = band.first[column + 1] - band.first[column]
                n_alive = _thin(k, n_alive, column, uniforms[at, column], workspace, weights)
            for prefix in range(n_alive):
                _extend(band, column, cell, prefix, workspace)
        for particle in range(len(weights)):
            prefix = min(particle, n_alive - 1)
            weights[particle] *= particle < n_alive
            for column in range(len(row) - 1, -1, -1):
                found.levels[at, particle, column] = workspace.levels[column, prefix]
                prefix = workspace.parents[column, prefix]


@inlined
def _branch(band: Band, column: int, cell: Cell, weights: Vector, workspace: Workspace) -> float:
    """Weigh each child by w p(level | prefix) p(cell | both), scaled to sum to 1. Give the log total."""
    side, first, peak, total = column % 2, band.first[column], -np.inf, 0.0
    k = band.first[column + 1] - first
    for level in range(k):
        for prefix in range(len(weights)):
            prior = 0.0
            for h in range(band.shares.shape[1]):
                prior += workspace.belief[side, prefix, h] * band.weights[first + level, h]
            d, residual = workspace.schur[side, prefix, level, level], workspace.residual[side, prefix, level]
            factor, exponent, _, _ = site(cell[0] + residual, cell[1] + residual, d)
            workspace.children[level, prefix] = weights[prefix] * prior * factor
            workspace.exponents[level, prefix] = exponent if prior > _NEGLIGIBLE else -np.inf
            peak = max(peak, workspace.exponents[level, prefix])
    for level in range(k):
        for prefix in range(len(weights)):
            workspace.children[level, prefix] *= math.exp(workspace.exponents[level, prefix] - peak)
            total += workspace.children[level, prefix]
    for level in range(k):
        for prefix in range(len(weights)):
            share = workspace.children[level, prefix] / total
            workspace.children[level, prefix] = share if share > _NEGLIGIBLE else 0.0
    return peak + math.log(total)


@inlined
def _thin(k: int, n_parents: int, column: int, uniform: float, workspace: Workspace, weights: Vector) -> int:
    """Keep each child with probability min(w / cut, 1), and the weight max(w, cut). Give their number.

    The choice is systematic, along one level after another, so that each level gets its due.
    """
    cut, n_kept = _cut(workspace.children, k, n_parents, len(weights)), 0
    for level in range(k):
        for parent in range(n_parents):
            weight = workspace.children[level, parent]
            if weight < cut:
                uniform += weight / cut
                if uniform < 1:
                    continue
                uniform -= 1
            if n_kept < len(weights):  # but for rounding, it always is
                workspace.parents[column, n_kept], workspace.levels[column, n_kept] = parent, level
                weights[n_kept] = max(weight, cut)
                n_kept += 1
    return n_kept


@inlined
def _cut(children: Matrix, k: int, n_parents: int, n_particles: int) -> float:
    """The root of sum min(w / cut, 1) = n_particles, from above. If all children fit, it is below all."""
    cut, n_before = 1 / n_particles, -1
    while True:
        n_heavy, light = 0, 0.0
        for level in range(k):
            for parent in range(n_parents):
                weight = children[level, parent]
                n_heavy += weight >= cut
                light += weight if weight < cut else 0.0
        if n_heavy <= n_before or n_heavy >= n_particles or light == 0:
            return cut
        cut, n_before = light / (n_particles - n_heavy) * (1 - 1e-12), n_heavy


@inlined
def _extend(band: Band, column: int, cell: Cell, child: int, workspace: Workspace) -> None:
    """S' = S - d g g' and r' = r - g e, on the next window. r leaves out the cells, so it starts at -mu."""
    side, parent, level = column % 2, workspace.parents[column, child], workspace.levels[column, child]
    schur, residual, gains = workspace.schur[side, parent], workspace.residual[side, parent], workspace.gains
    new_schur, new_residual = workspace.schur[1 - side, child], workspace.residual[1 - side, child]
    k, n_kept = band.first[column + 1] - band.first[column], band.end[column] - band.first[column + 1]
    _, _, v, u = (
        (1.0, 0.0, 0.0, 0.0)
        if level < 0
        else site(cell[0] + residual[level], cell[1] + residual[level], schur[level, level])
    )
    for i in range(n_kept):
        cross = 0.0 if level < 0 else schur[k + i, level]
        gains[i] = cross * u
        new_residual[i] = residual[k + i] - cross * v
        before, after = schur[k + i, k:], new_schur[i]
        for j in range(i + 1):
            after[j] = before[j] - cross * gains[j]
    _widen(band, column + 1, n_kept, new_schur, new_residual)

    belief, total = workspace.belief[1 - side, child], 0.0
    for h in range(len(belief)):
        likelihood = 1.0 if level < 0 else band.weights[band.first[column] + level, h]
        belief[h] = workspace.belief[side, parent, h] * likelihood
        total += belief[h]
    for h in range(len(belief)):
        belief[h] /= total


@inlined
def _widen(band: Band, column: int, n_kept: int, schur: Matrix, residual: Vector) -> None:
    """Bring in the entries that join the window at this column. Nothing has touched them yet."""
    first = band.first[column]
    for i in range(n_kept, band.end[column] - first):
        residual[i], source = -band.mean[first + i], band.covariance[first + i, first:]
        for j in range(i + 1):
            schur[i, j] = source[j]
