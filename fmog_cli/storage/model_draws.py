"""The posterior's draws, to and from their entry in a model file."""

import zlib
from base64 import b64decode, b64encode

import numpy as np

from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.inference.tree.engine import check_definite
from fmog_cli.model.density import Density
from fmog_cli.model.draws import Draws, parameters_of
from fmog_cli.model.mixture import Exact
from fmog_cli.storage.model_schema import DrawsEntry

_SINGLE = np.dtype("<f4")


def draws_entry(draws: Draws) -> DrawsEntry:
    packed = draws.deviations[:, :, draws.spread > 0].astype(_SINGLE).tobytes()
    return DrawsEntry(
        chains=draws.n_chains,
        each=len(draws) // draws.n_chains,
        centre=tuple(draws.centre),
        spread=tuple(draws.spread),
        checksum=zlib.crc32(packed),
        deviations=b64encode(packed).decode(),
    )


def draws_of(entry: DrawsEntry, mode: Density) -> Draws:
    """Whatever makes them no valid densities is a ValueError."""
    if not all(isinstance(mixture.inference, Exact) for mixture in mode.components.values()):
        raise ValueError("only a model with exact inference has draws")
    centre, spread, packed = np.array(entry.centre), np.array(entry.spread), b64decode(entry.deviations)
    if not (size := len(parameters_of(mode))) == len(centre) == len(spread):
        raise ValueError(f"the draws need a centre and a spread for each of {size:,} parameters")
    shape = entry.chains, entry.each, int(np.count_nonzero(spread))
    if len(packed) != np.prod(shape) * _SINGLE.itemsize or zlib.crc32(packed) != entry.checksum:
        raise ValueError("the draws' deviations are damaged")
    deviations = np.zeros((entry.chains, entry.each, size), np.float32)
    deviations[:, :, spread > 0] = np.frombuffer(packed, _SINGLE).reshape(shape)
    draws = Draws(mode, centre, spread, deviations)
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            for draw in draws.averaged():
                for mixture in draw.components.values():
                    check_definite(mixture.pool)
    except (NotPositiveDefiniteError, FloatingPointError):
        raise ValueError("a draw is no valid density") from None
    return draws
