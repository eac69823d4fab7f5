"""Where importance sampling looks for the blank parents of some rows.

A category is drawn from a table. The numbers are then drawn around the answer that Gaussian errors would
give, one after another, each from Student's t with two degrees of freedom, whose tails are heavier than any
model's. The weights of one round move the tables and the numbers' centre and spread for the next.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density

_EVEN_SHARE = 0.2  # of a table, which is spread over all the categories
_LEAST_KEPT, _KEPT_DRAWS = 0.05, 5.0  # the last round's spread counts for this share, or as so many draws


@dataclass(frozen=True)
class Proposal:
    """For the rows `values`. The d `numbers` are -errors @ `gains`, plus `roots` times white noise.

    Those errors are taken with the numbers at zero, and only where they are `used`.
    """

    density: Density
    error_means: Vector
    values: Matrix  # (n_rows, n_inputs)
    tables: dict[int, Matrix]  # (n_rows, n_categories) for each categorical column
    numbers: Indices
    used: Mask  # (n_rows, n_coordinates)
    gains: Stack  # (n_rows, n_coordinates, d)
    roots: Stack  # (n_rows, d, d)
    centres: Stack  # (n_rows, 1, d) of the white noise
    spreads: Stack  # (n_rows, d, d) its covariance

    @classmethod
    def of(cls, density: Density, moments: tuple[Vector, Matrix], values: Matrix, columns: Indices) -> Self:
        """The errors, which have these `moments`, are linear in the numbers, so least squares finds those."""
        tables = dict[int, Matrix]()
        for column in columns.tolist():
            if isinstance(kind := density.types[density.columns[column]], Categorical):
                counts = np.tile(kind.counts, (len(values), 1))
                tables[column] = _evened(counts / sum(kind.counts), counts > 0)
        numbers = np.setdiff1d(columns, list(tables)).astype(np.int64)
        at, cells = density.types.owners(density.columns).searchsorted(numbers), density.arrows.cells(values)
        used = np.isfinite(cells.upper - cells.lower) & ~cells.is_category
        used[:, at] = True

        assert density.regression
        identity, terms = np.eye(used.shape[1]), density.arrows.sources.searchsorted(numbers)
        slopes = used[:, :, None] * (identity[at] - density.regression.coefficients[terms]).T
        covariances = np.where(used[:, :, None] & used[:, None], _definite(moments[1]), identity)
        pulls = np.linalg.solve(covariances, slopes)
        left = np.linalg.inv(slopes.mT @ pulls)
        roots = np.asarray(np.linalg.cholesky(left), dtype=np.float64)
        centres, spreads = np.zeros((len(values), 1, len(at))), np.eye(len(at)) + np.zeros_like(left)
        return cls(density, moments[0], values, tables, numbers, used, pulls @ left, roots, centres, spreads)

    def draw(self, uniforms: Stack) -> tuple[Stack, Matrix, Stack]:
        """Completed rows, their log chances and white noise, from `uniforms` (n_rows, n_draws, n_blank)."""
        completed = np.repeat(self.values[:, None], uniforms.shape[1], axis=1)
        log_chances = np.zeros(uniforms.shape[:2])
        for at, (column, table) in enumerate(self.tables.items(), len(self.numbers)):
            bounds = np.cumsum(table, axis=1)[:, None]
            codes = np.argmax(uniforms[..., [at]] * bounds[..., -1:] < bounds, axis=2)
            completed[..., column] = codes
            log_chances += np.log(np.take_along_axis(table, codes, axis=1))

        noise, spread_roots = _quantile(uniforms[..., : len(self.numbers)]), np.linalg.cholesky(self.spreads)
        white = self.centres + noise @ spread_roots.mT
        widths = np.einsum("rii->ir", self.roots @ spread_roots)
        completed[..., self.numbers] = 0
        errors = self._errors(completed if self.tables else completed[:, :1])
        latent = white @ self.roots.mT - errors @ self.gains
        for at, column in enumerate(self.numbers.tolist()):
            completed[..., column], log_chance = _decoded(
                self.density, column, latent[..., at], noise[..., at], widths[at, :, None]
            )
            log_chances += log_chance
        return completed, log_chances, white

    def adapted(self, completed: Stack, white: Stack, weights: Matrix) -> Self:
        """Moved towards the draws of a round, whose `weights` (n_rows, n_draws) sum to 1 in each row."""
        tables = dict[int, Matrix]()
        for column, table in self.tables.items():
            is_code = completed[..., [column]] == range(table.shape[1])
            tables[column] = _evened((weights[:, None] @ is_code)[:, 0], table > 0)
        centres = weights[:, None] @ white
        scatter = (white - centres).mT @ (weights[..., None] * (white - centres))
        kept = np.maximum(_KEPT_DRAWS / (_KEPT_DRAWS + 1 / np.vecdot(weights, weights)), _LEAST_KEPT)
        spreads = scatter + kept[:, None, None] * (self.spreads - scatter)
        return replace(self, tables=tables, centres=centres, spreads=spreads)

    def _errors(self, completed: Stack) -> Stack:
        density, rows = self.density, completed.reshape(-1, completed.shape[2])
        errors = rows[:, density.types.owners(density.columns)] - density.offsets(rows)
        centred = errors.reshape(*completed.shape[:2], -1) - self.error_means
        return np.where(self.used[:, None], centred, 0)


def _evened(table: Matrix, is_seen: Mask) -> Matrix:
    return np.asarray((1 - _EVEN_SHARE) * table + _EVEN_SHARE * is_seen / is_seen[0].sum())


def _definite(covariance: Matrix) -> Matrix:
    """A budgeted mixture's need not be, and then its diagonal is raised."""
    sds = np.sqrt(np.diag(covariance))
    least = float(np.linalg.eigvalsh(covariance / np.outer(sds, sds))[0])
    return np.asarray(covariance + max(-2 * least, 0) * np.diag(sds**2))


def _decoded(
    density: Density, column: int, latent: Matrix, noise: Matrix, width: Matrix
) -> tuple[Matrix, Matrix]:
    """The cells that `latent` = centre + `width` `noise` gives, and their log density or log probability."""
    kind = density.types[density.columns[column]]
    values = kind.decode(latent.reshape(-1, 1))
    cells = kind.encode(values)
    low, high = (noise + (ends.reshape(latent.shape) - latent) / width for ends in (cells.lower, cells.upper))
    chances = np.where(low == high, (2 + noise**2) ** -1.5 / width, _cdf(high) - _cdf(low))
    return values.reshape(latent.shape), np.log(np.maximum(chances, 1e-300))


def _quantile(chance: Stack) -> Stack:
    return np.asarray((2 * chance - 1) / np.sqrt(2 * chance * (1 - chance)))


def _cdf(t: Matrix) -> Matrix:
    return np.asarray((1 + np.sin(np.arctan(t / np.sqrt(2)))) / 2)
