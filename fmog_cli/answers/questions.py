"""A density's answers for tables, or for the chunks of one, as frames, and the checks of what is asked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import product, repeat
from typing import TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fmog_cli.answers.notes import Notes
from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError, listing, refusals_in, suggest
from fmog_cli.inference import prediction, queries
from fmog_cli.inference.average import one_draw
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.model.density import Density
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.spec.record import FittedModel
from fmog_cli.tables.codes import refuse_new_codes
from fmog_cli.tables.coding import coded, coded_labels, decoded, decoded_frame, meaning, rows_named
from fmog_cli.tables.reading import joined
from fmog_cli.tables.table import Column, Table

COPY = "imputation"  # the column that numbers the completed copies of a table

_QUANTILES = (0.05, 0.5, 0.95)

_Array = TypeVar("_Array", Vector, Matrix)
_Table = TypeVar("_Table", bound=Table)
_MOST_COPIES = 1000


class Answers:
    """Every row has the cells that are `given`, and those that `do` sets. `notes` gathers what to tell.

    A refusal starts with the name of its argument, or with what `flags` has for that.
    """

    def __init__(
        self,
        model: FittedModel,
        threads: int = 1,
        *,
        targets: Sequence[str] = (),
        given: Mapping[str, object] = {},
        do: Mapping[str, object] = {},
        flags: Mapping[str, str] = {},
    ) -> None:
        self._model, density, rules = model, model.density, model.ruleset
        self.notes, self._threads, self._given_flag = Notes(), threads, flags.get("given", "given")
        self._inputs, self._cells, self._fixed = rules.table.inputs, dict[str, object](), dict[str, float]()
        with refusals_in(flags.get("targets", "targets")):
            self.targets = _spelled(targets, rules.names)
            for name in filter(density.arrows.covariates.__contains__, self.targets):
                raise InputError(f"{name!r} is a covariate, which has no prediction. Remove it.")
        with refusals_in(self._given_flag):
            self._fix(given, rules)
        with refusals_in(flags.get("do", "do")):
            self._set = self._fix(do, rules)
            for name in filter(rules.derived.__contains__, self._set):
                raise InputError(
                    f"{name!r} follows from other columns by a rule, so it cannot be set alone. Set those, "
                    "or fit again with --rules none."
                )
        self.density = density.intervened(self._set)
        self.rules = replace(rules, arrows=self.density.arrows)
        self._following = [rule.column for rule in rules.deriving if {*rule.sources} & {*self._set}]
        self._plausible = model.roles.plausible if model.roles else {}
        self.notes.idle = [
            name for name in self._set if not (self.density.arrows.descendants([name]) or self._following)
        ]

    def values(self, table: Table, lacking: Sequence[str] = ()) -> Matrix:
        """Of `rules.names`. The table need not have the targets, the fixed columns, or those `lacking`."""
        inputs, types, values = self.rules.names, self.rules.types, self._fixed_rows(table.n_rows)
        unread = (*self.targets, *self._fixed, *lacking, *self.rules.hidden, *self._following)
        names = [name for name in inputs if name not in unread]
        values[:, list(map(inputs.index, names))] = known = coded(table, names, types)
        for name, is_unseen in zip(names, types.is_unseen(names, known).T, strict=True):
            if is_unseen.any():
                self._note_unseen(name, table.columns[table.resolve(name)].labels[is_unseen])
        moved = set(self.density.arrows.descendants(self._set)).intersection(names)
        self.notes.moved |= {name for name in moved if not np.isnan(known[:, names.index(name)]).all()}
        if self.density.arrows.curves:
            beyond = self.density.arrows.beyond(values[:, : len(self.density.inputs)])
            self.notes.beyond |= {name for name, rows in beyond.items() if rows.any()}
            self.notes.n_beyond += int(np.any(list(beyond.values()), axis=0).sum())
        if self.rules.rules:
            ways = self.rules.completions(values)
            self.notes.n_broken += len(np.unique(ways.owners[self.rules.misses(ways.values).any(axis=1)]))
        return values

    def score(self, table: Table, *, rows: bool = True, cells: bool = False) -> pd.DataFrame:
        """The `log_density` of the `rows`, and the p-values `a_p` of the `cells` of each column `a`."""
        values, rules = self.values(table), self.rules
        answers = {"log_density": self._scores(table, values)[0]} if rows else {}
        if cells:
            with _answering(table):
                p_values = prediction.cell_p_values(
                    self.density, values, self._threads, self.notes.audit, rules
                )
                _checked(np.where(np.isnan(values), 1, p_values)[:, : len(self.density.columns)])
            answers |= {f"{name}_p": p_values[:, rules.names.index(name)] for name in rules.table.columns}
        return pd.DataFrame(answers)

    def mean_score(self, table: Table, weights: Vector) -> float:
        """Over the rows that have a modelled cell."""
        scores, is_known = self._scores(table, self.values(table))
        if not weights[is_known].any():
            raise InputError(f"{table.source} is blank in every modelled column. Give rows with values.")
        return float(np.average(scores[is_known], weights=weights[is_known]))

    def impute(
        self,
        tables: Iterable[_Table],
        fill: prediction.Fill | None,
        draws: int | None,
        rng: np.random.Generator,
        sample_weight: Column | None = None,
    ) -> Iterator[tuple[int, _Table, Matrix]]:
        """The number of a copy, from 1, one of the `tables`, and its filled `rules.table.inputs`."""
        fill = _checked_fill(fill, draws)
        if draws:
            chunks = list(tables)
            whole, values = joined(chunks), np.vstack([self._to_fill(table) for table in chunks])
            copies, ends = (
                self._copies(whole, values, rng, sample_weight),
                np.cumsum([t.n_rows for t in chunks]),
            )
            for copy in range(1, draws + 1):
                with _answering(whole):
                    filled = self._as_in_table(next(copies))
                yield from zip(repeat(copy), chunks, np.split(filled, ends), strict=False)
            return
        density = one_draw(self.density, rng) if fill == "draw" else self.density
        for table in tables:
            values = self._to_fill(table)
            with _answering(table):
                if fill == "draw":
                    filled = self._drawn(density, 1, rng, values)
                else:
                    filled = prediction.impute(
                        density, values, self._threads, fill, self.notes.audit, self.rules
                    )
                filled = self._as_in_table(filled)
            yield 1, table, filled

    def predict(self, table: Table, quantiles: Sequence[float] = ()) -> pd.DataFrame:
        """For each target, moments and quantiles of its numbers, and probabilities of its categories."""
        quantiles, values, columns = quantiles or _QUANTILES, self._evidence(table), []
        parts = ["mean", "sd", *_quantile_names(quantiles)]
        n_columns, is_target = len(self.density.columns), np.isin(self.density.columns, self.targets)
        needed = self.density.arrows.needed(values[:, : len(self.density.inputs)], is_target)
        rows = np.flatnonzero(~needed[:, n_columns:].any(axis=1))
        values, self.notes.n_unanswered = values[rows], self.notes.n_unanswered + len(values) - len(rows)
        with _answering(table, rows):
            answer = prediction.predict(
                self.density, values, self.targets, quantiles, self._threads, self.notes.audit, self.rules
            )
            is_skipped = self.rules.skipped(self.rules.solved(values))
            summaries = np.dstack([answer.mean, answer.sd, answer.quantiles])
            for at, name in enumerate(self.targets):
                kind, frames = self.rules.types[name], []
                if not isinstance(kind, Categorical) or kind.numbers is not None:
                    frames.append(_frame(summaries[:, at], f"{name}_", parts))
                if isinstance(kind, Categorical):
                    chances = answer.classes[name]
                    frames.append(decoded(1.0 * chances.argmax(axis=1), kind).to_frame(f"{name}_mode"))
                    frames.append(_frame(chances, f"{name}_p_", kind.categories))
                columns.append(
                    pd.concat(frames, axis=1).mask(
                        pd.Series(is_skipped[:, self.rules.names.index(name)]), axis=0
                    )
                )
        self.notes.n_simulated += int(answer.is_simulated.any(axis=1).sum())
        return pd.concat(columns, axis=1).set_axis(rows).reindex(range(table.n_rows))

    def sample(self, n_draws: int, rng: np.random.Generator, table: Table | None = None) -> pd.DataFrame:
        """`n_draws` rows, or so many for each row of `table`, with its known cells."""
        names, types = self.rules.table.inputs, self.rules.types
        given = self._evidence(table, self._lacking(table)) if table else self._fixed_rows(1)
        with _answering(table) if table else refusals_in(self._given_flag):
            drawn = self._drawn(self.density, n_draws, rng, given)
            values = self._as_in_table(drawn)
        self.notes.n_broken += 0 if table else int(self.rules.misses(drawn).any(axis=1).sum())
        rows = decoded_frame(values, names, types)
        for name, column in zip(names, values.T, strict=True):
            if types[name].categories and (is_new := column <= Categorical.NEW).any():
                labels = np.full(len(given), str(self._cells.get(name)), dtype=object)
                if table and name not in self._cells:
                    labels = table.columns[table.resolve(name)].labels
                rows[name] = rows[name].astype(object).mask(is_new, np.repeat(labels, n_draws))
        return rows

    def _drawn(self, density: Density, n_each: int, rng: np.random.Generator, given: Matrix) -> Matrix:
        return queries.sample(
            density, n_each, rng, given, self.notes.audit, self.rules, self._model.recordings
        )

    def _as_in_table(self, filled: Matrix) -> Matrix:
        _checked(np.where(self.rules.skipped(filled), 0, filled))
        return filled[:, [*map(self.rules.names.index, self.rules.table.inputs)]]

    def _copies(
        self, table: Table, values: Matrix, rng: np.random.Generator, weights: Column | None
    ) -> Iterator[Matrix]:
        """Only a model's known training rows are fitted again."""
        model, notes = self._model, self.notes
        if model.roles:
            from fmog_cli.pipeline.imputation import copies
            from fmog_cli.tables.groups import group_codes
            from fmog_cli.tables.prepare import training_rows

            try:
                rows = training_rows(model, table, sample_weight=weights)
            except InputError:
                pass
            else:
                name = model.roles.groups
                groups = group_codes(table.columns[table.resolve(name)]) if name else None
                yield from copies(
                    model, rows, values, groups, rng, self._threads, notes.audit, notes.of_copies
                )
        notes.is_improper = True
        while True:
            yield self._drawn(one_draw(self.density, rng), 1, rng, values)

    def _to_fill(self, table: Table) -> Matrix:
        self.notes.unfilled.update(
            {name: int(table.columns[name].blanks.sum()) for name in self._others(table)}
        )
        return self._evidence(table)

    def _evidence(self, table: Table, lacking: Sequence[str] = ()) -> Matrix:
        """`values` for answers to follow. A code would mislead those unseen, whereas a score shows it."""
        names = [name for name in self._plausible if name not in (*self.targets, *self._fixed)]
        refuse_new_codes(table, {name: self._plausible[name] for name in names})
        return self.values(table, lacking)

    def _fix(self, cells: Mapping[str, object], rules: RuleSet) -> list[str]:
        names = _spelled(cells, rules.names)
        for name, cell in zip(names, cells.values(), strict=True):
            if name in (*self._fixed, *self.targets):
                raise InputError(f"{name!r} is set, so it cannot also be given or predicted. Name it once.")
            self._cells[name], self._fixed[name] = cell, _coded_cell(name, cell, rules.types[name])
            if rules.types.is_unseen([name], np.array([[self._fixed[name]]])).item():
                self._note_unseen(name, [str(cell)])
        queries.check_declared(
            rules.table, np.array([[self._fixed.get(n, np.nan) for n in rules.table.inputs]])
        )
        return names

    def _fixed_rows(self, n_rows: int) -> Matrix:
        return np.tile([self._fixed.get(name, np.nan) for name in self.rules.names], (n_rows, 1))

    def _note_unseen(self, name: str, labels: Sequence[str]) -> None:
        self.notes.unseen[name] += len(labels)
        self.notes.examples.setdefault(name, labels[0])

    def _others(self, table: Table) -> list[str]:
        """Its columns that the model does not have."""
        matches = set(map(table.match, self._inputs))
        return [name for name in table.names if name not in matches]

    def _lacking(self, table: Table) -> list[str]:
        """The inputs that a table to draw from leaves blank, unless it seems to have misspelt one."""
        lacking = [
            name for name in self.rules.table.inputs if not table.match(name) and name not in self._fixed
        ]
        for other, name in product(self._others(table), lacking):
            if is_misspelling(other, name):
                raise InputError(
                    f"{table.source}: {other!r} is not a column of the model. Did you mean {name!r}? Correct "
                    "its name, or remove the column if it is another."
                )
        if not any(map(table.match, self._inputs)):
            raise InputError(f"{table.source} has no column of the model. Give some of {listing(lacking)}.")
        self.notes.unused = self._others(table) if lacking else []
        return lacking

    def _scores(self, table: Table, values: Matrix) -> tuple[Vector, Mask]:
        """And whether each row has a modelled cell."""
        is_known = self.density.arrows.observed(values).any(axis=1)
        is_known |= ~np.isnan(values[:, len(self.density.inputs) :]).all(axis=1)
        self.notes.n_blank += int(np.count_nonzero(~is_known))
        with _answering(table):
            scores = queries.log_density(self.density, values, self._threads, self.notes.audit, self.rules)
            return _checked(scores), np.asarray(is_known)


