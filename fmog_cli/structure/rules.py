"""Finding the exact rules among a table's columns.

A rule must hold in every row that has its cells. It is claimed only if the chance of that among independent
columns, times the number of rules that were tried, is under one in a million.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.columns.categorical import Categorical, Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.recording import midpoints, on_step, step_of
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.model.rows import Rows
from fmog_cli.model.rules import Equation, Lookup, Rule, Skip
from fmog_cli.model.ruleset import RuleSet, numbers, seen_numbers

_LOG_CHANCE = np.log(1e-6)
_LOG_DOUBT = np.log(0.01)  # the chance for one part of a rule, such as a rare category, to join it
_SCREENED, _REGRESSED, _WIDEST = 256, 2000, 200  # rows, rows and columns that are looked at first
_FEWEST_SKIPS = 5
_FINEST = 1e-3  # of a continuous column's standard deviation, as the variance floor has it
_COARSEST = 0.03  # of a column's standard deviation, that rounding may blur an equation by
_WIDEST_GAP = 0.25  # standard deviations between brackets. Beyond that they are clusters.


def find_rules(rows: Rows, free: Sequence[str]) -> RuleSet:
    """Only `free` columns are derived or derive others. Any modelled column may be skipped."""
    finder = _Finder(rows, free)
    finder.lookups(lambda kind: isinstance(kind, Nominal) and len(kind.categories) > 2)  # so no dummy
    finder.dummies()
    finder.equations(is_product=False)
    finder.equations(is_product=True)
    finder.equations(is_product=True, with_zeros=True)  # which hide rows from the search
    finder.lookups(lambda kind: True)
    finder.skips()
    if not finder.rules:
        return RuleSet(rows.arrows)
    types, derived = finder.types, finder.derived
    columns = tuple(name for name in types if name not in (*derived, *rows.arrows.covariates))
    kept = {name: kind for name, kind in types.items() if name not in derived and kind != Continuous()}
    arrows = replace(rows.arrows, columns=columns, types=Types(kept, rows.count))
    return RuleSet(arrows, tuple(finder.rules), rows.columns, Types({name: types[name] for name in derived}))


class _Finder:
    """A column that is derived is the source of no rule, and one that is a source is not derived."""

    def __init__(self, rows: Rows, free: Sequence[str]) -> None:
        self.rows, self.free, self.rules = rows, list(free), list[Rule]()
        self.cells = dict(zip(rows.arrows.inputs, rows.values.T.copy(), strict=True))
        self.types: dict[str, ColumnType] = {
            name: rows.arrows.types[name].fitted(cells) for name, cells in self.cells.items()
        }
        self.numbers = {name: numbers(self.types[name], cells) for name, cells in self.cells.items()}
        self.step = cache(lambda name: step_of(self.numbers[name]) or 0.0)
        self.bar = _LOG_CHANCE - 2 * np.log(len(self.cells))
        self.derived, self.sources = list[str](), set[str]()

    def add(self, rule: Rule) -> None:
        self.rules.append(rule)
        self.derived.append(rule.column)
        self.free.remove(rule.column)
        self.sources.update(rule.sources)

    def dummies(self) -> None:
        """Three or more columns of two categories, of which no row has the second in more than one."""
        names = [name for name in self.free if len(self.types[name].categories) == 2]
        flags = np.array([self.cells[name] == 1 for name in names], np.float32)
        overlaps = flags @ flags.T
        for first in (first for first, name in enumerate(names) if name in self.free):
            family = [first]
            for other in range(first + 1, len(names)):
                if names[other] in self.free and not overlaps[other, family].any():
                    family.append(other)
            counts, sums = overlaps[family, family], np.sum([self.cells[names[at]] for at in family], axis=0)
            is_sure = counts * np.log1p((counts - counts.sum()) / len(sums)) < _LOG_DOUBT
            if (sums == 0).any():  # so a rare one may be there by chance
                family = np.compress(is_sure, family).tolist()
            if len(family) > 2:
                self._add_dummies([names[at] for at in family])

    def _add_dummies(self, names: list[str]) -> None:
        """The hidden column is named by what their names start with."""
        cells = np.column_stack([self.cells[name] for name in names])
        is_on = cells == 1
        codes = np.where(is_on.any(axis=1), is_on.argmax(axis=1), cells.sum(axis=1) + len(names))
        counts = np.bincount(codes[self._firsts(codes)].astype(np.int64), minlength=len(names))
        if (counts * np.log1p((counts - counts.cumsum()) / counts.sum()))[: len(names)].sum() > self.bar:
            return
        prefixes = (names[0][: mark.end()] for mark in re.finditer(r"[\W_]+(?=.)", names[0]))
        prefix = max((p for p in prefixes if all(n.startswith(p) and n != p for n in names)), default="")
        if not (hidden := re.sub(r"[\W_]+$", "", prefix)) or hidden in self.types:
            hidden = "|".join(names)
        categories = [*(name.removeprefix(prefix) for name in names), "(none)"][: len(counts)]
        self.types[hidden] = Nominal(tuple(categories)).fitted(codes)
        self.cells[hidden] = self.numbers[hidden] = codes
        self.free.append(hidden)
        cuts = tuple(np.arange(len(categories) - 1) + 0.5)
        for name, outputs in zip(names, np.eye(len(categories)), strict=False):
            self.add(Lookup(column=name, sources=(hidden,), cuts=cuts, outputs=tuple(outputs)))

    def lookups(self, is_source: Callable[[ColumnType], bool]) -> None:
        """Categories determine any column, the most numerous first, and numbers fall into brackets."""
        names = sorted(self.free, key=lambda name: -(len(self.types[name].categories) or np.inf))
        names.sort(key=lambda name: name in self.rows.columns)  # A hidden column can only be a source.
        some = np.array([self.cells[name][:: len(self.rows.values) // _SCREENED + 1] for name in names])
        most_changes = np.array([len(self.types[name].categories) - 1 for name in names])
        for source, keys in zip(names, some, strict=True) if (most_changes > 0).any() else ():
            if source not in self.free or not is_source(self.types[source]):
                continue
            order = np.argsort(keys)[: np.count_nonzero(~np.isnan(keys))]
            changes = np.abs(np.diff(some[:, order])) > 0
            is_likely = ~changes[:, np.diff(keys[order]) == 0].any(axis=1)
            if not self.types[source].categories:
                is_likely &= changes.sum(axis=1) <= most_changes
            for name in (names[at] for at in np.flatnonzero(is_likely)):
                is_free = name != source and name in self.free and name not in self.sources
                if is_free and (rule := self._lookup(source, name)):
                    self.add(rule)

    def _lookup(self, source: str, name: str) -> Lookup | None:
        """A category that was only seen beside blanks gets the commonest output."""
        keys, cells, kind = self.numbers[source], self.cells[name], self.types[source]
        rows = np.flatnonzero(~np.isnan(keys + cells))
        rows = rows[np.argsort(keys[rows], kind="stable")]
        is_new_key, is_change = np.diff(keys[rows]) > 0, np.diff(cells[rows]) != 0
        if (is_change & ~is_new_key).any() or not is_change.any() or self._is_lost(name, len(rows)):
            return None
        firsts = rows[np.append(True, is_new_key if kind.categories else is_change)]
        outputs, (distinct, counts) = cells[firsts], np.unique(cells[rows], return_counts=True)
        log_chance = self._log_chance(cells, keys)
        log_chance -= np.log(counts[distinct.searchsorted(outputs)] / len(rows)).sum()
        if isinstance(kind, Categorical):
            every, known = np.sort(seen_numbers(kind)), dict(zip(keys[firsts], outputs, strict=True))
            outputs = np.array([known.get(key, distinct[counts.argmax()]) for key in every])
            cuts = midpoints(every)
        else:
            below, above, step = keys[rows[:-1][is_change]], keys[firsts[1:]], self._width(source)
            if len(outputs) > len(distinct) or max(above - below) > max(_WIDEST_GAP * np.nanstd(keys), step):
                return None
            cuts = on_step((below + above) / 2 - step / 4, step) + step / 2  # No recorded cell is on one.
            cuts = np.where((below < cuts) & (cuts < above), cuts, (below + above) / 2)
            log_chance += len(outputs) * np.log(len(rows))
        step = self._width(name)
        rule = Lookup(column=name, sources=(source,), step=step, cuts=tuple(cuts), outputs=tuple(outputs))
        return rule if log_chance < self.bar else None

    def equations(self, is_product: bool, with_zeros: bool = False) -> None:
        """Each column is regressed on those before it, in windows that have enough complete rows."""
        names = [name for name in self.free if _has_numbers(self.types[name])]
        is_factor = np.greater_equal if with_zeros else np.greater
        names = [name for name in names if not is_product or is_factor(np.nanmin(self.numbers[name]), 0)]
        some = np.array([self.numbers[name][:: len(self.rows.values) // _REGRESSED + 1] for name in names]).T
        if len(names) < 2 or (with_zeros and some.all()):
            return
        is_unusable = np.isnan(some) | (some == 0) & is_product
        for window in _windows(is_unusable):
            block = some[:, window][~is_unusable[:, window].any(axis=1)]
            block = np.log(block) if is_product else block
            varies, block = np.ptp(block, axis=0) > 0, block - block.mean(axis=0)
            block /= np.where(varies, np.linalg.norm(block, axis=0), 1)
            residuals, kept = np.abs(np.diag(np.linalg.qr(block, "r"))), list[int]()
            for at, name in enumerate(held := [names[column] for column in window]):
                if name in self.free and kept and residuals[at] < _COARSEST and varies[at]:
                    inverse = np.linalg.pinv(block[:, kept])
                    errors = max(residuals[at], 1e-7) * np.linalg.norm(inverse, axis=1)
                    is_used = np.abs(inverse @ block[:, at]) * np.sqrt(len(block) - at) > 5 * errors
                    used = [held[j] for j in np.compress(is_used, kept)]
                    if used and (rule := self._equation([*used, name], is_product)):
                        self.add(rule)
                kept = [j for j in (*kept, at) if held[j] not in self.derived and varies[j]]

    def _equation(self, names: list[str], is_product: bool) -> Equation | None:
        """The equation among these columns, if it holds to within their rounding."""
        whole = np.column_stack([self.numbers[name] for name in names])
        is_zero, is_known = (whole == 0) & is_product, ~np.isnan(whole).any(axis=1)
        is_complete = is_known & ~is_zero.any(axis=1)
        table, steps = whole[is_complete], np.array([*map(self.step, names)])
        linked: Matrix = np.log(table) if is_product else table
        blurs = (steps / 2 + 1e-7 * np.abs(table) * (steps < 1)) / (table if is_product else 1)
        if not np.ptp(table, axis=0).all():
            return None
        at = self._choose_derived(names, linked, blurs, is_product)
        name, cells, design = names[at], linked[:, at], np.delete(linked, at, axis=1)
        log_chance = self._log_chance(np.where(is_complete, self.numbers[name], np.nan))
        if log_chance + len(names) * np.log(len(table) * len(self.cells)) > self.bar:
            return None
        if name in self.sources or self._is_lost(name, is_known.sum()):
            return None
        fitted, limit = _slopes(design, cells), _COARSEST * cells.std()
        for slopes in np.round(2 * fitted) / 2, *([] if is_product else [fitted]):
            constant = _roundest(cells - design @ slopes, is_product)
            errors = np.abs(cells - design @ slopes - constant) - 1e-8 * limit
            blur = blurs[:, at] + np.delete(blurs, at, axis=1) @ np.abs(slopes)
            if slopes.all() and (errors <= np.minimum(1.2 * blur, limit)).all():
                rule = Equation(
                    column=name,
                    sources=(*names[:at], *names[at + 1 :]),
                    step=self._width(name),
                    coefficients=tuple(slopes),
                    constant=constant,
                    is_product=is_product,
                    slack=float(f"{1.5 * max(np.max(errors - blurs[:, at]), 0):.2g}"),
                )
                sources, has_zero = np.delete(whole, at, axis=1), is_zero.any(axis=1)
                if rule.blanks(sources).any() or rule.misses(sources, whole[:, at])[has_zero].any():
                    return None
                self._retype(name, is_total=is_product or slopes.min() > 0)
                for divisor in np.compress((slopes < 0) & is_product, rule.sources):
                    self._keep_positive(divisor)
                return rule.replace(step=self._width(name))  # that of its new type
        return None

    def _choose_derived(self, names: list[str], linked: Matrix, blurs: Matrix, is_product: bool) -> int:
        """A fraction, a total, one whose rounding explains the residuals, the farthest from 0, the last."""
        weights = np.append(_slopes(linked[:, :-1], linked[:, -1]), -1)
        is_total = np.abs(np.sign(weights).sum() - 2 * np.sign(weights)) == len(names)
        ratios = np.abs(weights) * blurs.mean(axis=0) / (2 * np.std(linked @ weights) + 1e-100)
        gaps = np.abs(np.log(ratios + 1e-100))
        room = linked.min(axis=0) / linked.std(axis=0) * (len(names) > 2 and not is_product)
        zeros = (is_product * np.sum(self.numbers[name] == 0) for name in names)  # A divisor has none.
        kinds = [(x not in self.sources, n, self.step(x) < 1) for x, n in zip(names, zeros, strict=True)]
        ranks = zip(kinds, is_total & (not is_product), gaps < gaps.min() + 0.7, room, count(), strict=False)
        return max(ranks)[-1]

    def _retype(self, name: str, is_total: bool) -> None:
        """Draws may add up to what no row did, so a total keeps no bound but that of a share."""
        kind = self.types[name]
        if not isinstance(kind, Continuous) or (is_total and not kind.is_declared):
            is_whole = isinstance(kind, Integer) or (kind.categories and self.step(name) >= 1)
            lower = -np.inf if is_total or np.nanmin(self.numbers[name]) < 0 else 0.0
            most = kind.reach[1] if isinstance(kind, Continuous) and kind.reach[1] in (1, 100) else np.inf
            self.types[name] = (Integer if is_whole else Continuous)(lower, most=most)

    def _keep_positive(self, name: str) -> None:
        if isinstance(kind := self.types[name], Continuous) and kind.reach[0] <= 0:
            kind = replace(kind, lower=2 * kind.half_width, is_declared=False)
            self.types[name] = kind.fitted(self.cells[name])

    def skips(self) -> None:
        """A gate is a column of categories, or one with a pile at its lower bound, such as a count of 0."""
        cuts = {}
        for gate, kind in self.types.items():
            if isinstance(kind, Categorical):
                cuts[gate] = midpoints(np.sort(seen_numbers(kind)))
            elif isinstance(kind, Continuous) and (self.numbers[gate] == kind.lower).any():
                cuts[gate] = np.array([kind.lower + self._width(gate) / 2])
        classes = {
            gate: cuts[gate].searchsorted(self.numbers[gate]) + 0 * self.numbers[gate]
            for gate in cuts
            if gate not in self.derived
        }
        for name in (name for name in self.rows.columns if np.isnan(self.cells[name]).sum() >= _FEWEST_SKIPS):
            is_blank = np.isnan(self.cells[name])
            some = np.flatnonzero(~is_blank)[:: len(is_blank) // _SCREENED + 1]
            is_left = np.ones_like(is_blank)
            gates = [g for g in classes if g != name and {*range(len(cuts[g]) + 1)} - {*classes[g][some]}]
            while gates:  # The surest gate takes its rows, and the others are judged on the rest.
                tried = {g: self._skipped(np.where(is_left, classes[g], np.nan), is_blank) for g in gates}
                gates = sorted((g for g in gates if tried[g][0] < self.bar), key=lambda g: -tried[g][0])
                if gates and (self.types[gate := gates.pop()].categories or 0 in tried[gate][1]):
                    edges = tuple(cuts[gate])
                    outputs = tuple(float(at in tried[gate][1]) for at in range(len(edges) + 1))
                    self.rules.append(Skip(column=name, sources=(gate,), cuts=edges, outputs=outputs))
                    is_left &= ~np.isin(classes[gate], tried[gate][1])

    def _skipped(self, classes: Vector, is_blank: Mask) -> tuple[float, Indices]:
        """The classes in which a column is always blank, and the log chance of that."""
        rows = self._firsts(classes)
        sizes = np.bincount(classes[rows].astype(np.int64))
        is_never = ~np.isin(range(len(sizes)), classes[~is_blank]) & (sizes > 0)
        if is_never.all() or not is_never.any():
            return 0.0, rows[:0]
        elsewhere = (is_blank[rows].sum() - sizes[is_never].sum()) / max(sizes[~is_never].sum(), 1)
        is_never &= elsewhere**sizes < np.exp(_LOG_DOUBT)
        log_chance = np.sum(sizes[is_never] * np.log(is_blank[rows].mean()) + np.log(len(sizes)))
        return float(log_chance), np.flatnonzero(is_never)

    def _firsts(self, keys: Vector) -> Indices:
        """The rows with a key that count as evidence: in a group, only the first with each."""
        rows = np.flatnonzero(~np.isnan(keys))
        if self.rows.groups is None:
            return rows
        return rows[np.unique([self.rows.groups[rows], keys[rows]], axis=1, return_index=True)[1]]

    def _log_chance(self, cells: Vector, keys: Vector | None = None) -> float:
        """Of guessing every known cell from the column's own frequencies."""
        rows = self._firsts(cells if keys is None else keys + 0 * cells)
        counts = np.unique(cells[rows], return_counts=True)[1]
        return float(counts @ np.log(counts / counts.sum()))

    def _is_lost(self, name: str, n_complete: int) -> bool:
        """Whether the fit would lose most of what a column says, since its sources are blank."""
        return bool(2 * n_complete < np.count_nonzero(~np.isnan(self.cells[name])))

    def _width(self, name: str) -> float:
        if self.types[name].word != Continuous.word:
            return 1.0
        return self.step(name) or float(10 ** np.floor(np.log10(_FINEST * np.nanstd(self.numbers[name]))))


