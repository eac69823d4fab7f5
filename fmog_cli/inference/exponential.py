"""An exponential and a logarithm in plain arithmetic, which vectorise where the C library's do not."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fmog_cli.compiled import inlined

LEAST = -500.0  # far enough above the subnormal numbers, which are slow, that no product reaches them

_LOG2_E = 1 / math.log(2)
_C = tuple(map(float, Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef))
_ALIGN = 1.5 * 2**52  # adding it leaves a whole number in the low bits of a float
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined
def exp(x: float) -> float:
    """exp(max(x, LEAST)) = 2^n 2^f with n whole and |f| <= 1/2, good to 1e-13 for x below 700.

    The polynomial for 2^f is split so that its products need not wait for each other, and n is added
    straight to the bits of its exponent.
    """
    power = max(x, LEAST) * _LOG2_E
    n = np.rint(power)
    f = power - n
    g = f * f
    even = (((_C[8] * g + _C[6]) * g + _C[4]) * g + _C[2]) * g + _C[0]
    odd = (((_C[9] * g + _C[7]) * g + _C[5]) * g + _C[3]) * g + _C[1]
    bits = np.float64(even + f * odd).view(np.int64) + (np.float64(n + _ALIGN).view(np.int64) << 52)
    return float(np.int64(bits).view(np.float64))


@inlined
def log(x: float) -> float:
    """log(2^n f) = n log 2 + 2 artanh((f - 1) / (f + 1)) with f within sqrt(2) of 1, good to 1e-13."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF_BITS) >> 52
    f = np.int64(bits - (n << 52)).view(np.float64)
    t = (f - 1) / (f + 1)
    g = t * t
    series = 0.0
    for odd in range(15, 0, -2):
        series = series * g + 1 / odd
    return float(np.int32(n) * math.log(2) + 2 * t * series)
