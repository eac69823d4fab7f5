"""The columns' types and rules, to and from their entries in a model file."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import isfinite

from fmog_cli.model.columns.categorical import Categorical, Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rules import Skip
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.storage.model_schema import RulesEntry, TypeEntry

_ENDS = ("lower", "upper", "least", "most")
_NUMBERS = {kind.word: kind for kind in (Continuous, Integer)}
_CATEGORIES: dict[str, type[Categorical]] = {Ordinal.word: Ordinal, Nominal.word: Nominal}


def type_entry(kind: ColumnType) -> TypeEntry:
    if isinstance(kind, Categorical):
        return TypeEntry(
            type=kind.word, categories=kind.categories, counts=kind.counts, thresholds=kind.thresholds
        )
    assert isinstance(kind, Continuous)
    ends = {key: end for key in _ENDS if isfinite(end := getattr(kind, key))}
    return TypeEntry(type=kind.word, declared=kind.is_declared or None, **ends)


def types_of(entries: Mapping[str, TypeEntry], n_rows: int) -> Types:
    return Types({name: _column_type(name, entry) for name, entry in entries.items()}, n_rows)


def rules_entry(rules: RuleSet) -> RulesEntry:
    types = {name: type_entry(kind) for name, kind in rules.derived_types.by_name.items()}
    return RulesEntry.model_validate({"columns": rules.columns, "types": types, "exact": rules.rules})


def rules_of(entry: RulesEntry, arrows: Arrows) -> RuleSet:
    rules = RuleSet(arrows, entry.exact, entry.columns, types_of(entry.types, 0))
    if sorted(rules.names) != sorted((*entry.columns, *arrows.covariates, *rules.hidden)):
        raise ValueError("the rules' columns are not those that are modelled or derived")
    for rule in entry.exact:
        if rule.column not in rules.names or not {*rule.sources} <= {*arrows.inputs}:
            raise ValueError(f"the rule for {rule.column!r} names a column that the model does not have")
        n_categories = 2 if isinstance(rule, Skip) else len(rules.types[rule.column].categories)
        if n_categories and not {*getattr(rule, "outputs", [-1])} <= {*range(n_categories)}:
            raise ValueError(f"the rule for {rule.column!r} gives what is none of its categories")
    return rules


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
        ends = entry.model_dump(include={*_ENDS}, exclude_none=True)
        numbers = _NUMBERS[entry.type](is_declared=bool(entry.declared), **ends)
        if max(numbers.lower, numbers.least) >= min(numbers.upper, numbers.most):
            raise ValueError(f"the bounds of {name!r} do not rise")
        if entry.type == Integer.word and any(end % 1 for key, end in ends.items() if key != "least"):
            raise ValueError(f"the bounds of {name!r} are not whole numbers")
        return numbers
    kind = _CATEGORIES[entry.type](entry.categories or (), entry.counts or (), entry.thresholds or ())
    if not (len({*kind.categories}) == len(kind.categories) == len(kind.counts) and len(kind.seen) > 1):
        raise ValueError(f"{name!r} needs distinct categories with a count each, and two that were seen")
    lengths = [1] * (kind.n_coordinates - 1) + [len(kind.seen) - kind.n_coordinates]
    if list(map(len, kind.thresholds)) != lengths or any(a >= b for a, b in pairwise(kind.thresholds[-1])):
        raise ValueError(f"the thresholds of {name!r} do not part its categories")
    return kind