@contextmanager
def _answering(table: Table, rows: Indices | None = None) -> Iterator[None]:
    """With one thread for linear algebra, and with its place before the refusal of a row."""
    with threadpool_limits(1), rows_named(table, rows):
        yield


def _frame(answers: Matrix, prefix: str, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(_checked(answers), columns=[prefix + name for name in names])


def _checked(answers: _Array) -> _Array:
    """Refuse answers (n_rows, ...) with a NaN, which would be written as a blank and pass unnoticed."""
    for row, *_ in np.argwhere(np.isnan(answers))[:1]:
        raise queries.RowError(
            "The model's answer is not a number, so none is given. Look for an extreme value in the row. "
            "If there is none, this is a fault in fmog: fit the model again, and report it.",
            int(row),
        )
    return answers


def _spelled(names: Iterable[str], known: Sequence[str]) -> list[str]:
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


def _coded_cell(name: str, cell: object, kind: ColumnType) -> float:
    if isinstance(kind, Categorical):
        values = coded_labels(np.array([str(cell)], dtype=object), kind)
        if np.isnan(kind.places(values)).any():
            hint = suggest(str(cell), (kind.categories[code] for code in kind.seen))
            raise InputError(f"the model has seen no category {str(cell)!r} in {name!r}. {hint}")
        return float(values[0])
    if not (isinstance(number := meaning(str(cell)), float) and np.isfinite(number)):
        raise InputError(f"'{name}={cell}' does not give a column a finite number. Write it as in a=1.5.")
    return number


def _checked_fill(fill: prediction.Fill | None, draws: int | None) -> prediction.Fill:
    """How to fill the blanks, of one copy of a table or of `draws` copies."""
    if draws is None:
        return fill or "mean"
    if not 1 <= draws <= _MOST_COPIES:
        raise InputError(f"draws takes 1 to {_MOST_COPIES} copies, and has {draws}. From 5 to 100 is usual.")
    if fill not in (None, "draw"):
        raise InputError(f"Copies filled with the {fill} would all be the same. Leave out fill, or draws.")
    return "draw"


def _quantile_names(quantiles: Sequence[float]) -> list[str]:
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
