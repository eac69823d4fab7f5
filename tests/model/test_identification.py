from itertools import combinations

import numpy as np
import pytest

from fmog_cli.model.graph import Graph
from fmog_cli.model.identification import unidentified
from fmog_cli.pipeline.checks import checked_arrows


@pytest.mark.parametrize(
    ("parents", "edges", "expected"),
    [
        ({"y": "x"}, ["xy"], ["xy"]),
        ({"y": "x", "x": "z"}, ["xy"], []),
        ({"y": "xz", "x": "z"}, ["xy"], ["xy", "zy"]),
        ({"y": "x"}, ["xy", "xw"], []),
        ({"y": "xw", "x": "z", "w": "z"}, ["xy", "wy", "xw"], ["xy", "wy"]),
        ({"y": "w", "w": "x"}, ["xy"], []),
    ],
)
def test_textbook_graphs(parents, edges, expected):
    found = unidentified(checked_arrows("xyw", [], parents), Graph.of("xyw", edges))
    assert set(map("".join, found)) == set(expected)


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_differences_of_the_moments_in_all_parameters(seed):
    rng, names = np.random.default_rng(seed), "abcde"
    arrows, edges = ([p for p in combinations(range(5), 2) if rng.random() < 0.45] for _ in range(2))

    def moments(point):
        slopes, errors = np.zeros((2, 5, 5))
        for (i, j), value in zip(arrows, point, strict=False):
            slopes[i, j] = value
        for (i, j), value in zip(edges, point[len(arrows) :], strict=False):
            errors[i, j] = errors[j, i] = value
        paths = np.linalg.inv(np.eye(5) - slopes)
        return (paths.T @ (errors + np.diag(3 + point[-5:])) @ paths).ravel()

    point = rng.uniform(0.3, 1, len(arrows) + len(edges) + 5)
    jacobian = np.array([moments(point + h) - moments(point - h) for h in 1e-5 * np.eye(len(point))]) / 2e-5
    directions, sizes, _ = np.linalg.svd(jacobian)
    is_free = np.linalg.norm(directions[:, sizes < 1e-7], axis=1) > 1e-4
    parents = {names[j]: [names[i] for i, child in arrows if child == j] for j in range(5)}
    graph = Graph.of(names, [(names[i], names[j]) for i, j in edges])
    assert set(unidentified(checked_arrows(names, [], parents), graph)) == {
        (names[i], names[j]) for (i, j), free in zip(arrows, is_free, strict=False) if free
    }
