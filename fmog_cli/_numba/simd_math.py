"""An exponential, a logarithm and the normal tail of lanes, in plain arithmetic."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fmog_cli._numba.jit import inlined
from fmog_cli._numba.simd import Lanes, exponent, full, larger, ldexp, rint

LEAST = -500.0  # far enough above the subnormal numbers, which are slow, that no product reaches them

_LOG2_E = 1 / math.log(2)
_C = tuple(map(float, Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1]))
_KNEE = 4.0


def _scaled_mills(t: float) -> float:
    """(x + K) Q(x) / phi(x) at x = K (1 + t) / (1 - t), by Laplace's continued fraction where it is quick."""
    x = _KNEE * (1 + t) / (1 - t)
    if x < 3:
        return (x + _KNEE) * math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) * math.sqrt(math.pi / 2)
    fraction = x
    for n in range(80, 0, -1):
        fraction = x + n / fraction
    return (x + _KNEE) / fraction


_M = tuple(
    map(float, Chebyshev.interpolate(np.vectorize(_scaled_mills), 19).convert(kind=Polynomial).coef[::-1])
)


@inlined
def mills(x: Lanes) -> Lanes:
    """The normal tail beyond x over the density there, for x >= 0, good to 1e-12."""
    inverse = 1.0 / (x + _KNEE)
    t, series = (x - _KNEE) * inverse, full(_M[0])
    for coefficient in _M[1:]:
        series = series * t + coefficient
    return series * inverse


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
