"""The last check of a model's answers, and the notes that go with them."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.inference.prediction import Fill
from fmog_cli.inference.queries import RowError

COPY = "imputation"  # the column that numbers the completed copies of a table
MAX_COPIES = 1000

_Answers = TypeVar("_Answers", Vector, Matrix)


def checked_answers(answers: _Answers) -> _Answers:
    """Refuse answers (n_rows, ...) with a NaN, which would be written as a blank and pass unnoticed."""
    for row, *_ in np.argwhere(np.isnan(answers))[:1]:
        raise RowError(
            "The model's answer is not a number, so none is given. Look for an extreme value in the row. "
            "If there is none, this is a fault in fmog: fit the model again, and report it.",
            int(row),
        )
    return answers


def checked_fill(fill: Fill | None, draws: int | None) -> Fill:
    """How to fill the blanks, of one copy of a table or of `draws` copies."""
    if draws is None:
        return fill or "mean"
    if not 1 <= draws <= MAX_COPIES:
        raise InputError(f"draws takes 1 to {MAX_COPIES} copies, and has {draws}. From 5 to 100 is usual.")
    if fill not in (None, "draw"):
        raise InputError(f"Copies filled with the {fill} would all be the same. Leave out fill, or draws.")
    return "draw"


def blank_row_notes(n_rows: int) -> list[str]:
    note = (
        f"Rows that are blank in every modelled column score 0 (rows: {n_rows:,}). That says nothing about "
        "the model, so leave them out of any mean."
    )
    return [note] if n_rows else []


def unfilled_notes(n_blanks: Mapping[str, int]) -> list[str]:
    """`n_blanks` counts the blanks in each column that the model does not have."""
    columns = [f"{name} ({count:,})" for name, count in n_blanks.items() if count]
    note = (
        f"Blanks remain in columns that the model does not have: {listing(columns)}. To fill them, fit "
        "a model that has them, with --types auto or --columns."
    )
    return [note] if columns else []


def simulation_notes(n_rows: int) -> list[str]:
    note = (
        f"Some answers come from seeded draws, since a parent is blank or a target (rows: {n_rows:,}). They "
        "are approximate, but reruns agree. They are exact where every parent is known."
    )
    return [note] if n_rows else []
