"""The columns' types as a user writes them."""

import csv
from collections.abc import Iterable, Mapping, Set
from math import isfinite
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, field_validator, model_validator

from fmog_cli.errors import suggest
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.schema import Schema

TypeName = Literal["continuous", "integer", "ordinal", "nominal"]

OTHERS = "*"  # stands for the columns that are not named, if those are to be continuous

_OTHER_NAMES = {"binary": "nominal", "boolean": "nominal", "categorical": "nominal", "count": "integer"}


class TypeSettings(Schema):
    """One column's type. A bare word stands for `{type: word}`."""

    type: TypeName
    lower: float | None = None
    upper: float | None = None
    categories: tuple[str, ...] | None = None

    @classmethod
    def of(cls, kind: ColumnType) -> Self:
        """The settings that give this type again."""
        if not isinstance(kind, Continuous):
            return cls.model_validate({"type": kind.word, "categories": kind.categories})
        lower, upper = (bound if isfinite(bound) else None for bound in (kind.lower, kind.upper))
        return cls.model_validate({"type": kind.word, "lower": lower, "upper": upper})

    @property
    def is_categorical(self) -> bool:
        return self.type in ("ordinal", "nominal")

    @field_validator("type", mode="before")
    @classmethod
    def _known_type(cls, word: Any) -> Any:
        if word not in get_args(TypeName):
            meant = _OTHER_NAMES.get(str(word).lower())
            hint = f"Use {meant}." if meant else suggest(str(word), get_args(TypeName))
            raise ValueError(f"Unknown type {word!r}. {hint}")
        return word

    @field_validator("categories", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping | Set)
        return tuple(map(str, given)) if is_list else given

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        bounds = [bound for bound in (self.lower, self.upper) if bound is not None]
        if self.is_categorical and bounds:
            raise ValueError(f"The type {self.type} has no bounds. Remove them, or use integer.")
        if not self.is_categorical and self.categories is not None:
            raise ValueError(f"The type {self.type} has no categories. Remove them, or use ordinal.")
        if len(bounds) == 2 and bounds[0] >= bounds[1]:
            raise ValueError(
                f"The bounds {bounds[0]:g} and {bounds[1]:g} do not rise. Put lower below upper."
            )
        if self.type == "integer" and not all(bound.is_integer() for bound in bounds):
            raise ValueError("The bounds of an integer column are whole numbers. Round them.")
        if self.categories is not None and not 2 <= len({*self.categories}) == len(self.categories):
            raise ValueError("List two or more categories, each of them once.")
        return self


def written(types: Types, names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The named columns' types in full, as a config would give them."""
    return {name: TypeSettings.of(types[name]).model_dump(mode="json", exclude_none=True) for name in names}


def _by_column(given: Any) -> Any:
    """From `auto`, `continuous` or `a=ordinal,b=nominal`, or a mapping."""
    if isinstance(given, str):
        items = [item.strip() for row in csv.reader(given.splitlines()) for item in row]
        items = [f"{OTHERS}={item}" if item == "continuous" else item for item in items]
        pairs = [item.rpartition("=") for item in items if item != "auto"]
        if not (items and all(name for name, _, _ in pairs)):
            raise ValueError("Input should be auto or continuous, or name types, as in a=ordinal,b=nominal")
        given = {name.strip(): word.strip() for name, _, word in pairs}
        if len(given) < len(pairs):
            raise ValueError("Input should name each column once")
    if isinstance(given, Mapping):
        return {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in given.items()}
    return {} if given is None else given


# The columns that are not named are `auto`, so `auto` itself names none.
NamedTypes = Annotated[dict[str, TypeSettings], BeforeValidator(_by_column)]
