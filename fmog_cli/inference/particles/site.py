"""What one cell says of one particle's coordinate. `dense.sites` has the formulas, for many rows at once."""

import math

from fmog_cli._numba.jit import inlined

_FAR = 30.0  # standard deviations, beyond which a tail's area would underflow


@inlined
def site(low: float, high: float, d: float) -> tuple[float, float, float, float]:
    """For ends less the mean, and the variance d: the likelihood as factor exp(exponent), then v and u."""
    if low == high:
        return 1 / math.sqrt(2 * math.pi * d), -low * low / (2 * d), low / d, 1 / d
    s, sign = math.sqrt(d), 1.0 if low > -high else -1.0
    near, far = max(low, -high) / s, min(max(high, -low) / s, 1e150)
    if near > _FAR:
        chance = -math.expm1(-(far - near) * near) / (near * math.sqrt(2 * math.pi))
        return chance, -near * near / 2, sign * near / s, 1 / d
    mass = max((math.erfc(near / math.sqrt(2)) - math.erfc(far / math.sqrt(2))) / 2, 1e-300)
    at_near = math.exp(-near * near / 2) / (mass * math.sqrt(2 * math.pi))
    at_far = math.exp(-far * far / 2) / (mass * math.sqrt(2 * math.pi))
    alpha = at_near - at_far
    beta = alpha * alpha - near * at_near + far * at_far
    return 1.0, math.log(mass), sign * alpha / s, min(max(beta, 0.0), 1.0) / d
