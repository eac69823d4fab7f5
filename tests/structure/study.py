"""The figures in docs/graphs.md: python -m tests.structure.study [level] [power]"""

import sys

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from fmog_cli.structure.bandwidth import in_median_distances
from fmog_cli.structure.hyppo_hsic import hyppo_tests
from fmog_cli.structure.lowrank import hsic_tests, lowrank_tests
from tests.structure.cases import NULLS, dependent_pairs

TESTS = {"lowrank": lowrank_tests, "hyppo": lambda values: hyppo_tests(values, lambda _: None)}
VARIANTS = {
    "on values": lambda values: hsic_tests([in_median_distances(x) for x in values.T]),
    "on ranks": lambda values: hsic_tests([in_median_distances(rankdata(x)) for x in values.T]),
}


def row(*cells):
    sys.stdout.write(f"| {' | '.join(cells)} |\n")


def level(rng):
    """The share of 11,175 independent pairs of 200 rows that is rejected at 0.05, 0.01 and 0.001."""
    row("columns", *TESTS)
    for name, draw in NULLS.items():
        values = draw(rng, (200, 150))
        p_values = [test(values)[1] for test in TESTS.values()]
        row(name, *(", ".join(f"{np.mean(p <= a):.4f}" for a in (0.05, 0.01, 0.001)) for p in p_values))


def power(rng):
    """The share of 500 dependent pairs of 100 rows that is rejected at 0.05."""
    tests = TESTS | VARIANTS
    draws = [dependent_pairs(rng, 100) for _ in range(500)]
    shares = {
        kind: [np.mean([test(draw[kind])[1] <= 0.05 for draw in draws]) for test in tests.values()]
        for kind in draws[0]
    }
    shares["mean"] = np.mean(list(shares.values()), axis=0)
    row("dependence", *tests)
    for kind, found in shares.items():
        row(kind, *(f"{share:.2f}" for share in found))


if __name__ == "__main__":
    studies = {"level": level, "power": power}
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or studies:
            studies[chosen](np.random.default_rng(0))
