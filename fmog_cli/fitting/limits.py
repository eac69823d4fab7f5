"""The limits on the size of a connected component. Each raises a `SizeError` with its remedy."""

from collections.abc import Callable

from fmog_cli.errors import InputError
from fmog_cli.fitting.arrangement import MAX_COVARIANCES, Arrangement, covariances_at_once
from fmog_cli.inference.particles.engine import MAX_CELLS
from fmog_cli.inference.tree.engine import MAX_CONFIGS
from fmog_cli.model.mixture import MAX_LISTED
from fmog_cli.spec.candidate import Candidate

MAX_FITTED_ENTRIES = 600
_MOST_SAMPLED = 3000  # means and covariances, since the sampler's metric is dense
_MOST_ITERATED = 20_000  # covariances, where conjugate gradients take a dense preconditioner's place

Limit = Callable[[Arrangement, Candidate], None]

_FEWER_LEVELS = "a smaller k: -k 1 for all columns, or k: {column: 1} for some."


def entries(arranged: Arrangement, _: Candidate) -> None:
    _check(arranged, arranged.layout.n_entries, "levels in all", MAX_FITTED_ENTRIES, _FEWER_LEVELS)


def edges(arranged: Arrangement, _: Candidate, most: int = MAX_COVARIANCES) -> None:
    _check(arranged, len(arranged.graph.edges), "edges", most, "a stricter test (--alpha).")


def listed(arranged: Arrangement, _: Candidate) -> None:
    remedy = f"{_FEWER_LEVELS} Or, for kind: fmog with init: auto, use inference: budgeted."
    _check(arranged, arranged.layout.n_configs, "configurations", MAX_LISTED, remedy)


def tree(arranged: Arrangement, candidate: Candidate, most: int = _MOST_ITERATED) -> None:
    edges(arranged, candidate, most)
    remedy = (
        f"{_FEWER_LEVELS} Or, for kind: fmog with init: auto and algorithm: direct, use inference: particles."
    )
    _check(arranged, arranged.layout.n_configs, "configurations", MAX_CONFIGS, remedy)
    _check(arranged, covariances_at_once(arranged.graph, arranged.layout), "covariances", most, remedy)


def swept(arranged: Arrangement, _: Candidate) -> None:
    remedy = f"{_FEWER_LEVELS} Or, for kind: fmog, use inference: particles."
    _check(arranged, arranged.layout.n_configs, "configurations with discrete cells", MAX_LISTED, remedy)


def lvm(arranged: Arrangement, candidate: Candidate) -> None:
    tree(arranged, candidate, MAX_COVARIANCES)
    arranged.graph.cliques()


def particles(arranged: Arrangement, candidate: Candidate) -> None:
    if (candidate.particles or 0) > (most := MAX_CELLS // arranged.layout.n_entries**2):
        raise SizeError(
            f"need too much memory for {candidate.particles:,} particles. Use a budget of at most {most:,}."
        )


def sampled(arranged: Arrangement, _: Candidate) -> None:
    layout, remedy = arranged.layout, "a smaller k, or remove estimator: bayes."
    n_parameters = layout.n_entries + layout.n_covariances(arranged.graph.support())
    _check(arranged, layout.n_configs, "configurations", MAX_CONFIGS, remedy)
    _check(arranged, n_parameters, "parameters", _MOST_SAMPLED, remedy)


class SizeError(InputError):
    """Reads `PROBLEM. Use REMEDY` after the columns' names, which a component knows only as coordinates."""


def _check(arranged: Arrangement, count: int, noun: str, most: int, remedy: str) -> None:
    if count > most:
        raise SizeError(
            f"have {count:,} {noun}, and the limit is {most:,}. Use fewer columns (--columns) or {remedy}"
        )
