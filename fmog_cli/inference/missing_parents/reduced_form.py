"""Blank parents substituted out of their children's equations, which is exact where those are linear.

With B the arrows that leave the blank parents, Y = Y B + R + E gives Y = (R + E) inv(I - B). The other
regressors R are known, and in each configuration the new errors E inv(I - B) are Gaussian again. They depend
on the levels of every component that the arrows touch, so those components become one.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from fmog_cli.arrays import Mask, Matrix
from fmog_cli.inference.dense.engine import DenseEngine
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Exact, Mixture
from fmog_cli.model.regression import Regression

_MOST_CELLS = 2**22  # in the joined configurations' covariances


def reduced_form(direct: DensityEngines, parents: Mask, children: Mask) -> DensityEngines | None:
    """Without the arrows from `parents` to `children`, both (n_columns,). The last engine is the joined one.

    It is None if a margin, a curve or a type bends the arrows, or if the configurations are too many.
    """
    density, names = direct.density, np.array(direct.density.columns)
    touched = set(density.types.coordinates(names[parents | children].tolist()))
    joined = {group: mixture for group, mixture in density.components.items() if touched.intersection(group)}
    at = density.positions(name for group in joined for name in group)
    kinds = [density.types[name] for name in names[direct.owners[at]]]
    of_parents = [density.types[name] for name in names[parents]]
    if (
        touched & {*density.margins, *density.arrows.curves}
        or not all(isinstance(kind, Continuous) for kind in kinds)
        or not all(kind.is_plain for kind in of_parents if isinstance(kind, Continuous))
        or not all(isinstance(mixture.inference, Exact) for mixture in joined.values())
        or prod(mixture.pool.layout.n_configs for mixture in joined.values()) * len(at) ** 2 > _MOST_CELLS
    ):
        return None
    regression, paths = _substituted(density, parents, children)
    scaling = replace(density.scaling, centre=density.scaling.centre @ paths)
    standard_paths = (paths * scaling.scale[:, None] / scaling.scale)[np.ix_(at, at)]
    engines = [part for part in direct.engines if part[0][0] not in at]
    engines.append((at, _joined(list(joined.values()), standard_paths)))
    return DensityEngines(replace(density, regression=regression, scaling=scaling), engines, direct.threads)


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
        child: tuple(arrows.inputs[at] for at in np.flatnonzero(is_regressor))
        for child, is_regressor in zip(arrows.columns, mask.T, strict=True)
    }
    return Regression(replace(arrows, parents=regressors), coefficients @ paths), paths


def _joined(mixtures: Sequence[Mixture], paths: Matrix) -> DenseEngine:
    """For the independent `mixtures` side by side, times `paths`."""
    layouts = [mixture.pool.layout for mixture in mixtures]
    configs = np.indices([layout.n_configs for layout in layouts]).reshape(len(layouts), -1)
    log_prior, means, covariances = (np.zeros((configs.shape[1], *paths.shape[:n])) for n in range(3))
    blocks = np.split(paths, np.cumsum([layout.n_vars for layout in layouts])[:-1])
    for mixture, config, block in zip(mixtures, configs, blocks, strict=True):
        its_means, its_covariances = mixture.pool.gaussians(mixture.pool.layout.all_levels())
        log_prior += mixture.indicators.log_prior()[config]
        means += (its_means @ block)[config]
        covariances += (block.T @ its_covariances @ block)[config]
    return DenseEngine.of_gaussians(log_prior, means, covariances)
