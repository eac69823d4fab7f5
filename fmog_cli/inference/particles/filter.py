"""The tree's walk for one row, keeping only a few weighted prefixes at each depth.

Every prefix is extended by each level of the next column, and the children are thinned by the method of
Fearnhead and Clifford (2003). The product over columns of their total weight estimates the density without
bias. An interval is matched in its moments, in its turn.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.inference.particles.ancestry import Ancestry, Band, Levels, condition, sort_children

Cell = tuple[float, float]  # its two ends

_NEGLIGIBLE = 1e-100  # of the total weight
_FAR = 30.0  # standard deviations, beyond which a tail's area would underflow


class Workspace(NamedTuple):
    """One thread's working memory."""

    tree: Ancestry
    belief: Stack  # (2, n_particles, n_classes) each class's probability, before an even and an odd column
    children: Matrix  # (most levels, n_particles) their weights
    exponents: Matrix  # like children

    @classmethod
    def empty(cls, band: Band, n_particles: int) -> Self:
        tree, belief = Ancestry.empty(band, n_particles), np.empty((2, n_particles, band.shares.shape[1]))
        return cls(tree, belief, np.empty_like(tree.means), np.empty_like(tree.means))


class Ensemble(NamedTuple):
    """Configurations that stand for each row's posterior. Places that are not needed have no weight."""

    log_density: Vector  # (n_rows,)
    weights: Matrix  # (n_rows, n_particles)
    levels: Levels  # (n_rows, n_particles, n_vars)


@kernel
def run_filter(
    band: Band, lower: Matrix, upper: Matrix, uniforms: Matrix, workspace: Workspace, ensemble: Ensemble
) -> None:
    """Fill the `ensemble`, which starts at zero. Each cell has one of the `uniforms` to thin by."""
    tree = workspace.tree
    for at in range(len(lower)):
        row, weights, n_alive = lower[at], ensemble.weights[at], 1
        weights[0], tree.order[0, 0] = 1.0, 0
        for column in range(len(row)):
            cell, n_parents = (row[column], upper[at, column]), n_alive
            if band.opens[column]:
                for prefix in range(n_alive):
                    for h in range(band.shares.shape[1]):
                        workspace.belief[column % 2, prefix, h] = band.shares[column, h]
            if math.isnan(row[column]):
                for prefix in range(n_alive):
                    tree.parents[column, prefix], tree.levels[column, prefix] = prefix, -1
            else:
                condition(band, column, n_alive, tree)
                ensemble.log_density[at] += _branch(band, column, cell, weights[:n_alive], workspace)
                k = band.first[column + 1] - band.first[column]
                n_alive = _thin(k, n_alive, column, uniforms[at, column], workspace, weights)
            for prefix in range(n_alive):
                _extend(band, column, cell, prefix, workspace)
            sort_children(column, n_parents, n_alive, tree)
        for particle in range(len(weights)):
            prefix = min(particle, n_alive - 1)
            weights[particle] *= particle < n_alive
            for column in range(len(row) - 1, -1, -1):
                ensemble.levels[at, particle, column] = tree.levels[column, prefix]
                prefix = tree.parents[column, prefix]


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
            mean, variance = workspace.tree.means[level, prefix], workspace.tree.variances[level, prefix]
            factor, exponent, _, _ = _site(cell[0] - mean, cell[1] - mean, variance)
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
                workspace.tree.parents[column, n_kept], workspace.tree.levels[column, n_kept] = parent, level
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
    """Give a child that was kept its site, and its belief about the class."""
    tree, side, v, u = workspace.tree, column % 2, 0.0, 0.0
    parent, level = tree.parents[column, child], tree.levels[column, child]
    if level >= 0:
        mean = tree.means[level, parent]
        _, _, v, u = _site(cell[0] - mean, cell[1] - mean, tree.variances[level, parent])
    tree.sites[0, column, child], tree.sites[1, column, child] = v, u

    belief, total = workspace.belief[1 - side, child], 0.0
    for h in range(len(belief)):
        likelihood = 1.0 if level < 0 else band.weights[band.first[column] + level, h]
        belief[h] = workspace.belief[side, parent, h] * likelihood
        total += belief[h]
    for h in range(len(belief)):
        belief[h] /= total


@inlined
def _site(low: float, high: float, d: float) -> tuple[float, float, float, float]:
    """For ends less the mean, and the variance d: the likelihood as factor exp(exponent), then v and u.

    `dense.sites` has the formulas, for many rows at once.
    """
    if low == high:
        return 1 / math.sqrt(2 * math.pi * d), -low * low / (2 * d), low / d, 1 / d
    s, sign = math.sqrt(d), 1.0 if low > -high else -1.0
    near, far = max(low, -high) / s, min(max(high, -low) / s, 1e150)
    if near > _FAR:
        chance = -math.expm1(-(far - near) * near) / (near * math.sqrt(2 * math.pi))
        return chance, -near * near / 2, sign * near / s, 1 / d
    mass = max((math.erfc(near / math.sqrt(2)) - math.erfc(far / math.sqrt(2))) / 2, 1e-300)
    at_near = math.exp(-near * near / 2) / (mass * math.sqrt(2 * math.pi))
    at_far = math.exp(-far * far / 2) / (mass * math.sqrt(2 * math.pi))
    alpha = at_near - at_far
    beta = alpha * alpha - near * at_near + far * at_far
    return 1.0, math.log(mass), sign * alpha / s, min(max(beta, 0.0), 1.0) / d
