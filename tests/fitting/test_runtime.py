"""Time limits are tested on a clock that moves by one second whenever it is read."""

import json
from itertools import count

import numpy as np
import pytest

from fmog_cli import FactorialMixture
from fmog_cli.commands import console
from fmog_cli.fitting import runtime
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from tests import fits

TABLE = fits.uci("wine", "malic_acid ash flavanoids hue")


def fitted(monkeypatch, threads=1, show=len, **settings):
    clock = count()
    monkeypatch.setattr(runtime, "monotonic", clock.__next__)
    plan, graph = resolve(ModelSettings(**settings)), Graph.complete(list(TABLE))
    return fit_model(fits.observed(TABLE), graph, plan, 0, Runtime(threads, show, began=0)), next(clock)


@pytest.mark.parametrize(
    ("limit", "settings"),
    [
        (3, {}),
        (150, {}),
        (900, {}),
        (12, {"kind": "gmm"}),
        (8, {"algorithm": "icf"}),
        (15, {"k": 2, "inference": "particles"}),
    ],
    ids=str,
)
def test_a_limit_is_kept_and_the_fit_that_it_cut_short_can_be_repeated(monkeypatch, limit, settings):
    model, seconds = fitted(monkeypatch, time_limit=limit, **settings)
    assert seconds < 1.2 * limit + 10
    assert json.dumps(model.plan.stop_at) in model.record.warnings[0]
    again = fitted(monkeypatch, 2, stop_at=model.plan.stop_at, **settings)[0]
    assert again.record == model.record
    np.testing.assert_array_equal(*(log_density(own.density, TABLE.to_numpy()) for own in (model, again)))


def test_more_time_gives_a_better_model_and_enough_changes_nothing(monkeypatch):
    short, long, free = (fitted(monkeypatch, time_limit=limit)[0] for limit in (20, 1e6, None))
    assert short.record.train_loglik < long.record.train_loglik - 0.1
    assert (long.record, long.plan.stop_at) == (free.record, None)


def test_progress_names_each_stage_and_counts_its_steps(monkeypatch):
    said = []
    fitted(monkeypatch, show=said.append)
    wanted = [
        "search, part 1 of 3 (margins), candidate 1",
        "fitting the chosen model, iteration 2",
        "averaging, fit 8 of 8",
    ]
    assert sorted(map(said.index, wanted)) == list(map(said.index, wanted))


def test_a_log_gets_a_line_now_and_then_and_the_flag_sets_the_limit(fmog, frame, monkeypatch):
    monkeypatch.setattr(console, "monotonic", count().__next__)
    lines = fmog("fit t.csv -o m.json --jobs 1 --set models.fmog.effort=low").stderr.splitlines()
    assert 1 < sum("t, fmog: component 1 of 2: search" in line for line in lines) < 100
    assert "cut the search short" in fmog("fit t.csv -o m.json --time-limit 1e-9").stderr
    with pytest.warns(UserWarning, match="time limit"):
        FactorialMixture(time_limit=1e-9).fit(frame)
