"""What a budget has cost: the covariances that prediction must project, and scores that are bounds."""

import numpy as np

from fmog_cli.errors import listing
from fmog_cli.inference import budgeted
from fmog_cli.model.density import Density
from fmog_cli.schema import Schema


class Projection(Schema):
    """One budgeted component. The counts are over the configurations that its scores sum."""

    columns: tuple[str, ...]
    n_kept: int
    n_scored: int
    n_projected: int
    projected_probability: float  # under Pi
    largest_change: float  # in the Frobenius norm, on z-scored columns
    scores_are_bounds: bool

    def warnings(self) -> list[str]:
        warnings, names = [], listing(self.columns, 4)
        if self.n_projected:
            warnings.append(
                f"{self.n_projected} of the {self.n_scored} covariances scored for {names}, with probability "
                f"{self.projected_probability:.2g} in all, are projected above the floor, by up to "
                f"{self.largest_change:.2g}. The graph's independences then hold only roughly."
            )
        if self.scores_are_bounds:
            warnings.append(f"Scores are lower bounds: {names} have too many configurations to sum.")
        return warnings


def projections(density: Density) -> tuple[Projection, ...]:
    found = []
    for names, mixture in density.components.items():
        if mixture.kept is None:
            continue
        floor, batches = density.floor[density.graph.positions(names)], budgeted.scored(mixture)
        stacks = (mixture.pool.gaussians(levels)[1] for levels in batches)
        changes = np.concatenate(
            [np.linalg.norm(budgeted.project(s, floor) - s, axis=(1, 2)) for s in stacks]
        )
        prior = np.exp(mixture.indicators.log_prior_of(np.concatenate(batches)))
        found.append(
            Projection(
                columns=names,
                n_kept=len(mixture.kept),
                n_scored=len(changes),
                n_projected=int(np.count_nonzero(changes)),
                projected_probability=prior[changes > 0].sum(),
                largest_change=changes.max(),
                scores_are_bounds=budgeted.is_bound(mixture),
            )
        )
    return tuple(found)
