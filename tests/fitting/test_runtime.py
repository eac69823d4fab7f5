"""Time limits are tested on a clock that moves by one second whenever it is read."""

import json
import re
from contextlib import nullcontext
from itertools import count
from queue import Queue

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
        (450, {}),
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
    assert short.record.train_loglik < long.record.train_loglik - 0.05
    assert (long.record, long.plan.stop_at) == (free.record, None)


def test_progress_names_each_stage_and_counts_its_steps(monkeypatch):
    said = []
    fitted(monkeypatch, show=said.append)
    wanted = [
        "search, part 1 of 3, candidate 1",
        "fitting the chosen model, iteration 2",
        "the ensemble, fit 5",
        "scoring the training rows, 0% done",
    ]
    assert sorted(map(said.index, wanted)) == list(map(said.index, wanted))


def test_reserved_time_is_taken_from_every_later_stage(monkeypatch):
    monkeypatch.setattr(runtime, "monotonic", lambda: 0)
    whole = Runtime(began=0).limited(100, None)
    first = whole.part(0.5).stage("first", "")
    assert len(list(first.steps(first.reserve(20) for _ in range(5)))) == 2
    second = whole.stage("second", "")
    assert len(list(second.steps(second.reserve(20) for _ in range(5)))) == 3


def test_a_log_gets_the_latest_news_again_and_again_through_a_long_step(monkeypatch):
    lines = Queue()
    monkeypatch.setattr(console, "_log", lines.put)
    monkeypatch.setattr(console, "_LOG_SECONDS", 0.01)
    monkeypatch.setattr(console, "monotonic", count(step=30).__next__)
    with console.Console(quiet=False).status("t") as say:
        say("a short step")
        say("a long step")
        while "long" not in (first := lines.get(timeout=60)):
            pass
        second = lines.get(timeout=60)
    assert first != second
    assert all(re.fullmatch(r"t: a long step \[\d\d:[03]0\]", line) for line in (first, second))


def test_a_log_names_the_component_and_the_flag_sets_the_limit(fmog, frame, monkeypatch):
    said = []
    monkeypatch.setattr(console.Console, "status", lambda *_: nullcontext(said.append))
    fmog("fit t.csv -o m.json --jobs 1 --set models.fmog.effort=low")
    assert any(line.startswith("component 1 of 2: search") for line in said)
    assert "cut the work short" in fmog("fit t.csv -o m.json --time-limit 1e-9").stderr
    with pytest.warns(UserWarning, match="time limit"):
        FactorialMixture(time_limit=1e-9).fit(frame)


@pytest.mark.parametrize("stage", ["serch1", "search", "search9"])
def test_a_stage_that_the_fit_lacks_is_refused(stage):
    with pytest.raises(ValueError, match=f"stage.*{stage}"):
        FactorialMixture(kind="gaussian", stop_at={stage: 1}).fit(TABLE)


def test_a_fit_to_only_some_of_the_rows_says_so(monkeypatch):
    warnings = fitted(monkeypatch, k=3, stop_at={"fit1": 0})[0].record.warnings
    assert re.search(r"was fitted to 1[34]\d of the 178 rows", " ".join(warnings))
