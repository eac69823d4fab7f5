"""An exponential and a logarithm of lanes, in plain arithmetic."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fmog_cli._numba.jit import inlined
from fmog_cli._numba.simd import Lanes, exponent, full, larger, ldexp, rint

LEAST = -500.0  # far enough above the subnormal numbers, which are slow, that no product reaches them

_LOG2_E = 1 / math.log(2)
_C = tuple(map(float, Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1]))


@inlined
def exp(x: Lanes) -> Lanes:
    """exp(max(x, LEAST)) = 2^n 2^f with n whole and |f| <= 1/2, good to 1e-13 for x below 700."""
    power = larger(x, LEAST) * _LOG2_E
    n = rint(power)
    f = power - n
    series = full(_C[0])
    for coefficient in _C[1:]:
        series = series * f + coefficient
    return ldexp(series, n)


@inlined
def log(x: Lanes) -> Lanes:
    """log(2^n f) = n log 2 + 2 artanh((f - 1) / (f + 1)) with f within sqrt(2) of 1, good to 1e-13."""
    n = exponent(x * math.sqrt(2))
    f = ldexp(x, 0.0 - n)
    t = (f - 1.0) / (f + 1.0)
    g = t * t
    series = full(2 / 15)
    for odd in range(13, 0, -2):
        series = series * g + 2 / odd
    return n * math.log(2) + t * series
