"""What a user should be told of some answers, counted over all the tables that they were for."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fmog_cli.errors import listing
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.tables.csv.tokens import shorten

_FEW_DRAWS = 100


@dataclass
class Notes:
    unseen: Counter[str] = field(default_factory=Counter)  # cells that no draw could be, by column
    examples: dict[str, str] = field(default_factory=dict)  # one of them
    unfilled: Counter[str] = field(default_factory=Counter)  # blanks in the columns that the model lacks
    unused: list[str] = field(default_factory=list)  # columns of a table to draw from, that the model lacks
    n_blank: int = 0  # scored rows with no modelled cell
    n_unanswered: int = 0  # rows to predict, with a blank covariate
    is_improper: bool = False  # whether the copies of a table shared their parameters
    of_copies: list[str] = field(default_factory=list)  # warnings
    n_simulated: int = 0  # rows whose predictions come from draws
    audit: Audit = field(default_factory=list)
    n_beyond: int = 0  # rows with a covariate outside the range of some curves
    beyond: set[str] = field(default_factory=set)  # those covariates
    n_broken: int = 0  # rows that break a rule
    idle: list[str] = field(default_factory=list)  # set columns that no arrow leaves
    moved: set[str] = field(default_factory=set)  # descendants of the set columns that the table has

    def remarks(self) -> list[str]:
        """Those that ask for nothing but a look."""
        remarks = []
        if unseen := listing(
            f"{name} ({count:,}, such as {shorten(self.examples[name])!r})"
            for name, count in self.unseen.items()
        ):
            remarks.append(
                f"Some cells are unlike any that the model was fitted to: {unseen}. A number acts by its "
                "value: as the nearest whole number, by the categories beside it, or past the range as a far "
                "tail. A new word has the probability of half a training row, and says nothing about the "
                "rest of its row. Check them for slips, or fit again with such rows."
            )
        if unfilled := listing(f"{name} ({count:,})" for name, count in self.unfilled.items() if count):
            remarks.append(
                f"Blanks remain in columns that the model does not have: {unfilled}. To fill them, fit a "
                "model that has them."
            )
        if self.unused:
            remarks.append(f"The model does not have {listing(self.unused)}, so no draw depends on that.")
        if self.n_blank:
            remarks.append(
                f"Rows that are blank in every modelled column score 0 (rows: {self.n_blank:,}). That says "
                "nothing about the model, so they belong in no mean."
            )
        if self.n_unanswered:
            remarks.append(
                f"Rows with a blank covariate have no prediction (rows: {self.n_unanswered:,}). To predict "
                "them, fit again with that column modelled, as a parent."
            )
        if self.n_beyond:
            remarks.append(
                f"Some rows are beyond the training range of {listing(sorted(self.beyond))} (rows: "
                f"{self.n_beyond:,}). There each curve goes on as a straight line, so they are extrapolated."
            )
        if self.n_broken:
            remarks.append(
                f"Some rows break a rule that every training row kept (rows: {self.n_broken:,}). Their cells "
                "stay as they are, and score low. `score --cells` shows which. Check them for slips."
            )
        if self.is_improper:
            remarks.append(
                "These are not known to be the model's training rows, so every copy is drawn from the saved "
                "model. To pool an analysis over the copies, first fit a model to this very table. If "
                "Python's fit had a sample_weight, give that to impute too."
            )
        if self.n_simulated:
            remarks.append(
                f"Some answers come from seeded draws, since a parent is blank or a target (rows: "
                f"{self.n_simulated:,}). They are approximate, but reruns agree."
            )
        return remarks

    def warnings(self) -> list[str]:
        """With n effective draws, an answer's error is up to 1 / sqrt(n) nats or standard deviations."""
        warnings, sizes = [*self.of_copies], np.concatenate([[], *self.audit])
        if self.idle:
            warnings.append(
                f"No arrow leaves {listing(self.idle)}, so setting it moves no other column. To use its "
                "edges, give it as a known value instead. If it is a cause, fit a model that has it under "
                "parents."
            )
        if self.moved:
            warnings.append(
                f"The table has values of {listing(sorted(self.moved))}, which the columns that are set "
                "would move. They are taken as seen afterwards, and so hide the effect through them. For the "
                "total effect, blank them, or make them targets too."
            )
        if n_rough := np.count_nonzero(sizes < _FEW_DRAWS):
            warnings.append(
                f"Some answers with a blank parent rest on few draws ({n_rough:,} of {len(sizes):,}, with an "
                f"effective sample size as low as {sizes.min():.0f}). Their error is up to "
                f"{sizes.min() ** -0.5:.1g} standard deviations, or nats in a score. Give more of the "
                "parents, or look for an extreme value."
            )
        return warnings
