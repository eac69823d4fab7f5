"""What a fitted density says of some cells of a row given the others, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks. With `rules`, the
columns that those derive come after them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack
from fmog_cli.inference.average import most_configs
from fmog_cli.inference.distributions import Classes
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.inference.obeying import Obeying
from fmog_cli.inference.queries import check_rows
from fmog_cli.model.density import Density
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.parallel import consecutive, in_order

Fill = Literal["mean", "median", "draw"]

_SHARE_WORK, _FEWEST_ROWS, _MOST_ROWS = 2**21, 64, 8192  # rows times configurations, and rows, for a thread


@dataclass(frozen=True)
class Prediction:
    """Each target's distribution in each row, given the row's known cells outside the targets.

    The moments and quantiles of a column of text are NaN.
    """

    mean: Matrix  # (n_rows, n_targets)
    sd: Matrix  # (n_rows, n_targets)
    cdf: Matrix  # (n_rows, n_targets) the chance of at most the target's own value, or NaN at a blank
    below: Matrix  # like cdf, the chance of less than it
    quantiles: Stack  # (n_rows, n_targets, n_probabilities)
    classes: dict[str, Matrix]  # (n_rows, n_categories) the probabilities, for each ordinal or nominal target
    is_simulated: Mask  # (n_rows, n_targets) the answers come from draws of a parent that is unknown too


def impute(
    density: Density,
    values: Matrix,
    threads: int = 1,
    fill: Fill = "mean",
    audit: Audit | None = None,
    rules: RuleSet | None = None,
) -> Matrix:
    """`values` with each blank replaced by its conditional mean or median, and then made to obey the rules.

    Categories get their mode, and whole numbers their median.
    """
    rules, n_columns, filled = rules or RuleSet(density.arrows), len(density.columns), values.copy()
    wanted = np.isnan(values) & (np.arange(values.shape[1]) < n_columns) | rules.is_new_source(values)
    check_rows(density, values, wanted[:, :n_columns])
    is_linear = _is_linear(rules, values) & wanted.any(axis=1) & (fill == "mean")

    def estimate(model: Obeying, share: Indices) -> None:
        linear, share = share[is_linear[share]], share[~is_linear[share]]
        if len(linear):
            filled[linear] = model.average.linear_means(values[linear])
        for at, column, distribution, _ in model.conditionals(values[share], wanted[share]):
            filled[share[at], column] = distribution.typical(fill == "median")

    _in_shares(estimate, density, values, threads, audit, rules)
    return rules.finished(values, rules.settled(filled, wanted))


def predict(
    density: Density,
    values: Matrix,
    targets: Sequence[str],
    probabilities: Sequence[float] = (0.05, 0.5, 0.95),
    threads: int = 1,
    audit: Audit | None = None,
    rules: RuleSet | None = None,
) -> Prediction:
    """The `targets` are distinct modelled columns, and the `probabilities` lie strictly between 0 and 1."""
    rules, given, shape = rules or RuleSet(density.arrows), values.copy(), (len(values), len(targets))
    columns = [*map(rules.names.index, targets)]
    wanted = np.tile(np.isin(rules.names, targets), (len(values), 1))
    given[:, columns] = np.nan
    check_rows(density, given, wanted[:, : len(density.columns)])
    mean, sd, cdf, below = np.empty((4, *shape))
    quantiles, is_drawn = np.empty((*shape, len(probabilities))), np.zeros(shape, dtype=np.bool_)
    sizes = {name: len(rules.types[name].categories) for name in targets}
    classes = {name: np.zeros((len(values), size)) for name, size in sizes.items() if size}

    def describe(model: Obeying, share: Indices) -> None:
        for at, column, distribution, drew in model.conditionals(given[share], wanted[share]):
            rows, target = share[at], columns.index(column)
            mean[rows, target], sd[rows, target] = distribution.moments()
            cdf[rows, target], at_least = distribution.tails(values[rows, column])
            below[rows, target], is_drawn[rows, target] = 1 - at_least, drew
            for place, probability in enumerate(probabilities):
                quantiles[rows, target, place] = distribution.quantile(probability)
            if isinstance(distribution, Classes):
                classes[targets[target]][rows] = distribution.probabilities
        if len(linear := share[is_drawn[share].any(axis=1) & _is_linear(rules, given[share])]):
            mean[linear] = model.average.linear_means(given[linear])[:, columns]

    _in_shares(describe, density, given, threads, audit, rules)
    return Prediction(mean, sd, cdf, below, quantiles, classes, is_drawn)


def cell_p_values(
    density: Density,
    values: Matrix,
    threads: int = 1,
    audit: Audit | None = None,
    rules: RuleSet | None = None,
) -> Matrix:
    """(n_rows, n_columns), the chance of a cell at least as extreme, given its row's other cells.

    With `rules` they are like `values`. A derived cell has 1, and one that breaks a rule is as a new word.

    A new word has the chance of half a row, and a number beyond its column's range at most that.
    """
    if rules:
        solved = rules.solved(values)
        p_values = np.ones(values.shape)
        p_values[:, : len(density.columns)] = cell_p_values(
            density, solved[:, : len(density.inputs)], threads, audit
        )
        for rule, misses in zip(rules.rules, rules.misses(solved).T, strict=True):
            p_values[misses > 0, rules.names.index(rule.column)] = 0.5 / max(density.types.n_rows, 1)
        return np.where(np.isnan(values), np.nan, p_values)
    check_rows(density, values)
    types, is_known = density.types, ~np.isnan(values[:, : len(density.columns)])
    is_new = types.shares(density.columns, values) < 1
    firsts = np.unique(types.owners(density.columns), return_index=True)[1]
    is_tail = is_new & ~density.arrows.cells(values).is_blank[:, firsts]
    p_values = np.where(is_new, 0.5 / max(types.n_rows, 1), np.nan)

    def judge(model: Obeying, share: Indices) -> None:
        average = model.average
        for column, is_column in enumerate(np.eye(len(density.columns), len(density.inputs), dtype=np.bool_)):
            others = np.where(is_column, np.nan, values[share])
            wanted = is_known[share] & ~is_new[share] & is_column[: len(density.columns)]
            for at, _, distribution, _ in average.conditionals(others, wanted):
                p_values[share[at], column] = distribution.p_values(values[share[at], column])
            if len(at := np.flatnonzero(is_tail[share, column])):
                log_chances = average.log_density(values[share[at]]) - average.log_density(others[at])
                np.minimum.at(p_values[:, column], share[at], np.exp(log_chances.clip(max=0)))

    _in_shares(judge, density, values, threads, audit)
    return p_values


def _in_shares(
    task: Callable[[Obeying, Indices], None],
    density: Density,
    values: Matrix,
    threads: int,
    audit: Audit | None,
    rules: RuleSet | None = None,
) -> None:
    """Do the `task` for runs of rows with like numbers of blanks, which do not depend on the threads."""
    order = np.argsort(np.isnan(values).sum(axis=1), kind="stable")
    size = min(max(_SHARE_WORK // most_configs(density), _FEWEST_ROWS), _MOST_ROWS)
    shares = [order[at] for at in consecutive(len(values), size)]
    model = Obeying.of(density, max(threads // max(len(shares), 1), 1), audit, rules)
    list(in_order(partial(task, model), shares, threads))


def _is_linear(rules: RuleSet, values: Matrix) -> Mask:
    """(n_rows,), where each blank is a sum of errors, and no known cell has a blank parent."""
    return np.asarray(
        ~rules.arrows.needed(values[:, : len(rules.arrows.inputs)]).any(axis=1)
        & (not rules.types.by_name and not rules.rules)
    )
