"""Random tables with known dependence, for the tests and for the study of level and power."""

import numpy as np

# Each draws independent values of a given shape.
NULLS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(),
    "80% zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2),
    "95% zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.05),
}


def dependent_pairs(rng, n_rows):
    """Two weakly dependent columns (n_rows, 2) of each kind."""
    x, noise = rng.normal(size=(2, n_rows))
    uniform = rng.uniform(-np.pi, np.pi, n_rows)
    heavy, heavy_noise = rng.standard_t(2, (2, n_rows))
    scale = np.sqrt(3 / rng.chisquare(3, n_rows))
    sparse = rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2)
    rare = rng.random(n_rows) < 0.1
    pairs = {
        "line": (x, 0.25 * x + noise),
        "parabola": (x, 0.3 * x**2 + noise),
        "sine": (uniform, 0.7 * np.sin(2 * uniform) + noise),
        "ring": (np.cos(uniform) + 0.25 * x, np.sin(uniform) + 0.25 * noise),
        "fan": (x, np.exp(0.35 * x) * noise),
        "shared scale": (scale * x, scale * noise),
        "heavy-tailed line": (heavy, 0.2 * heavy + heavy_noise),
        "log-normal": (np.exp(1.5 * x), np.exp(1.5 * (0.25 * x + noise))),
        "80% zeros": (sparse, 0.5 * sparse + noise),
        "rare cluster": (x + 3 * rare, noise + 1.5 * rare),
    }
    return {name: np.column_stack(pair) for name, pair in pairs.items()}
