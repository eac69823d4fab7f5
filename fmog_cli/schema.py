"""The base of every record that is read from a user's config or file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from fmog_cli.errors import suggest


class Schema(BaseModel):
    """Frozen, with no unknown keys and no infinite or undefined numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                context = {"key": key, "hint": suggest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "Unknown key '{key}'. {hint}", context)
        return data
