"""The exact rules of a table, which hold outside its density.

A column that a rule derives is not in the density. Dummies are derived from a *hidden* nominal column, which
the density has and no table does. `values` (n_rows, n_names) have the density's inputs and then the derived
columns, coded by their types and with NaN at blanks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.columns.categorical import Categorical, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.recording import midpoints
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.model.rules import Equation, Lookup, Rule, Skip

_Rows = TypeVar("_Rows", bound=Rows)


class Completions(NamedTuple):
    """Ways to fill in the sources of some rows, each of which is one of the `owners`, in rising order.

    The density of a row is the sum over its ways of exp(log_weights) times the density of their inputs.
    """

    owners: Indices
    values: Matrix
    log_weights: Vector

    def take(self, at: Indices | Mask) -> Self:
        return type(self)(*(part[at] for part in self))  # type: ignore[arg-type]


# Gives each completion several in its place, with the cells of a mask like their values drawn.
Drawer = Callable[[Completions, Mask], tuple[Completions, Indices]]


@dataclass(frozen=True)
class RuleSet:
    """`arrows` are the density's, and `columns` are the modelled ones of the table, in its order."""

    arrows: Arrows
    rules: tuple[Rule, ...] = ()
    columns: tuple[str, ...] = ()
    derived_types: Types = Types()  # noqa: RUF009 (it is frozen)

    @cached_property
    def deriving(self) -> list[Rule]:
        return [rule for rule in self.rules if not isinstance(rule, Skip)]

    @cached_property
    def derived(self) -> tuple[str, ...]:
        return tuple(rule.column for rule in self.deriving)

    @cached_property
    def involved(self) -> list[str]:
        return [name for rule in self.rules for name in (rule.column, *rule.sources)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.arrows.inputs + self.derived

    @cached_property
    def types(self) -> Types:
        return replace(self.arrows.types, by_name={**self.arrows.types.by_name, **self.derived_types.by_name})

    @cached_property
    def table(self) -> Arrows:
        """The arrows as the table has them: with the derived columns, and without the hidden ones."""
        columns = self.columns or self.arrows.columns
        kept = {name: kind for name, kind in self.types.by_name.items() if name not in self.hidden}
        return replace(self.arrows, columns=columns, types=replace(self.types, by_name=kept))

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        return tuple(name for name in self.arrows.columns if self.columns and name not in self.columns)

    @cached_property
    def _of_categories(self) -> list[Lookup]:
        return [r for r in self.rules if isinstance(r, Lookup) and self.types[r.sources[0]].categories]

    def wordings(self) -> list[str]:
        wordings = []
        for rule in self.rules:
            source, kind = rule.sources[0], self.types[rule.sources[0]]
            if isinstance(rule, Equation):
                wordings.append(rule.formula)
            elif isinstance(rule, Skip) and isinstance(kind, Categorical):
                labels = np.take(kind.categories, kind.seen)[rule.derive(seen_numbers(kind)[:, None]) == 1]
                wordings.append(f"{rule.column} is blank where {source} is {listing(labels.tolist())}")
            elif isinstance(rule, Skip):
                wordings.append(f"{rule.column} is blank where {source} is at its least")
            elif rule.column in (dummies := self._dummies(source)):
                wordings.append(f"{listing(dummies)} are the dummies of one column, {source}")
            else:
                wordings.append(f"{rule.column} is looked up from {source}")
        return list(dict.fromkeys(wordings))

    def _dummies(self, source: str) -> list[str]:
        rules = [r for r in self._of_categories if r.sources[0] == source and source in self.hidden]
        return [r.column for r in rules if r in self.deriving and sorted(r.outputs)[-2:] == [0, 1]]

    def notes(self, source: str) -> list[str]:
        note = (
            f"{source}: these rules hold in every training row, so answers obey them: "
            f"{'; '.join(self.wordings())}. To drop them, add --rules none (in Python, rules=)."
        )
        return [note] if self.rules else []

    def graph(self, modelled: Graph) -> Graph:
        """That of the table's columns, where one that is derived has its sources and their neighbours."""
        if not self.derived:
            return modelled
        roots = {rule.column: rule.sources for rule in self.deriving}
        feeds = np.array([np.isin(modelled.nodes, roots.get(name, name)) for name in self.columns])
        pairs = np.argwhere(np.triu(feeds @ modelled.support() @ feeds.T, 1))
        return Graph.of(self.columns, [(self.columns[a], self.columns[b]) for a, b in pairs])

    def laid_out(self, rows: Rows) -> Matrix:
        """The `values` of a table's rows."""
        values = np.full((len(rows.values), len(self.names)), np.nan)
        for name, cells in zip(rows.arrows.inputs, rows.values.T, strict=True):
            at, kind = self.names.index(name), rows.arrows.types[name]
            values[:, at] = cells if self.types[name].categories else numbers(kind, cells)
        return values

    def reduced(self, rows: _Rows) -> _Rows:
        """A table's rows as the density takes them. To solve for skips' gates would count only open ones."""
        if not self.rules:
            return rows
        solved = replace(self, rules=tuple(self.deriving)).solved(self.laid_out(rows))
        return replace(rows, arrows=self.arrows, values=self.inputs(solved))

    def inputs(self, values: Matrix) -> Matrix:
        return values[:, : len(self.arrows.inputs)]

    def solved(self, values: Matrix) -> Matrix:
        """With each blank that the rules leave one value for filled in."""
        owners, completed, _ = self.completions(values)
        is_settled = (np.bincount(owners)[owners] == 1) & ~self.misses(completed).any(axis=1)
        solved = values.copy()
        solved[owners[is_settled]] = completed[is_settled]
        return solved

    def is_new_source(self, values: Matrix) -> Mask:
        """Like `values`, true at the new words from which something is to be looked up."""
        names = [rule.sources[0] for rule in self._of_categories if not isinstance(rule, Skip)]
        return np.asarray((values == Categorical.NEW) & np.isin(self.names, names))

    def misses(self, values: Matrix) -> Matrix:
        """(n_rows, n_rules), each `Rule.misses`."""
        each = [rule.misses(*self._parts(rule, values)) for rule in self.rules]
        return np.reshape(each, (len(self.rules), len(values))).T

    def skipped(self, values: Matrix) -> Mask:
        """Like `values`, true where a cell must be blank. A question that is skipped skips no other."""
        is_skipped, asked = np.zeros(values.shape, dtype=np.bool_), values.copy()
        skippable = {rule.column for rule in self.rules if isinstance(rule, Skip)}
        for rule in sorted(self.rules, key=lambda rule: not skippable.isdisjoint(rule.sources)):
            at, rows = self.names.index(rule.column), rule.blanks(self._parts(rule, asked)[0])
            is_skipped[rows, at], asked[rows, at] = True, np.nan
        return is_skipped

    def follow_ups(self) -> dict[int, list[int]]:
        """The places of the questions that each gate may skip, by its own."""
        places = dict[int, list[int]]()
        for rule in self.rules:
            if isinstance(rule, Skip):
                places.setdefault(self.names.index(rule.sources[0]), []).append(self.names.index(rule.column))
        return places

    def settled(self, values: Matrix, is_free: Mask) -> Matrix:
        """With the derived blanks filled, within their bounds, and free sources moved to obey the rules."""
        values = values.copy()
        for rule in self.deriving:
            kind, cells = self.types[rule.column], values[:, self.names.index(rule.column)]
            derived = rule.derive(self._parts(rule, values)[0])
            np.copyto(cells, derived if kind.categories else cells_of(kind, derived), where=np.isnan(cells))
            self._mend(rule, values, is_free)
        return values

    def finished(self, given: Matrix, filled: Matrix) -> Matrix:
        """With the cells that were `given` as they were, and with blanks for skipped questions."""
        filled = np.where(np.isnan(given), filled, given)
        return np.where(self.skipped(filled), given, filled)

    def completions(
        self, values: Matrix, wanted: Mask | None = None, draw: Drawer | None = None
    ) -> Completions:
        """For the blank sources of each column that is known, or is derived and `wanted`.

        Categories that are looked up are listed. The last blank of an equation is solved for, and any others
        are drawn, or with no `draw` left blank. Only the ways that break the fewest rules are kept.
        """
        is_open = ~np.isnan(values)
        if wanted is not None:
            is_open[:, len(self.arrows.inputs) :] |= wanted[:, len(self.arrows.inputs) :]
        ways = Completions(np.arange(len(values)), values.copy(), np.zeros(len(values)))
        lookups = self._of_categories
        for source in dict.fromkeys(rule.sources for rule in lookups):
            ways = self._listed(ways, [rule for rule in lookups if rule.sources == source], is_open)
        faults, others = np.zeros(len(ways.owners)), [rule for rule in self.rules if rule not in lookups]
        for rule in sorted(others, key=lambda rule: len(rule.sources)):
            at, is_source = self.names.index(rule.column), np.isin(self.names, rule.sources)
            is_free = np.isnan(ways.values) & is_source & is_open[ways.owners, at, None]
            is_last = is_free & (is_free.cumsum(axis=1) == is_free.sum(axis=1, keepdims=True))
            is_last &= ~np.isnan(ways.values[:, [at]]) & isinstance(rule, Equation)
            if draw and (is_drawn := is_free & ~is_last).any():
                ways, parents = draw(ways, is_drawn)
                is_free, is_last, faults = is_free[parents], is_last[parents], faults[parents]
            faults += self._mend(rule, ways.values, is_free) > is_last.any(axis=1)
            if isinstance(rule, Equation):
                ways.log_weights[:] += self._log_leeways(rule, ways.values, is_last)
        faults += len(self.rules) * np.count_nonzero(self.misses(ways.values), axis=1)
        fewest = np.minimum.reduceat(faults, np.searchsorted(ways.owners, np.arange(len(values))))
        ways = ways.take(faults == fewest[ways.owners])
        return ways._replace(log_weights=ways.log_weights + self._log_chances(ways.values))

    def _listed(self, ways: Completions, rules: list[Lookup], is_open: Mask) -> Completions:
        """With the rules' one source as each category that they allow. A new word counts as a blank."""
        at, kind = self.names.index(rules[0].sources[0]), self.types[rules[0].sources[0]]
        assert isinstance(kind, Categorical)
        is_asked = is_open[:, [self.names.index(rule.column) for rule in rules]][ways.owners].any(axis=1)
        is_listed = (is_asked | ~np.isnan(ways.values[:, at])) & np.isnan(numbers(kind, ways.values[:, at]))
        blank, misses = ways.values[is_listed], np.zeros((np.count_nonzero(is_listed), len(kind.seen)))
        for rule in rules:  # one row of cells for each row, against one column for each category
            cells = self._parts(rule, blank)[1]
            misses += rule.misses(seen_numbers(kind)[:, None], cells[:, None])
        is_allowed = misses == misses.min(axis=1, keepdims=True)
        counts = np.ones(len(is_listed), dtype=np.int64)
        counts[is_listed] = is_allowed.sum(axis=1)
        ways.log_weights[is_listed] += np.log(kind.share(blank[:, at], max(self.types.n_rows, 1)))
        ways = ways.take(np.repeat(np.arange(len(counts)), counts))
        ways.values[np.repeat(is_listed, counts), at] = kind.seen[np.nonzero(is_allowed)[1]]
        return ways

    def _mend(self, rule: Rule, values: Matrix, is_free: Mask) -> Indices:
        """Solve for each free source in turn, blank ones first, until the rule holds. Count those moved."""
        n_moved = np.zeros(len(values), dtype=np.int64)
        places = list(enumerate(map(self.names.index, rule.sources)))[::-1]
        for (source, at), is_first_pass in [(place, first) for first in (True, False) for place in places]:
            rows = np.flatnonzero(is_free[:, at] & (np.isnan(values[:, at]) == is_first_pass))
            if not is_first_pass:
                rows = rows[rule.misses(*self._parts(rule, values[rows])) > 0]
            solved = rule.solve(source, *self._parts(rule, values[rows]))
            values[rows, at] = cells_of(self.types[self.names[at]], solved)
            n_moved[rows] += 1
        return n_moved

    def _log_leeways(self, rule: Equation, values: Matrix, is_solved: Mask) -> Vector:
        """A source that was solved for stands for a range, or at least a whole number, a category or 0."""
        is_discrete = [self.types[name].word != Continuous.word for name in rule.sources]
        leeways = rule.leeways(self._parts(rule, values)[0])
        leeways = np.fmax(leeways, ~(leeways > 0) | is_discrete)
        return np.asarray(np.vecdot(np.log(leeways), is_solved[:, [*map(self.names.index, rule.sources)]]))

    def _log_chances(self, values: Matrix) -> Vector:
        """A derived cell that obeys has the probability 1, spread over its width if it is continuous.

        One that does not has half a training row's share of that, and less the further out it is.
        """
        log_chances, log_half_row = np.zeros(len(values)), np.log(0.5 / max(self.types.n_rows, 1))
        for rule in self.rules:
            sources, cells = self._parts(rule, values)
            misses = rule.misses(sources, cells)
            log_chances += (misses > 0) * log_half_row - 2 * np.log(misses.clip(1))
            if not isinstance(rule, Skip) and self.types[rule.column].word == Continuous.word:
                log_chances -= np.nan_to_num(np.log(rule.width(sources)) + 0 * cells)
        return log_chances

    def _parts(self, rule: Rule, values: Matrix) -> tuple[Matrix, Vector]:
        """The numbers of a rule's sources, and its column's cells."""
        sources = [numbers(self.types[name], values[:, self.names.index(name)]) for name in rule.sources]
        return np.column_stack(sources), values[:, self.names.index(rule.column)]


def numbers(kind: ColumnType, values: Vector) -> Vector:
    """What rules see of a source: its number or, with none, its category's position. A new word is NaN."""
    if isinstance(kind, Ordinal) and kind.numbers is not None:
        return kind.numbers_of(values)
    return np.where(values < 0, np.nan, values) if kind.categories else values


def seen_numbers(kind: Categorical) -> Vector:
    return numbers(kind, kind.seen.astype(np.float64))


def cells_of(kind: ColumnType, wanted: Vector) -> Vector:
    """The values that the column can have whose `numbers` are nearest."""
    if not isinstance(kind, Categorical):
        return kind.decode(wanted[:, None])
    codes = kind.seen[np.argsort(seen_numbers(kind))]
    nearest = codes[np.searchsorted(midpoints(np.sort(seen_numbers(kind))), wanted)]
    return np.where(np.isnan(wanted), np.nan, nearest)
