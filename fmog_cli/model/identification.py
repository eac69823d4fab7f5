"""Which coefficients of a mixed graph the covariances of its columns determine.

The errors are E = V (I - B), and a graph says that Cov(E_i, E_j) = 0 wherever it has no edge. Every other
covariance is free. So the Jacobian of the Gaussian moments in all the parameters has full rank exactly when
the Jacobian of those zeros in B has. That rank is the same at almost every point, and a random one is taken.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import null_space

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows

_ZERO = 1e-9


@dataclass(frozen=True)
class Moments:
    """A linear model with random parameters, whose variables are the terms. A covariate is its own error."""

    sources: Indices  # (n_terms,) the input that gives each
    is_arrow: Mask  # (n_terms, n_terms) from the row to the column
    is_unrelated: Mask  # (n_terms, n_terms) the errors that the graph makes independent
    with_errors: Matrix  # (n_terms, n_terms) Cov(V_row, E_column)
    with_terms: Matrix  # (n_terms, n_terms) Cov(V_row, V_column)

    @classmethod
    def of(cls, arrows: Arrows, graph: Graph) -> Self:
        sources, rng = arrows.sources, np.random.default_rng(0)
        among, n_terms, padding = np.ix_(sources, sources), len(sources), (0, len(arrows.covariates))
        is_arrow = np.pad(arrows.mask(), ((0, 0), padding))[among]
        is_edge = np.pad(graph.subgraph(arrows.columns).support(), padding)[among]
        slopes = is_arrow * rng.uniform(0.5, 1.5, is_arrow.shape) / np.sqrt(np.maximum(is_arrow.sum(0), 1))
        slopes *= rng.choice([-1, 1], is_arrow.shape)
        errors = np.triu(is_edge * rng.uniform(0.5, 1.5, is_edge.shape), 1)
        errors = errors + errors.T
        errors += np.diag(errors.sum(axis=0) + 1)
        paths = np.linalg.inv(np.eye(n_terms) - slopes)
        is_covariate = sources >= len(arrows.columns)
        is_unrelated = ~is_edge & ~np.outer(is_covariate, is_covariate)
        scale = np.sqrt(np.diag(paths.T @ errors @ paths))
        with_errors = (paths / scale).T @ errors
        return cls(sources, is_arrow, is_unrelated, _tidy(with_errors), _tidy(with_errors @ paths / scale))

    @property
    def is_confounded(self) -> Mask:
        """(n_terms, n_terms), the arrows whose tail depends on the error of their head."""
        return np.asarray(self.is_arrow & (self.with_errors != 0))


def confounded(arrows: Arrows, graph: Graph) -> list[tuple[str, str]]:
    """The arrows, as (parent, child), whose coefficients least squares would get wrong."""
    return _named(arrows, *np.nonzero(Moments.of(arrows, graph).is_confounded))


def unidentified(arrows: Arrows, graph: Graph) -> list[tuple[str, str]]:
    """The arrows, as (parent, child), whose coefficients can change and leave every moment as it was.

    A graph with no edge beside an arrow has none (Brito and Pearl, 2002).
    """
    if not any(map(arrows.joins, graph.edges)):
        return []
    moments = Moments.of(arrows, graph)
    tails, heads = np.nonzero(moments.is_arrow)
    first, second = np.nonzero(np.triu(moments.is_unrelated))
    is_moved = np.isin(first, heads) | np.isin(second, heads)
    first, second = first[is_moved, None], second[is_moved, None]
    jacobian = (first == heads) * moments.with_errors[tails, second]
    jacobian += (second == heads) * moments.with_errors[tails, first]
    square = np.linalg.qr(np.vstack([jacobian, np.zeros(len(tails))]), mode="r")
    is_free = np.linalg.norm(null_space(square, rcond=_ZERO), axis=1) > np.sqrt(_ZERO)
    return _named(arrows, tails[is_free], heads[is_free])


def _named(arrows: Arrows, tails: Indices, heads: Indices) -> list[tuple[str, str]]:
    """Arrows between terms, as those between their inputs."""
    pairs = zip(arrows.sources[tails], arrows.sources[heads], strict=True)
    return list(dict.fromkeys((arrows.inputs[tail], arrows.inputs[head]) for tail, head in pairs))


def _tidy(covariances: Matrix) -> Matrix:
    """With exact zeros where arithmetic has left noise."""
    return np.where(np.abs(covariances) > _ZERO, covariances, 0.0)
