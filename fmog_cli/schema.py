"""The base of every record that is read from a user's config or file, and the wording of its faults."""

from itertools import pairwise
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from fmog_cli.errors import InputError, suggest

_TAGS = ("[all]", "[each]", "[auto]", "[key]")  # what pydantic adds to a place, and no user wrote
_PRIOR_TAGS = (("prior", "experts"), ("prior", "shrinkage"))
_PLAINER = {
    "missing": "This key is required. Add it.",
    "too_short": "Too few entries",
    "too_long": "Too many entries",
    "model_type": "Input should be a mapping of keys to values",
    "dict_type": "Input should be a mapping of keys to values",
    "tuple_type": "Input should be a list, such as [a, b]",
    "path_type": "Input should be a path",
    "union_tag_invalid": "The kind should be shrinkage or experts",
    "int_parsing": "Input should be a whole number",
    "float_parsing": "Input should be a number",
}


class Schema(BaseModel):
    """Frozen, with no unknown keys and no infinite or undefined numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                context = {"key": key, "hint": suggest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "Unknown key '{key}'. {hint}", context)
        return data


_Settings = TypeVar("_Settings", bound=Schema)


def validated(schema: type[_Settings], prefix: str = "", /, **arguments: object) -> _Settings:
    """An argument that is None is left out. A refusal names the faulty one, after the `prefix`."""
    try:
        return schema.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, keys_of(fault)))
        raise InputError(f"{prefix}{place}: {cause_of(fault)}" if place else cause_of(fault)) from None


def keys_of(fault: ErrorDetails) -> tuple[str | int, ...]:
    """The keys that lead to a fault, as the user wrote them."""
    steps = pairwise(("", *fault["loc"]))
    return tuple(key for before, key in steps if key not in _TAGS and (before, key) not in _PRIOR_TAGS)


def cause_of(fault: ErrorDetails) -> str:
    message = _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    given = "nothing" if fault["input"] is None else f"{fault['input']!r:.80}"
    return message if message.endswith((".", "?")) else f"{message}, but found {given}."
