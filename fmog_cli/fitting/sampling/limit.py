"""The further limit on a connected component whose posterior is to be sampled."""

import numpy as np

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.arrangement import Arrangement
from fmog_cli.inference.tree.engine import MAX_CONFIGS
from fmog_cli.spec.candidate import Candidate

MAX_SAMPLED = 3000  # means and covariances, since the sampler's metric is dense


def sampled(arranged: Arrangement, _: Candidate) -> None:
    layout = arranged.layout
    levels, is_shared = np.repeat(layout.levels, layout.sizes), layout.block[:, None] == layout.block
    by_pair = np.where(is_shared, levels, np.outer(levels, levels)) * np.tril(arranged.graph.support())
    for count, noun, most in (
        (layout.n_configs, "configurations", MAX_CONFIGS),
        (layout.n_entries + int(by_pair.sum()), "parameters", MAX_SAMPLED),
    ):
        if count > most:
            raise InputError(
                f"The {layout.n_vars} connected columns {listing(arranged.graph.nodes, 4)} have {count:,} "
                f"{noun}, and the limit for estimator: bayes is {most:,}. Use fewer columns (--columns) or "
                "a smaller k, or remove estimator."
            )
