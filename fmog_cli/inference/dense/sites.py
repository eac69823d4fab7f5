"""What one cell says of a coordinate that is N(m, d): its log likelihood f, and v = f' and u = -f'' in m.

Conditioning on the cell moves every mean by S_j v, and every covariance by -S_j S_j' u. That is exact at a
point. For an interval it matches the first two moments. With the ends a and b in standard deviations s,

    Z = Phi(b) - Phi(a)      alpha = (phi(a) - phi(b)) / Z      beta = alpha^2 - (a phi(a) - b phi(b)) / Z
    f = log Z                v = alpha / s                      u = beta / d

A lane that the cell does not concern has `known` = 0, and is left as it was.
"""

import math

from fmog_cli._numba.jit import inlined
from fmog_cli._numba.simd import Lanes, across, full, is_below, larger, load, smaller, sqrt, store
from fmog_cli._numba.simd_math import exp, log, mills
from fmog_cli.arrays import Matrix

LOW, HIGH, KNOWN = range(3)  # the lines that a site is given

# The lines that a site leaves for the way back. AT_A and AT_B are phi(a) / Z and phi(b) / Z.
V, U, INVERSE, A, B, AT_A, AT_B = range(7)
N_LINES = 7

_FAR = 1e5  # standard deviations, which stand for infinity
_NEGLIGIBLE = -100.0  # the log of a density, beside that at the nearer end
_LOG_2_PI = math.log(2 * math.pi)


@inlined
def point(e: Lanes, d: Lanes, known: Lanes, site: Matrix) -> Lanes:
    """f, for the residual e."""
    u = known / d
    store(site, U, u)
    store(site, V, u * e)
    return -0.5 * (known * (log(d) + _LOG_2_PI) + u * e * e)


@inlined
def point_back(d_f: Lanes, d_v: Lanes, d_u: Lanes, site: Matrix) -> tuple[Lanes, Lanes]:
    """The gradients in e and d."""
    v, u = load(site, V), load(site, U)
    return d_v * u - d_f * v, 0.5 * d_f * (v * v - u) - u * (d_v * v + d_u * u)


@inlined
def interval(low: Lanes, high: Lanes, d: Lanes, known: Lanes, site: Matrix) -> Lanes:
    """f, for the residuals of the two ends. Z is taken in the nearer tail, where it cannot underflow."""
    inverse = 1.0 / sqrt(d)
    a, b = _clipped(low * inverse, -_FAR, _FAR - 1), _clipped(high * inverse, 1 - _FAR, _FAR)
    near, far = larger(a, 0.0 - b), larger(b, 0.0 - a)
    gap, straddles = larger(near, 0.0), is_below(near, 0.0)
    at_near, at_far = _density(near, gap), full(0.0)
    mass = straddles + (1.0 - 2.0 * straddles) * at_near * mills(larger(near, 0.0 - near))
    if across(is_below((far - gap) * (far + gap), -2 * _NEGLIGIBLE)) > 0:  # never at a half-line
        at_far = _density(far, gap)
        mass -= at_far * mills(far)
    mass, is_b_near = larger(mass, 1e-200), is_below(a, 0.0 - b)
    scale, is_a_near = known / mass, 1.0 - is_b_near
    at_a = scale * (is_a_near * at_near + is_b_near * at_far)
    at_b = scale * (is_b_near * at_near + is_a_near * at_far)
    alpha = at_a - at_b
    store(site, V, alpha * inverse)
    store(site, U, _clipped(alpha * alpha - a * at_a + b * at_b, 0.0, 1.0) * inverse * inverse)
    store(site, INVERSE, inverse)
    store(site, A, a)
    store(site, B, b)
    store(site, AT_A, at_a)
    store(site, AT_B, at_b)
    return known * (log(mass) - 0.5 * gap * gap)


@inlined
def interval_back(d_f: Lanes, d_v: Lanes, d_u: Lanes, site: Matrix) -> tuple[Lanes, Lanes, Lanes]:
    """The gradients in the two ends and in d."""
    v, u, inverse = load(site, V), load(site, U), load(site, INVERSE)
    precision = inverse * inverse
    alpha, left = v / inverse, 1.0 - u / precision
    d_alpha, d_beta = d_v * inverse, d_u * precision
    from_a, from_b = load(site, A) - alpha, load(site, B) - alpha
    d_a = load(site, AT_A) * (d_beta * (from_a * from_a - left) - d_alpha * from_a - d_f)
    d_b = load(site, AT_B) * (d_f + d_alpha * from_b - d_beta * (from_b * from_b - left))
    d_d = -0.5 * precision * (d_a * load(site, A) + d_b * load(site, B) + d_v * v + 2.0 * d_u * u)
    return d_a * inverse, d_b * inverse, d_d


@inlined
def _density(x: Lanes, gap: Lanes) -> Lanes:
    """phi(x) exp(gap^2 / 2), and zero where that is negligible, since tiny products are slow."""
    power = 0.5 * (gap - x) * (gap + x)
    return exp(power - _LOG_2_PI / 2) * (1.0 - is_below(power, _NEGLIGIBLE))


@inlined
def _clipped(x: Lanes, least: float, most: float) -> Lanes:
    return smaller(larger(x, least), most)
