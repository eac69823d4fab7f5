from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.selection.holdout import _inner_folds
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.settings import ModelSettings
from tests import fits


def fitter_of(table, edges, units=None):
    data = fits.component(replace(fits.observed(table), groups=units), Graph.of(list(table), edges))
    return ComponentFitter(data, resolve(ModelSettings(starts=1, tol=1e-7)), 0, Runtime())


def test_inner_folds_keep_units_whole_and_hold_out_each_row_once():
    table, units = fits.draw(fits.planted(), 90), np.random.default_rng(0).integers(20, size=90)
    folds = list(_inner_folds(fitter_of(table, fits.CHAIN, units), 4000, 600))
    for fitter, held_out in folds:
        assert not {*fitter.data.rows.units} & {*units[held_out]}
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(90))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"a": 4, "b": 4}),
        ({"a": 2, "b": 2}, {"a": 4, "b": 4, "c": 2}),
        ({"a": 6, "b": 6, "c": 2}, {"a": 4, "b": 4, "c": 2}),
    ],
    ids=["fresh", "more", "fewer"],
)
def test_a_start_from_a_like_fit_ends_about_as_high_as_a_cold_one(before, after):
    fitter = fitter_of(fits.draw(fits.planted(), 600), fits.CHAIN)
    like = Candidate(indicators="shared", k=before, margins="none", strength=5, ridge=2)
    candidate = like.replace(k=after, strength=20)
    warm, cold = fitter.fit(candidate, fitter.fit(like)), fitter.fit(candidate)
    assert warm.problem.layout == cold.problem.layout
    assert warm.solution.objective > cold.solution.objective - 0.02


@pytest.mark.slow
def test_the_clique_that_levels_help_leads_though_another_is_as_large():
    rng = np.random.default_rng(0)
    cluster, noise = rng.integers(3, size=400), rng.normal(size=(400, 5))
    x, y = np.array([[-3, 0, 3], [2, -3, 2]])[:, cluster] + 0.6 * noise[:, :2].T
    table = pd.DataFrame({"a": noise[:, 0] + noise[:, 2], "x": x, "y": y})
    graph, plan = Graph.of("axy", [("a", "x"), ("x", "y")]), resolve(ModelSettings(indicators="shared"))
    one, two = (
        fit_model(fits.observed(table), graph, plan, 0, Runtime(threads)).record for threads in (1, 2)
    )
    assert graph.partition[0] == ("a", "x")
    leads = {trial.choice.leading: trial.lead for trial in one.searches[0].trials[:2]}
    assert leads["x", "y"] > leads["a", "x"] + 0.2
    assert {"x", "y"} <= set(one.searches[0].chosen.leading)
    assert one == two
