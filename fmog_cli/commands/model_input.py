"""What the commands that put a saved model to work share."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

from threadpoolctl import threadpool_limits

from fmog_cli.commands.console import Console, deliver
from fmog_cli.errors import InputError, refusals_in, suggest
from fmog_cli.inference.missing_parents.audit import audited
from fmog_cli.inference.queries import RowError
from fmog_cli.model.density import Density
from fmog_cli.spec.record import FittedModel
from fmog_cli.storage.atomic import check_writable
from fmog_cli.storage.model_file import load_model
from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.coding import Coder
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.intervention import Intervention
from fmog_cli.tables.reading import read_chunks


def open_model(model: Path, console: Console) -> FittedModel:
    fitted = load_model(model)
    console.warn(str(model), fitted.record.caveats())
    return fitted


def format_for(model: FittedModel, given: TableFormat) -> TableFormat:
    """What was a blank in the model's training table is a blank in every table that it reads."""
    spellings = tuple(dict.fromkeys([*model.missing, *(given.missing or ())]))
    return given.model_copy(update={"missing": spellings or None})


def items(texts: Iterable[str]) -> list[str]:
    """The parts of a flag that can be repeated or have commas."""
    return [item.strip() for text in texts for row in csv.reader(text.splitlines()) for item in row]


def named_once(flag: str, names: Iterable[str], known: Sequence[str]) -> list[str]:
    """The model's spellings of the `names` in a flag."""
    found: list[str] = []
    for name in names:
        matches = [name] if name in known else [own for own in known if own.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InputError(f"{flag}: {name!r} is not a column of the model. {suggest(name, known)}")
        if matches[0] in found:
            raise InputError(f"{flag} names {name!r} twice. Name it once.")
        found += matches
    return found


def named_cells(flag: str, assignments: Iterable[str], density: Density) -> dict[str, str]:
    """The text that a flag has for each column. A name, or a category, may hold an equals sign."""
    names, texts, known = [], [], {name.casefold() for name in density.inputs}
    for item in items(assignments):
        if not (cuts := [at for at, mark in enumerate(item) if mark == "=" and at]):
            raise InputError(f"{flag}: {item!r} gives no column a finite number or a category. Write a=1.5.")
        cut = max(cuts, key=lambda at: (item[:at].strip().casefold() in known, at))
        names.append(item[:cut].strip())
        texts.append(item[cut + 1 :].strip())
    return dict(zip(named_once(flag, names, density.inputs), texts, strict=True))


def intervention_of(do: Iterable[str], density: Density, others: Iterable[str]) -> Intervention:
    cells = named_cells("--do", do, density)
    with refusals_in("--do"):
        return Intervention.of(density, cells, others)


def answer_table(
    answer: Callable[[Density, Chunk, Coder], str],
    model: Path,
    table: Path,
    table_format: TableFormat,
    output: Path | None,
    quiet: bool,
    passes: int = 1,
) -> None:
    """Write the model's `answer` to each chunk of the table. One pass holds one chunk at a time."""
    if output:
        check_writable(output, [model, table])
    console = Console(quiet)
    fitted = open_model(model, console)
    coder = Coder(fitted.density.types)

    def answers() -> Iterator[str]:
        chunks = read_chunks(table, format_for(fitted, table_format))
        with console.progress(None, None, "Rows") as progress:
            for number, own in enumerate(tee(chunks, passes) if passes > 1 else [chunks]):
                for chunk in own:
                    console.note(*chunk.notes if number == 0 else ())
                    try:
                        yield answer(fitted.density, chunk, coder if number == 0 else Coder(coder.types))
                    except RowError as error:
                        raise InputError(f"{chunk.place(error.row)}: {error}") from error
                    progress.update(chunk.n_rows)

    with threadpool_limits(1), audited() as audit:
        deliver(answers(), output)
    console.warn(str(model), audit.warnings())
    console.note(*coder.notes())
