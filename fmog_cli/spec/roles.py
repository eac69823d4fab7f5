"""What each column of a table is for: as a user asks, and as a model file remembers."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from fmog_cli.schema import Schema
from fmog_cli.spec.types import OTHERS, NamedTypes, TypeSettings

Copies = Literal["keep", "drop"]
Rules = Literal["auto", "none"]


class Roles(Schema):
    """A config's dataset, the flags and Python's arguments all fill this. The cells settle what is open."""

    columns: tuple[str, ...] | None = None
    target: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    types: NamedTypes = Field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    parents: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    steps: dict[str, PositiveFloat] = Field(default_factory=dict)
    groups: str | Literal[False] | None = None  # False if the rows are independent, whatever they seem
    frequencies: str | None = None
    weights: str | None = None
    copies: Copies | None = None
    rules: Rules = "auto"

    @property
    def of_rows(self) -> list[str]:
        """The columns that group or weigh the rows, and so are never modelled."""
        return [name for name in (self.groups, self.frequencies, self.weights) if name]

    @property
    def is_continuous(self) -> bool:
        """Whether numbers are continuous and unbounded unless their type is named."""
        return self.types.get(OTHERS) == TypeSettings(type="continuous")

    def spelt(self, spelling: Callable[[str], str]) -> Self:
        """With each column's name in that `spelling`."""

        def respelt(names: Any) -> Any:
            if isinstance(names, dict):
                return {respelt(name): respelt(value) for name, value in names.items()}
            if isinstance(names, tuple):
                return tuple(map(respelt, names))
            return spelling(names) if isinstance(names, str) else names

        changes = {
            key: respelt(getattr(self, key))
            for key in Roles.model_fields.keys() - {"types", "copies", "rules"}
        }
        types = {
            name if name == OTHERS and self.is_continuous else spelling(name): kind
            for name, kind in self.types.items()
        }
        return self.replace(**changes, types=types)

    @field_validator("groups", mode="before")
    @classmethod
    def _false_as_text(cls, given: Any) -> Any:
        return False if given in ("false", "False", "FALSE") else given

    @field_validator("target", mode="before")
    @classmethod
    def _one_as_list(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.target and self.columns is not None:
            raise ValueError("target names the columns to model, as columns does. Give only one of them.")
        if self.frequencies is not None and self.weights is not None:
            raise ValueError(
                "Rows take frequencies or sampling weights, and not both. If a row stands for several that "
                "each have a weight, multiply the two columns and give that as weights."
            )
        return self


class TrainingRoles(Schema):
    """The roles that a model's training table had, besides those that its density shows.

    `times` is the column of dates that ordered the rows, and `left_out` says why each other one had no part.
    `types` are as they were asked for. Outside its `plausible` range, a column's -999 is taken for a code.
    """

    target: tuple[str, ...] = ()
    groups: str | None = None
    frequencies: str | None = None
    weights: str | None = None
    copies: Copies | None = None
    rules: Literal["none"] | None = None
    times: str | None = None
    types: NamedTypes = Field(default_factory=dict)
    steps: dict[str, PositiveFloat] = Field(default_factory=dict)
    left_out: dict[str, str] = Field(default_factory=dict)
    plausible: dict[str, tuple[float, float]] = Field(default_factory=dict)
