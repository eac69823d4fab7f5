"""The names, cells and settings that a user asks with, checked against a model."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from difflib import SequenceMatcher

import numpy as np

from fmog_cli.errors import InputError, suggest
from fmog_cli.inference.prediction import Fill
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.tables.coding import coded_labels, meaning

MAX_COPIES = 1000


def spelled(names: Iterable[str], known: Sequence[str]) -> list[str]:
    """The model's spellings of the `names`, which may differ in case."""
    spellings: list[str] = []
    for name in names:
        matches = [name] if name in known else [one for one in known if one.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InputError(f"{name!r} is not a column of the model. {suggest(name, known)}")
        if matches[0] in spellings:
            raise InputError(f"it names {name!r} twice. Name it once.")
        spellings += matches
    return spellings


def is_misspelling(name: str, of: str) -> bool:
    """Whether the names differ by a slip of the hand. Digits or a first letter tell real names apart."""
    a, b = (re.sub(r"[\W_]", "", text.casefold()) for text in (name, of))
    likeness = SequenceMatcher(None, a, b).ratio()
    n_slips = round((1 - likeness) * len(a + b))  # letters that are in only one of them
    is_alike = likeness >= 0.9 or (likeness > 0.65 and n_slips <= 3 and a[0] == b[0])
    return is_alike and re.findall(r"\d+", a) == re.findall(r"\d+", b)


def coded_cell(name: str, cell: object, kind: ColumnType) -> float:
    if isinstance(kind, Categorical):
        values = coded_labels(np.array([str(cell)], dtype=object), kind)
        if np.isnan(kind.places(values)).any():
            hint = suggest(str(cell), (kind.categories[code] for code in kind.seen))
            raise InputError(f"the model has seen no category {str(cell)!r} in {name!r}. {hint}")
        return float(values[0])
    if not (isinstance(number := meaning(str(cell)), float) and np.isfinite(number)):
        raise InputError(f"'{name}={cell}' does not give a column a finite number. Write it as in a=1.5.")
    return number


def checked_fill(fill: Fill | None, draws: int | None) -> Fill:
    """How to fill the blanks, of one copy of a table or of `draws` copies."""
    if draws is None:
        return fill or "mean"
    if not 1 <= draws <= MAX_COPIES:
        raise InputError(f"draws takes 1 to {MAX_COPIES} copies, and has {draws}. From 5 to 100 is usual.")
    if fill not in (None, "draw"):
        raise InputError(f"Copies filled with the {fill} would all be the same. Leave out fill, or draws.")
    return "draw"


def quantile_names(quantiles: Sequence[float]) -> list[str]:
    """Percentages with two digits before the point, so that they sort: q02.5, q50."""
    names = []
    for quantile in quantiles:
        if not 0 < quantile < 1:
            raise InputError(f"The quantile {quantile:g} is not between 0 and 1. Write 2.5% as 0.025.")
        percent = Decimal(f"{quantile:.15g}").scaleb(2)
        if (name := f"q{'0' * (percent < 10)}{percent:f}") in names:
            raise InputError(f"The quantile {quantile:g} is asked for twice. Name it once.")
        names.append(name)
    return names
