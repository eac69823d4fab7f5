"""When an EM fit may stop."""

import numpy as np


def gain_to_come(trace: list[float]) -> float:
    """Aitken's estimate: EM's gains shrink geometrically, so a small one can still have many behind it."""
    if len(trace) < 3:
        return np.inf
    before, last = np.diff(trace[-3:])
    if last <= 0:  # EM cannot fall, so this is rounding error
        return 0.0
    return float(last / (1 - last / before)) if last < before else np.inf
