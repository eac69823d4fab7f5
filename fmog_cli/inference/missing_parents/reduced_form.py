"""Blank parents substituted out of their children's equations, which is exact where those are linear.

With B the arrows that leave the blank parents, Y = Y B + R + E gives Y = (R + E) inv(I - B). The other
regressors R are known, and in each configuration the new errors E inv(I - B) are Gaussian again. They depend
on the levels of every component that the arrows touch, so those components become one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.base import Marginals, Visitor
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.missing_parents.patterns import by_pattern
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Exact, Mixture
from fmog_cli.model.regression import Regression
from fmog_cli.parallel import consecutive

_MOST_CELLS = 2**22  # in the joined configurations' covariances, and in the work on one share of rows


def reduced_form(solver: DensityEngines, parents: Mask, children: Mask) -> DensityEngines | None:
    """Without the arrows from `parents` to `children`, both (n_columns,). The last engine is the joined one.

    It is None if a margin or a type bends the arrows, or if there are too many configurations to list.
    """
    density, names = solver.density, np.array(solver.density.columns)
    touched = set(density.types.coordinates(names[parents | children].tolist()))
    joined = {own: mixture for own, mixture in density.components.items() if touched.intersection(own)}
    own = density.positions(name for coordinates in joined for name in coordinates)
    kinds = [density.types[name] for name in names[density.types.owners(density.columns)[own]]]
    of_parents = [density.types[name] for name in names[parents]]
    if (
        touched & density.margins.keys()
        or not all(isinstance(kind, Continuous) for kind in kinds)
        or not all(kind.is_plain for kind in of_parents if isinstance(kind, Continuous))
        or not all(isinstance(mixture.inference, Exact) for mixture in joined.values())
        or prod(mixture.pool.layout.n_configs for mixture in joined.values()) * len(own) ** 2 > _MOST_CELLS
    ):
        return None
    regression, paths = _substituted(density, parents, children)
    scaling = replace(density.scaling, centre=density.scaling.centre @ paths)
    standard_paths = (paths * scaling.scale[:, None] / scaling.scale)[np.ix_(own, own)]
    engines = [part for part in solver.engines if part[0][0] not in own]
    engines.append((own, _Listed.of(list(joined.values()), standard_paths)))
    return DensityEngines(replace(density, regression=regression, scaling=scaling), engines, solver.threads)


def _substituted(density: Density, parents: Mask, children: Mask) -> tuple[Regression, Matrix]:
    """The regression that is left, and inv(I - B) over the coordinates."""
    assert density.regression
    arrows, coefficients = density.arrows, density.regression.coefficients.copy()
    owners, mask = arrows.types.owners(arrows.columns), arrows.mask()
    direct = np.zeros((len(owners), len(owners)))
    for parent in filter(parents.__getitem__, arrows.order()[::-1]):
        term, heirs = arrows.sources.searchsorted(parent), children & mask[parent]
        direct[owners.searchsorted(parent)] = coefficients[term] * children[owners]
        coefficients[term, children[owners]] = 0
        mask[:, heirs] |= mask[:, [parent]]
        mask[parent, heirs] = False
    paths = np.asarray(np.linalg.inv(np.eye(len(owners)) - direct), dtype=np.float64)
    regressors = {
        child: tuple(arrows.inputs[at] for at in np.flatnonzero(own))
        for child, own in zip(arrows.columns, mask.T, strict=True)
    }
    return Regression(replace(arrows, parents=regressors), coefficients @ paths), paths


class _Given(NamedTuple):
    """Some `rows` with the same m blanks, and each configuration's answer for them."""

    rows: Indices
    log_joint: Matrix  # (n_configs, n_rows)
    means: Stack  # (n_configs, n_rows, m)
    roots: Stack  # (n_configs, m, m), the Cholesky factors of the covariances


@dataclass(frozen=True)
class _Listed:
    """An `Engine` for a list of Gaussians, and for cells that are points or blanks."""

    log_prior: Vector
    means: Matrix
    covariances: Stack

    @classmethod
    def of(cls, mixtures: Sequence[Mixture], paths: Matrix) -> Self:
        """The independent `mixtures` side by side, times `paths`."""
        layouts = [mixture.pool.layout for mixture in mixtures]
        configs = np.indices([layout.n_configs for layout in layouts]).reshape(len(layouts), -1)
        log_prior, means, covariances = (np.zeros((configs.shape[1], *paths.shape[:n])) for n in range(3))
        blocks = np.split(paths, np.cumsum([layout.n_vars for layout in layouts])[:-1])
        for mixture, config, block in zip(mixtures, configs, blocks, strict=True):
            own_means, own_covariances = mixture.pool.gaussians(mixture.pool.layout.all_levels())
            log_prior += mixture.indicators.log_prior()[config]
            means += (own_means @ block)[config]
            covariances += (block.T @ own_covariances @ block)[config]
        return cls(log_prior, means, covariances)

    def log_density(self, cells: Cells, threads: int = 1) -> Vector:
        scores = np.empty(len(cells))
        for given in self._given(cells):
            scores[given.rows] = logsumexp(given.log_joint, axis=0)
        return scores

    def conditionals(self, cells: Cells, visit: Visitor, threads: int = 1) -> None:
        for rows, log_joint, means, roots in self._given(cells):
            weights, sds = softmax(log_joint, axis=0)[:, :, None], np.linalg.norm(roots, axis=2)[:, None]
            visit(rows, Marginals(*np.broadcast_arrays(weights, means, sds)))

    def sample(self, cells: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        drawn = np.repeat(cells.lower[:, None], n_draws, axis=1)
        for rows, log_joint, means, roots in self._given(cells):
            for at, (row, posterior) in enumerate(zip(rows, softmax(log_joint, axis=0).T, strict=True)):
                configs = rng.choice(len(posterior), n_draws, p=posterior)
                noise = rng.standard_normal((n_draws, 1, roots.shape[1]))
                drawn[row][:, np.isnan(cells.lower[row])] = means[configs, at] + np.vecdot(
                    roots[configs], noise
                )
        return drawn.reshape(-1, self.means.shape[1])

    def _given(self, cells: Cells) -> Iterator[_Given]:
        """With the known cells first, one Cholesky factor has their whitening, the gains and the rest."""
        for is_blank, alike in by_pattern(cells.is_blank):
            order, k = np.argsort(is_blank, kind="stable"), np.count_nonzero(~is_blank)
            roots = np.asarray(np.linalg.cholesky(self.covariances[:, order[:, None], order]), np.float64)
            whiten = np.linalg.inv(roots[:, :k, :k]).mT
            log_heights = self.log_prior + np.log(np.einsum("cii->ci", whiten) / np.sqrt(2 * np.pi)).sum(
                axis=1
            )
            for rows in (alike[at] for at in consecutive(len(alike), _MOST_CELLS // self.means.size)):
                white = (cells.lower[rows][:, ~is_blank] - self.means[:, None, ~is_blank]) @ whiten
                means = self.means[:, None, is_blank] + white @ roots[:, k:, :k].mT
                yield _Given(
                    rows, log_heights[:, None] - np.vecdot(white, white) / 2, means, roots[:, k:, k:]
                )
