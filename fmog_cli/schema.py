"""The base of every record that is read from a user's config or file."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Frozen, with no unknown keys and no infinite or undefined numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
