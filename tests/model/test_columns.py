import numpy as np
import pytest
from scipy.stats import norm

from fmog_cli.model.columns.categorical import Categorical, Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph

COUNTS = {
    "binary": (30, 70),
    "three": (20, 50, 30),
    "one unseen": (20, 0, 50, 30),
    "rare ones": (3, 60, 1, 40, 2, 2),
    "all rare": (1,) * 12,
    "many": (12,) * 45,
}
categorical = pytest.mark.parametrize("kind", [Ordinal, Nominal])
counted = pytest.mark.parametrize("counts", COUNTS.values(), ids=COUNTS)


def fitted(kind, counts):
    codes = np.arange(len(counts), dtype=float)
    return kind(tuple(f"c{code:g}" for code in codes)).fitted(np.append(np.repeat(codes, counts), np.nan))


def assert_latent_points_lie_in_their_cells(column, latent):
    values = column.decode(latent)
    cells = column.encode(values)
    assert column.is_possible(values).all()
    assert (cells.is_blank | ((cells.lower <= latent) & (latent <= cells.upper))).all()


@categorical
@counted
def test_standard_normal_coordinates_give_the_training_frequencies(kind, counts):
    column = fitted(kind, counts)
    cells = column.encode(column.seen.astype(float))
    chances = np.nanprod(norm.cdf(cells.upper) - norm.cdf(cells.lower), axis=1)
    np.testing.assert_allclose(chances, np.array(counts)[column.seen] / sum(counts))
    latent = np.random.default_rng(0).normal(-1, 2, (500, column.n_coordinates))
    assert_latent_points_lie_in_their_cells(column, latent)


@pytest.mark.parametrize(
    "column", [Continuous(), Continuous(0, 1), Integer(), Integer(0), Integer(-1, 2)], ids=str
)
def test_a_number_stands_for_all_that_gives_it(column):
    assert_latent_points_lie_in_their_cells(column, np.random.default_rng(0).normal(0, 3, (200, 1)))
    assert column.encode(np.array([np.nan])).is_blank.all()


def test_only_the_common_categories_have_coordinates_and_those_are_a_clique():
    types = Types({"a": fitted(Nominal, COUNTS["rare ones"])})
    latent = types.latent_graph(Graph.of("abc", [("a", "b")]))
    assert latent == Graph.of(["a=c1", "a=c3", "b", "c"], [("a=c1", "a=c3"), ("a=c1", "b"), ("a=c3", "b")])
    assert fitted(Nominal, COUNTS["many"]).n_coordinates == 39


@categorical
def test_a_new_category_says_nothing_and_as_a_regressor_is_the_average_one(kind):
    types = Types({"a": fitted(kind, COUNTS["one unseen"])})
    values = np.array([[Categorical.NEW], [1], [2], [np.nan]])
    assert types.is_unseen("a", values)[:, 0].tolist() == [True, True, False, False]
    assert types.encode("a", values).is_blank.all(axis=1).tolist() == [True, True, False, True]
    assert list(types.terms("a")) == ["a=c2", "a=c3"]
    np.testing.assert_allclose(types.design("a", values), [[0.5, 0.3], [0.5, 0.3], [1, 0], [np.nan] * 2])
