"""What a command line asks for, gathered into one validated config."""

import os
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fmog_cli.errors import InputError
from fmog_cli.experiment.config import Config, kind_named
from fmog_cli.experiment.grid import expand_grids
from fmog_cli.experiment.yaml_source import Source, read_source
from fmog_cli.schema import cause_of, keys_of
from fmog_cli.spec.roles import Roles
from fmog_cli.structure.learnt import IndependenceSettings
from fmog_cli.tables.csv.decoding import STDIN
from fmog_cli.tables.format import AUTOMATIC, TableFormat

_MOST_FAULTS = 5
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zip)$", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """A table or a config, and what overrides it: first the flags, then each `--set`."""

    table: Path | None = None
    config: Path | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    types: str | None = None
    groups: str | None = None
    no_groups: bool = False
    frequencies: str | None = None
    weights: str | None = None
    copies: str | None = None
    covariates: tuple[str, ...] | None = None
    seed: int | None = None
    test: str | None = None
    alpha: float | None = None
    correction: str | None = None
    joint: bool | None = None
    stability: int | None = None
    graph: Path | None = None
    k: str | None = None
    time_limit: float | None = None
    folds: int | None = None
    assignments: tuple[str, ...] = ()
    table_format: TableFormat = AUTOMATIC

    @cached_property
    def source(self) -> Source:
        """Read once, since a config may be a pipe."""
        if self.table and not self.config:
            name = "stdin" if self.table == STDIN else Path(_COMPRESSED.sub("", self.table.name)).stem
            return Source({"datasets": {name or "table": {"path": self.table}}})
        if self.config and not self.table:
            source = read_source(self.config)
            _anchor_paths(source, self.config.parent)
            return source
        raise InputError("Give either a TABLE or --config CONFIG.")


def load_config(request: Request, default_models: Sequence[str] = ("fmog",)) -> Config:
    source = deepcopy(request.source)
    source.data.setdefault("models", dict.fromkeys(default_models))
    _apply_flags(source, request)
    for assignment in request.assignments:
        source.assign(assignment)
    expand_grids(source)
    try:
        return Config.model_validate(source.data)
    except ValidationError as error:
        raise InputError(
            "\n".join(_describe(fault, source) for fault in error.errors()[:_MOST_FAULTS])
        ) from error


def _anchor_paths(source: Source, folder: Path) -> None:
    """Make the paths that the config holds relative to its own folder."""
    datasets = [dataset for _, dataset in _sections(source, "datasets")]
    graphs = [holder.get("graph") for holder in (source.data, *datasets)]
    for holders, key in ((datasets, "path"), (graphs, "file")):
        for holder in holders:
            if isinstance(holder, dict) and isinstance(holder.get(key), str):
                holder[key] = folder / os.path.expanduser(holder[key])  # noqa: PTH111 (it never raises)


def _apply_flags(source: Source, request: Request) -> None:
    """A flag holds for every dataset, and for every model that has its key."""
    for key in ("seed", "folds"):
        if (value := getattr(request, key)) is not None:
            source.set((key,), value, f"--{key}")
    if request.groups is not None and request.no_groups:
        raise InputError("Give either --groups or --no-groups.")
    for name, _ in _sections(source, "datasets"):
        if request.no_groups:
            source.set(("datasets", name, "groups"), False, "--no-groups")
        for key in Roles.model_fields:
            if (value := getattr(request, key, None)) is not None:
                source.set(("datasets", name, key), value, f"--{key}")
        for key, value in request.table_format.model_dump(exclude_none=True).items():
            source.set(("datasets", name, "format", key), value, f"--{key}")
        if request.graph is not None:
            source.set(("datasets", name, "graph"), {"file": request.graph}, "--graph")
        for key in IndependenceSettings.model_fields:
            if (value := getattr(request, key)) is not None:
                source.set(("datasets", name, "graph", key), value, f"--{key}")
    for name, model in _sections(source, "models"):
        kind = model.get("kind", kind_named(name))
        if request.k is not None and kind != "gaussian" and (request.k != "auto" or kind == "fmog"):
            source.set(("models", name, "k"), request.k, "-k")
        if request.time_limit is not None:
            source.set(("models", name, "time_limit"), request.time_limit, "--time-limit")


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
