"""What a budget has cost: the covariances that prediction must project, and scores that are bounds."""

import numpy as np

from fmog_cli.fitting.record import Projection
from fmog_cli.inference import budgeted
from fmog_cli.model.density import Density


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
