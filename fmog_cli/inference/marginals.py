"""What every kind of inference says of a row's blanks, one at a time."""

from typing import NamedTuple

from fmog_cli.arrays import Stack


class Marginals(NamedTuple):
    """Each of the m blanks of a row is a mixture of Gaussians. All are (n_gaussians, n_rows, m)."""

    weights: Stack
    means: Stack
    sds: Stack
