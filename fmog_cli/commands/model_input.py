"""What the commands that put a saved model to work share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fmog_cli.answers.questions import Answers
from fmog_cli.commands.console import Console, deliver
from fmog_cli.errors import InputError
from fmog_cli.spec.record import FittedModel
from fmog_cli.storage.atomic import check_writable
from fmog_cli.storage.model_file import load_model
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.reading import read_chunks
from fmog_cli.tables.table import Chunk
from fmog_cli.tables.writing import csv_text

_FLAGS = {"targets": "--target", "given": "--given", "do": "--do"}
_ITEM = re.compile(r'(?:(?<![^\s,=])"(?:[^"]|"")*"|[^,\n])+')  # up to a comma that no quotes enclose


def format_for(model: FittedModel, given: TableFormat) -> TableFormat:
    """What was a blank in the model's training table is a blank in every table that it reads."""
    spellings = tuple(dict.fromkeys([*model.missing, *(given.missing or ())]))
    return given.replace(missing=spellings or None)


def answer_table(
    write: Callable[[Answers, Iterator[Chunk]], Iterable[str]],
    model: Path,
    table: Path | None,
    table_format: TableFormat,
    output: Path | None,
    console: Console,
    jobs: int = 1,
    target: Sequence[str] | None = None,
    given: Sequence[str] = (),
    do: Sequence[str] = (),
) -> None:
    """Deliver what `write` makes of the model's answers and the table's chunks, and then the notes."""
    if output:
        check_writable(output, filter(None, [model, table]))
    fitted = load_model(model)
    console.warn(str(model), fitted.record.caveats())
    targets = [_unquoted(item) for text in target or () for item in _ITEM.findall(text) or [""]]
    if target is not None and not (targets := targets or [*(fitted.roles.target if fitted.roles else ())]):
        raise InputError(f"{model} was fitted with no target. Name the columns to predict with --target.")
    answers = Answers(
        fitted,
        jobs,
        targets=targets,
        given=_cells("--given", given, fitted.ruleset.names),
        do=_cells("--do", do, fitted.ruleset.names),
        flags=_FLAGS,
    )

    def chunks(path: Path) -> Iterator[Chunk]:
        with console.progress(None, None, "Rows") as progress:
            for chunk in read_chunks(path, format_for(fitted, table_format)):
                console.note(*chunk.notes)
                yield chunk
                progress.update(chunk.n_rows)

    deliver(write(answers, chunks(table) if table else iter(())), output)
    console.warn(str(model), answers.notes.warnings())
    console.note(*answers.notes.remarks())


def answer_rows(ask: Callable[[Answers, Chunk], pd.DataFrame], **flags: Any) -> None:
    """Deliver as one CSV what `ask` gives for each chunk."""
    answer_table(
        lambda answers, chunks: (csv_text(ask(answers, one), header=one.is_first) for one in chunks), **flags
    )


def _cells(flag: str, texts: Iterable[str], inputs: Sequence[str]) -> dict[str, str]:
    """The text that a flag has for each column. A name, or a category, may hold an equals sign or a comma."""
    cells, known = dict[str, str](), {name.casefold() for name in inputs}
    for text in texts:
        name = None
        for item in _ITEM.findall(text):
            whole = _unquoted(item)
            if cuts := [at for at, mark in enumerate(whole) if mark == "=" and at]:
                cut = max(cuts, key=lambda at: (_unquoted(whole[:at]).casefold() in known, at))
                if (name := _unquoted(whole[:cut])) in cells:
                    raise InputError(f"{flag} names {name!r} twice. Name it once.")
                cells[name] = _unquoted(whole[cut + 1 :])
            elif name is None:
                raise InputError(
                    f"{flag}: {whole!r} gives no column a finite number or a category. Write a=1.5."
                )
            else:  # the shell has taken the quotes from c="a,b"
                cells[name] += f",{item.rstrip()}"
    return cells


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', text.strip())
    return quoted[1].replace('""', '"') if quoted else text.strip()
