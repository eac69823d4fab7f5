"""YAML as plain data that remembers where each key was written.

Scalars stay text, and the schema says which are numbers. So `1e-3` is a number where one is wanted, and
`NO`, `on` and `010` are names where names are.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fmog_cli.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # with aliases expanded
MAX_DEPTH = 20

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # which no path or file can hold

Keys = tuple[str | int, ...]


@dataclass
class Source:
    """Nested dicts, lists and strings, with the place that each path of keys came from."""

    data: dict[str, Any] = field(default_factory=dict)
    places: dict[Keys, str] = field(default_factory=dict)

    def place(self, keys: Keys) -> str:
        """Where the value at `keys` was written, or else the nearest thing that holds it."""
        nearest = (self.places[keys[:n]] for n in range(len(keys), -1, -1) if keys[:n] in self.places)
        return next(nearest, "The command line")

    def set(self, keys: tuple[str, ...], value: Any, place: str) -> None:
        holder = self.data
        for depth, key in enumerate(keys[:-1], start=1):
            if not isinstance(holder.get(key), dict):
                holder[key], self.places[keys[:depth]] = {}, place
            holder = holder[key]
        holder[keys[-1]] = value
        self.places = {known: at for known, at in self.places.items() if known[: len(keys)] != keys}
        self.places[keys] = place

    def assign(self, assignment: str) -> None:
        """Apply `dotted.key=value`, whose value is YAML."""
        place = f"--set {assignment}"
        dotted, equals, text = assignment.partition("=")
        if not (dotted and equals):
            raise InputError(f"{place}: expected dotted.key=value, such as models.fmog.k=3.")
        self.set(self._split(dotted), _Reader(place).read(text), place)

    def _split(self, dotted: str) -> tuple[str, ...]:
        """Cut at the dots, except those inside a key that is already there, such as the dataset `run.2`."""
        keys: list[str] = []
        holder: Any = self.data
        while dotted:
            known = [key for key in holder if f"{dotted}.".startswith(f"{key}.")]
            keys.append(max(known, key=len, default=dotted.partition(".")[0]))
            dotted = dotted[len(keys[-1]) + 1 :]
            holder = holder[keys[-1]] if isinstance(holder.get(keys[-1]), dict) else {}
        return tuple(keys)


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the config {path}: {error.strerror}. `fmog init DIR` writes examples."
        ) from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config. Is it a table?")
    reader = _Reader(str(path))
    data = reader.read(content)
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a config: it needs keys such as `datasets:`. See `fmog init DIR`.")
    return Source(data, reader.places | {(): str(path)})


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.places: dict[Keys, str] = {}
        self._n_values = 0

    def read(self, content: str | bytes) -> Any:
        try:
            root = yaml.compose(content, yaml.BaseLoader)
            return root and self._plain(root, ())
        except yaml.MarkedYAMLError as error:
            place = self._place(error.problem_mark)
            raise InputError(
                f"{place}: invalid YAML ({error.problem}). Check indents, brackets and quotes."
            ) from error
        except yaml.YAMLError as error:
            raise InputError(f"{self.origin} is not plain text. Save it as UTF-8.") from error
        except RecursionError as error:
            raise self._too_large() from error

    def _plain(self, node: yaml.Node, keys: Keys) -> Any:
        self._n_values += 1
        if self._n_values > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise self._too_large()
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        assert isinstance(node, yaml.ScalarNode)
        if _NOT_TEXT.search(node.value):
            raise InputError(
                f"{self._place(node.start_mark)}: {node.value!a:.80} is not text. Remove the escape."
            )
        in_list = bool(keys) and isinstance(keys[-1], int)
        return None if node.value in ("", "~", "null") and not node.style and not in_list else node.value

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            key, place = key_node.value, self._place(key_node.start_mark)
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be a plain name. Put it in quotes.")
            if key in mapping:
                raise InputError(f"{place}: the key {key!r} is repeated. Keep one of them.")
            self.places[*keys, key] = place
            mapping[key] = self._plain(value, (*keys, key))
        return self._merged(mapping, keys) if "<<" in mapping else mapping

    def _merged(self, mapping: dict[str, Any], keys: Keys) -> dict[str, Any]:
        """With what `<<` names: one mapping or a list, of which the earlier win. Its own keys win first."""
        named, inherited = mapping.pop("<<"), dict[str, Any]()
        for other in named if isinstance(named, list) else [named]:
            if not isinstance(other, dict):
                raise InputError(
                    f"{self.places[*keys, '<<']}: << merges mappings only. Write <<: *a, or <<: [*a, *b]."
                )
            inherited |= {key: value for key, value in other.items() if key not in inherited}
        return inherited | mapping

    def _place(self, mark: yaml.Mark | None) -> str:
        return f"{self.origin}, line {mark.line + 1}" if mark else self.origin

    def _too_large(self) -> InputError:
        return InputError(
            f"{self.origin} is past the limits for a config: {MAX_VALUES:,} values, nested {MAX_DEPTH} deep. "
            "Check its aliases and brackets."
        )
