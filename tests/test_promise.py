"""The promise, on random graphs: two sets of columns with no edge between them are independent.

Every column of the training rows depends on every other, so only the model's form can keep it.
"""

from dataclasses import replace
from itertools import combinations, compress

import numpy as np
import pandas as pd
import pytest

from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Budgeted, Exact, Particles
from tests import fits, oracles, typed

COLUMNS = list("abcde")
PRIOR = {"strength": 5, "ridge": 0.3}

seeds = pytest.mark.parametrize("seed", range(3))
families = pytest.mark.parametrize("family", oracles.FAMILIES)
with_and_without_margins = pytest.mark.parametrize("margins", ["none", "flexible"])


def random_case(*keys):
    """Skewed rows in three clusters, and a connected graph that lacks some edges. `keys` are the seed."""
    rng = np.random.default_rng(list(repr(keys).encode()))
    centres = 1.5 * np.array([rng.permutation(3) for _ in COLUMNS]).T
    rows = centres[rng.integers(3, size=150)] + rng.normal(0, 0.3, (150, 5)) + rng.normal(0, 0.3, (150, 1))
    while True:
        edges = list(compress(combinations(COLUMNS, 2), rng.random(10) < 0.55))
        if len(edges) < 9 and len(list(Graph.of(COLUMNS, edges).components())) == 1:
            return pd.DataFrame(np.exp(rows / 3), columns=COLUMNS), edges


def fitted(table, edges, family, margins, **settings):
    fixed = {"k": 2, "prior": PRIOR, "starts": 1, "max_iter": 15}
    fixed |= {"classes": 2} if family == "coupled" else {}
    density = fits.auto(table, edges, indicators=family, margins=margins, **fixed | settings).density
    assert bool(density.margins) == (margins == "flexible")
    return density


def mixture_of(density):
    (mixture,) = density.components.values()
    return mixture


def score(density, table, names):
    """The log density of the named columns alone."""
    return log_density(density, np.where(table.columns.isin(list(names)), table, np.nan))


def unjoined_sets(edges):
    """Each set of columns, with all those that no edge joins to it. Subsets then factorise too."""
    for left in (set(names) for size in (1, 2, 3) for names in combinations(COLUMNS, size)):
        if right := set(COLUMNS).difference(left, *(edge for edge in edges if left & set(edge))):
            yield left, right


def assert_keeps_the_promise(density, table, edges):
    plain = [name for name in table if name not in density.types.by_name]

    def gap(left, right):
        """The largest |log p(left, right) - log p(left) - log p(right)|, near the rows and far from them."""
        rows = pd.concat([table[:20], table[:5].assign(**{name: 5 - 3 * table[name] for name in plain})])
        joint, *apart = (score(density, rows, names) for names in ({*left, *right}, left, right))
        return np.abs(joint - sum(apart)).max()

    assert max(gap(*sets) for sets in unjoined_sets(edges)) < 1e-9
    assert min(gap(*edge) for edge in edges) > 1e-3


@seeds
@families
@with_and_without_margins
def test_an_exact_fit_keeps_it(family, margins, seed):
    table, edges = random_case("exact", family, margins, seed)
    density = fitted(table, edges, family, margins)
    assert mixture_of(density).inference == Exact()
    assert_keeps_the_promise(density, table, edges)


@families
@with_and_without_margins
def test_a_fit_by_particles_keeps_it_and_their_estimates_do_on_average(family, margins):
    table, edges = random_case("particles", family, margins)
    density = fitted(table, edges, family, margins, inference="particles", budget=2)
    assert mixture_of(density).inference == Particles(2)
    summed = replace(
        density, components={n: replace(m, inference=Exact()) for n, m in density.components.items()}
    )
    assert_keeps_the_promise(summed, table, edges)

    rows = fits.draw(summed, 500)
    left, right = max(unjoined_sets(edges), key=lambda sets: len(sets[0] | sets[1]))
    joint = score(density, rows, left | right)
    ratios = np.exp(joint - score(summed, rows, left) - score(summed, rows, right))
    assert abs(ratios.mean() - 1) < min(4 * ratios.std() / np.sqrt(len(ratios)) + 1e-9, 0.1)


@seeds
def test_a_budgeted_fit_keeps_it_where_nothing_is_projected(seed):
    table, edges = random_case("budgeted", seed)
    model = fits.fit(
        table, edges, inference="budgeted", budget=8, prior={"variance": 1e-5}, starts=1, max_iter=3
    )
    assert isinstance(mixture_of(model.density).inference, Budgeted)
    assert model.record.projections[0].n_projected == 0
    assert_keeps_the_promise(model.density, table, edges)


@pytest.mark.parametrize("kind", ["lvm", "gaussian"])
def test_the_baselines_on_the_graph_keep_it(kind):
    table, edges = random_case(kind)
    assert_keeps_the_promise(fits.fit(table, edges, kind=kind, max_iter=15).density, table, edges)


def test_an_averaged_default_fit_keeps_it():
    table, edges = random_case("default")
    model = fits.auto(table, edges, max_iter=15)
    assert model.record.searches[0].chosen.members
    assert_keeps_the_promise(model.density, table, edges)


def typed_case(*keys):
    """The same with five of the six types, in random places."""
    edges, rng = random_case(*keys)[1], np.random.default_rng(list(repr(keys).encode()))
    names = rng.permutation(list(typed.KINDS))[:5]
    kinds = {column: typed.KINDS[name] for column, name in zip(COLUMNS, names, strict=True)}
    table = typed.table(150, rng)[names].set_axis(COLUMNS, axis=1)
    return table, edges, typed.arrows(table, kinds=kinds)


@pytest.mark.parametrize("seed", range(2))
@families
def test_a_fit_to_columns_of_every_type_keeps_it(family, seed):
    table, edges, arrows = typed_case("typed", family, seed)
    assert_keeps_the_promise(fitted(table, edges, family, "flexible", arrows=arrows), table, edges)


@pytest.mark.parametrize("settings", [{"kind": "gaussian"}, {"effort": "low"}], ids=str)
def test_the_gaussian_and_the_default_fit_keep_it_with_types(settings):
    table, edges, arrows = typed_case(settings)
    density = fits.auto(table, edges, arrows=arrows, max_iter=15, **settings).density
    assert_keeps_the_promise(density, table, edges)
