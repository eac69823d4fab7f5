"""What a command line asks for, gathered into one validated config."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fmog_cli.errors import InputError
from fmog_cli.experiment.config import Config, kind_named
from fmog_cli.experiment.yaml_source import Source, read_source
from fmog_cli.schema import cause_of, keys_of
from fmog_cli.spec.roles import Roles
from fmog_cli.structure.learnt import IndependenceSettings
from fmog_cli.tables.format import AUTOMATIC, STDIN, TableFormat

_MOST_FAULTS = 5
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zip)$", re.IGNORECASE)
MAX_MODELS = 1000

_Axes = dict[tuple[str, ...], list[Any]]  # the values at each path of keys


class Request:
    """A table or a config, and what overrides it: first the `flags`, by their keys, then each `--set`."""

    def __init__(
        self,
        table: Path | None = None,
        config: Path | None = None,
        assignments: Sequence[str] = (),
        table_format: TableFormat = AUTOMATIC,
        **flags: Any,
    ) -> None:
        self.config, self.assignments, self.table_format = config, assignments, table_format
        self.flags = {key: value for key, value in flags.items() if value is not None}
        if table and not config:
            name = "stdin" if table == STDIN else Path(_COMPRESSED.sub("", table.name)).stem
            self.source = Source({"datasets": {name or "table": {"path": table}}})
        elif config and not table:
            self.source = read_source(config)  # only once, since it may be a pipe
            _anchor_paths(self.source, config.parent)
        else:
            raise InputError("Give either a TABLE or --config CONFIG.")


def load_config(request: Request, default_models: Sequence[str] = ("fmog",)) -> Config:
    source = deepcopy(request.source)
    source.data.setdefault("models", dict.fromkeys(default_models))
    _apply_flags(source, request.flags, request.table_format.model_dump(exclude_none=True))
    for assignment in request.assignments:
        source.assign(assignment)
    _expand_grids(source)
    try:
        return Config.model_validate(source.data)
    except ValidationError as error:
        faults = error.errors()[:_MOST_FAULTS]
        raise InputError("\n".join(_describe(fault, source) for fault in faults)) from error


def _anchor_paths(source: Source, folder: Path) -> None:
    """Make the paths that the config holds relative to its own folder."""
    datasets = [dataset for _, dataset in _sections(source, "datasets")]
    graphs = [holder.get("graph") for holder in (source.data, *datasets)]
    for holders, key in ((datasets, "path"), (graphs, "file")):
        for holder in holders:
            if isinstance(holder, dict) and isinstance(holder.get(key), str):
                holder[key] = folder / os.path.expanduser(holder[key])  # noqa: PTH111 (it never raises)


def _apply_flags(source: Source, flags: Mapping[str, Any], saved_as: Mapping[str, Any]) -> None:
    """A flag holds for every dataset, and for every model that has its key."""

    def put(section: tuple[str, ...], keys: Iterable[str], values: Mapping[str, Any] = flags) -> None:
        for key in filter(values.__contains__, keys):
            source.set((*section, key), values[key], f"--{key.replace('_', '-')}")

    put((), ["seed", "folds"])
    if "groups" in flags and flags.get("no_groups"):
        raise InputError("Give either --groups or --no-groups.")
    for name, _ in _sections(source, "datasets"):
        if flags.get("no_groups"):
            source.set(("datasets", name, "groups"), False, "--no-groups")
        if "graph" in flags:
            source.set(("datasets", name, "graph"), {"file": flags["graph"]}, "--graph")
        put(("datasets", name), Roles.model_fields)
        put(("datasets", name, "format"), saved_as, saved_as)
        put(("datasets", name, "graph"), IndependenceSettings.model_fields)
    for name, model in _sections(source, "models"):
        kind = model.get("kind", kind_named(name))
        if "k" in flags and kind != "gaussian" and (flags["k"] != "auto" or kind == "fmog"):
            source.set(("models", name, "k"), flags["k"], "-k")
        put(("models", name), ["time_limit"])


def _sections(source: Source, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The named entries under `key`. Those of another shape are left for the schema to refuse."""
    entries = source.data.get(key)
    for name, entry in entries.items() if isinstance(entries, dict) else ():
        if isinstance(entry, dict | None):
            yield name, entry or {}


def _describe(fault: ErrorDetails, source: Source) -> str:
    keys, message = keys_of(fault), cause_of(fault)
    place = source.place((*keys, fault["ctx"]["key"]) if fault["type"] == "unknown_key" else keys)
    return ": ".join(filter(None, (place, ".".join(map(str, keys)), message)))


def _expand_grids(source: Source) -> None:
    """A model with lists for settings stands for many: `m: {k: [2, 3]}` becomes `m k=2` and `m k=3`."""
    if not isinstance(given := source.data.get("models"), dict):
        return
    models: dict[str, Any] = {}
    for name, settings in given.items():
        axes = dict(_lists(settings, ())) if isinstance(settings, dict) else {}
        place, size = f"{source.place(('models', name))}: models.{name}", prod(map(len, axes.values()))
        if size == 0:
            raise InputError(f"{place}: an empty list leaves no model. Give it a value, or remove its key.")
        if len(models) + size > MAX_MODELS:
            raise InputError(
                f"{place}: this makes {len(models) + size:,} models, and the limit is {MAX_MODELS:,}. "
                "Use shorter lists, or split the config."
            )
        places = {keys[2:]: at for keys, at in source.places.items() if axes and keys[:2] == ("models", name)}
        for label, model in _points(name, settings, axes) if axes else [(name, settings)]:
            if label in models:
                raise InputError(f"{place}: the model {label!r} comes twice. Keep one.")
            models[label] = model
            source.places |= {("models", label, *keys): at for keys, at in places.items()}
    source.data["models"] = models


def _lists(settings: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key, value in settings.items():
        if isinstance(value, list):
            yield (*above, key), value
        elif isinstance(value, dict):
            yield from _lists(value, (*above, key))


def _points(name: str, settings: dict[str, Any], axes: _Axes) -> Iterator[tuple[str, dict[str, Any]]]:
    for values in product(*axes.values()):
        model, words = {"kind": kind_named(name)} | deepcopy(settings), [name]
        for keys, value in zip(axes, values, strict=True):
            Source(model).set(keys, value, name)
            words.append(f"{'.'.join(keys)}={_spelt(value)}")
        yield " ".join(words), model


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_spelt(inner)}" for key, inner in value.items()) + "}"
    return str(value)
