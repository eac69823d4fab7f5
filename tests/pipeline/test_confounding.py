import numpy as np
import pandas as pd
import pytest

from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.structure.learnt import IndependenceSettings
from tests import fits


def learnt(columns, parents, **table):
    arrows = checked_arrows(columns, [], parents)
    observations = fits.observed(pd.DataFrame(table)[list(arrows.inputs)], arrows)
    found = learn_graph(observations, IndependenceSettings(alpha=0.01))
    return list(map("".join, found.graph.edges)), " ".join(graph_warnings(observations, found))


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(6, 800))


@pytest.mark.parametrize("share_blank", [0, 0.2])
def test_a_confounded_mediator_leaves_only_the_true_edge(noise, share_blank):
    hidden, x, z, m, y, _ = noise
    x, m = x + hidden, x + hidden + z + m
    holed = np.where(np.random.default_rng(1).random(800) < share_blank, np.nan, m)
    assert learnt("xzmy", {"m": "xz", "y": "m"}, x=x, z=z, m=holed, y=m + 2 * hidden + y) == (["xy"], "")


@pytest.mark.parametrize("columns", ["xy", "xyzw"])
@pytest.mark.parametrize("confounding", [0, 1])
def test_an_edge_beside_an_arrow_is_learnt_where_it_has_instruments(noise, columns, confounding):
    hidden, x, z, w, y, _ = noise
    x = z + w + hidden + x / 2
    found = learnt(columns, {"x": "zw", "y": "x"}, x=x, z=z, w=w, y=x + confounding * hidden + y / 2)
    assert found == (["xy"] * confounding, "")


def test_it_is_dropped_where_the_instrument_is_weak(noise):
    x, z, y, *_ = noise
    edges, warnings = learnt("xy", {"x": "z", "y": "x"}, x=x, z=z, y=x + y * np.exp(x / 2))
    assert not edges
    assert "Dropped x <-> y" in warnings


def test_two_graphs_that_covariances_cannot_tell_apart_are_both_named(noise):
    hidden, x, z, y, *_ = noise
    x = z + hidden + x / 2
    edges, warnings = learnt("zxy", {"x": "z", "y": "x"}, x=x, z=z, y=x + hidden + y / 2)
    assert edges == ["zy"]
    assert "x <-> y, with 'z' as an instrument" in warnings