def _slopes(design: Matrix, cells: Vector) -> Vector:
    """By least squares with a constant, and without the noise of arithmetic."""
    slopes = np.linalg.lstsq(design - design.mean(axis=0), cells - cells.mean())[0]
    return np.array([float(f"{slope:.12g}") for slope in np.ravel(slopes)])


def _has_numbers(kind: ColumnType) -> bool:
    return isinstance(kind, Continuous) or (isinstance(kind, Ordinal) and kind.numbers is not None)


def _windows(is_blank: Mask) -> Iterator[list[int]]:
    """Sets of columns that are complete in enough rows. Each starts halfway along the last."""
    n_columns, start = is_blank.shape[1], 0
    while start < n_columns:
        window, is_complete = list[int](), np.ones(len(is_blank), dtype=np.bool_)
        for at in np.roll(np.arange(n_columns), -start).tolist():
            if len(window) < _WIDEST and np.sum(is_complete & ~is_blank[:, at]) >= 2 * len(window) + 12:
                window.append(at)
                is_complete &= ~is_blank[:, at]
        if len(window) > 1:
            yield sorted(window)
        start += n_columns if len(window) == n_columns else max(len(window) // 2, 1)


def _roundest(residuals: Vector, is_product: bool) -> float:
    """The number with the fewest digits that is near their mean, or for a product the log of such a one."""
    mean, error = residuals.mean(), 4 * residuals.std() / np.sqrt(len(residuals)) + 1e-10
    if is_product:
        rounded = [np.log(float(f"{np.exp(np.clip(mean, -200, 200)):.{digits}g}")) for digits in range(1, 13)]
    else:
        rounded = [0.0, *(float(f"{mean:.{digits}g}") for digits in range(1, 16))]
    return float(next((number for number in rounded if abs(number - mean) <= error), mean))
