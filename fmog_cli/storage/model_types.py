"""The columns' types, to and from their entries in a model file."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf, isfinite

from fmog_cli.model.columns.categorical import Categorical, Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.model.graph import Graph
from fmog_cli.storage.model_schema import TypeEntry

_NUMBERS = {kind.word: kind for kind in (Continuous, Integer)}
_CATEGORIES: dict[str, type[Categorical]] = {Ordinal.word: Ordinal, Nominal.word: Nominal}


def type_entry(kind: ColumnType) -> TypeEntry:
    if isinstance(kind, Categorical):
        return TypeEntry(
            type=kind.word, categories=kind.categories, counts=kind.counts, thresholds=kind.thresholds
        )
    assert isinstance(kind, Continuous)
    lower, upper, least = (end if isfinite(end) else None for end in (kind.lower, kind.upper, kind.least))
    return TypeEntry(type=kind.word, lower=lower, upper=upper, least=least, declared=kind.is_declared or None)


def types_of(entries: Mapping[str, TypeEntry], n_rows: int) -> Types:
    return Types({name: _column_type(name, entry) for name, entry in entries.items()}, n_rows)


def graph_of_columns(latent: Graph, types: Types, covariates: Sequence[str]) -> Graph:
    """`types.latent_graph` backwards."""
    owners = {
        own: name for name in types.by_name if name not in covariates for own in types.coordinates([name])
    }
    edges = [(owners.get(a, a), owners.get(b, b)) for a, b in latent.edges]
    graph = Graph.of(
        list(dict.fromkeys(owners.get(own, own) for own in latent.nodes)),
        [(a, b) for a, b in edges if a != b],
    )
    if types.latent_graph(graph) != latent or not owners.keys() <= set(latent.nodes):
        raise ValueError("the columns and edges are not those of the types' latent coordinates")
    return graph


def _column_type(name: str, entry: TypeEntry) -> ColumnType:
    if entry.type in _NUMBERS:
        lower = -inf if entry.lower is None else entry.lower
        upper = inf if entry.upper is None else entry.upper
        least = -inf if entry.least is None else entry.least
        if max(lower, least) >= upper:
            raise ValueError(f"the bounds of {name!r} do not rise")
        if entry.type == Integer.word and any(isfinite(end) and end % 1 for end in (lower, upper)):
            raise ValueError(f"the bounds of {name!r} are not whole numbers")
        return _NUMBERS[entry.type](lower, upper, bool(entry.declared), least)
    kind = _CATEGORIES[entry.type](entry.categories or (), entry.counts or (), entry.thresholds or ())
    if not (len({*kind.categories}) == len(kind.categories) == len(kind.counts) and len(kind.seen) > 1):
        raise ValueError(f"{name!r} needs distinct categories with a count each, and two that were seen")
    lengths = [1] * (kind.n_coordinates - 1) + [len(kind.seen) - kind.n_coordinates]
    if list(map(len, kind.thresholds)) != lengths or any(a >= b for a, b in pairwise(kind.thresholds[-1])):
        raise ValueError(f"the thresholds of {name!r} do not part its categories")
    return kind
