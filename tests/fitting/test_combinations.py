"""Each rule of the table, met by a real fit or a real request."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.fitting.combinations import RULES
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline import components
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from scripts import combinations
from tests import fits
from tests.uncertainty.models import table

PLAIN = {"k": 2, "indicators": "shared", "margins": "none", "prior": {"strength": 5, "ridge": 0.3}}
QUICK = {"starts": 1, "max_iter": 3}
PAPERS = {"indicators": None, "margins": None, "prior": None}
SETTINGS = {
    "estimator: bayes": {"estimator": "bayes", "draws": 4, "chains": 1},
    "time_limit": {"time_limit": 10},
    "budget": {"budget": 8},
    "inference: budgeted": PAPERS | {"inference": "budgeted", "budget": 2},
    "kind: lvm": PAPERS | {"kind": "lvm"},
    "a given k": {"k": 2},
    "no shrinkage prior": {"prior": "experts"},
    "a search": {"margins": "auto"},
    "an ensemble": {"k": "auto"},
    "an indicator for each column": {"indicators": "independent"},
    "particles": {"inference": "particles", "budget": 8},
    "flexible margins": {"margins": "flexible"},
    "AIC, BIC and chi-square": {"estimator": "ml", "prior": None},
}


def fitted(features):
    rng = np.random.default_rng(0)
    (x, y, z), mode = rng.normal(size=(3, 80)), rng.choice([-4, 4], 80)
    frame, parents = pd.DataFrame({"x": x, "y": x + y + mode, "z": z + mode}), {}
    if features & {"covariates or parents", "curves", "blank parents", "drawn parents"}:
        parents = {"y": ["x"]}
    if features & {"blank parents", "drawn parents"}:
        frame.loc[:5, "x"] = np.nan
    if "curves" in features:
        frame.y = frame.y.clip(0)
    if "an instrument" in features:
        parents = {"y": ["x"], "z": ["y"]}
    rows = fits.observed(frame, checked_arrows("xyz", [], parents))
    rows = replace(rows, groups=np.arange(80) % 20) if "groups" in features else rows
    rows = rows.surveyed(rng.uniform(1, 2, 80)) if "sampling weights" in features else rows
    rows = (
        replace(rows, times=frame.z.rank().to_numpy())
        if "errors that persist over time" in features
        else rows
    )
    settings = PLAIN | QUICK
    for feature in sorted(features, reverse=True):
        settings |= SETTINGS.get(feature, {})
    return fit_model(
        rows, Graph.of("xyz", [("y", "z")]), resolve(ModelSettings(**settings)), 0, Runtime()
    ), rows


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: f"{rule.first} with {rule.second}")
def test_a_pair_is_refused_or_reduced_as_the_table_says(rule, monkeypatch):
    monkeypatch.setattr(components, "_LONG", 80)
    features = {rule.first, rule.second}
    if rule.verdict == "reduced":
        assert rule.wording in fitted(features)[0].record.reductions
    else:
        with pytest.raises(InputError) as refusal:
            table(*fitted(features), se="sandwich")
        assert rule.wording in str(refusal.value)


def test_what_combines_has_no_reduction(monkeypatch):
    monkeypatch.setattr(components, "_LONG", 80)
    record = fitted(
        {"an ensemble", "flexible margins", "covariates or parents", "groups", "sampling weights"}
    )[0].record
    assert record.reductions is None
    assert record.searches[-1].chosen.members


def test_the_manual_has_the_table():
    assert combinations.PAGE.read_text() == combinations.page()
    assert "| particles | reduced |" in combinations.page()
