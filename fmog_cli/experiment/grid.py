"""A grid: a model with lists for settings stands for one model for each combination of their values."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from math import prod
from typing import Any

from fmog_cli.errors import InputError
from fmog_cli.experiment.config import kind_named
from fmog_cli.experiment.yaml_source import Source

MAX_MODELS = 1000

_Axes = dict[tuple[str, ...], list[Any]]  # the values at each path of keys


def expand_grids(source: Source) -> None:
    """Replace `m: {k: [2, 3]}` by the models `m k=2` and `m k=3`."""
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
