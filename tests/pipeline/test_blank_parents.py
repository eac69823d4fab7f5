from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from fmog_cli.fitting import runtime
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.storage.model_file import load_model, save_model
from tests import fits

ARROWS = checked_arrows("xy", [], {"y": ["x"]})


def hidden_where_high(table):
    """Missing at random, in a way that biases the complete rows."""
    chances = np.where(table.y > table.y.median(), 0.7, 0.0)
    return table.assign(x=table.x.mask(np.random.default_rng(1).random(len(table)) < chances))


def slope(model):
    return next(iter(model.density.regression.of_column(1).values()))


def test_the_gaussian_fit_has_the_closed_form_of_monotone_blanks():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = hidden_where_high(pd.DataFrame({"x": 5 + 3 * x, "y": x + noise}))
    known = table.dropna()
    back, intercept = np.polyfit(known.y, known.x, 1)
    spread = np.var(known.x - intercept - back * known.y) + back**2 * np.var(table.y)
    model = fits.auto(table, [], arrows=ARROWS, kind="gaussian")
    assert slope(model) == pytest.approx(back * np.var(table.y) / spread, rel=1e-4)
    assert (model.record.status, model.record.warnings) == ("converged", ())
    assert model.record.trace[-1] == pytest.approx(model.record.train_loglik, abs=1e-10)


def test_no_coefficient_can_better_the_gaussian_fit_of_an_instrumented_table(tmp_path):
    rng = np.random.default_rng(0)
    z, hidden, x, y = rng.normal(size=(4, 300))
    table = pd.DataFrame({"x": z + hidden + x, "y": z + 2 * hidden + x + y}).mask(rng.random((300, 2)) < 0.2)
    table = table.assign(z=z).dropna(subset=["x", "y"], how="all")
    arrows = checked_arrows("xy", [], {"x": ["z"], "y": ["x"]})
    save_model(tmp_path / "m.json", fits.auto(table, arrows=arrows, kind="gaussian"))
    density = load_model(tmp_path / "m.json").density

    def score(change):
        moved = replace(density.regression, coefficients=density.regression.coefficients + change)
        return log_density(replace(density, regression=moved), table.to_numpy()).sum()

    for signs in (1, 1), (1, -1), (-1, 1), (-1, -1):
        assert score(1e-3 * arrows.mask() * signs) < score(0)


@pytest.mark.parametrize("margins", ["none", "flexible"])
def test_a_mixture_is_recovered_where_the_complete_rows_mislead(margins):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    table = pd.DataFrame({"x": x, "y": x + rng.choice([-1, 1], 1000) + 0.3 * noise})
    holed, prior = hidden_where_high(table), {"strength": 1, "ridge": 0.1}
    whole, dropped, kept = (
        fits.fit(own, [], arrows=ARROWS, margins=margins, prior=prior)
        for own in (table, holed.dropna(), holed)
    )
    best, worst, found = (log_density(m.density, table.to_numpy()).mean() for m in (whole, dropped, kept))
    assert best - found < 0.02 < best - worst
    assert slope(kept) == pytest.approx(slope(whole), abs=0.04)
    assert "missing at random" in kept.record.warnings[-1]


def test_a_blank_category_is_drawn_and_the_seed_fixes_the_fit():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=1000)
    table = hidden_where_high(pd.DataFrame({"x": x, "y": x + rng.normal(size=1000)}))
    arrows = replace(ARROWS, types=Types({"x": Nominal(("no", "yes"))}))
    first, second = (fits.auto(table, [], arrows=arrows, kind="gaussian") for _ in range(2))

    def loss(point):
        share, mean, shift, sd = point
        no, yes = (1 - share) * norm.pdf(table.y, mean, sd), share * norm.pdf(table.y, mean + shift, sd)
        return -np.log(no * (table.x != 1) + yes * (table.x != 0)).sum()

    best = minimize(loss, [0.5, 0, 1, 1], method="Nelder-Mead")
    assert slope(first) == slope(second) == pytest.approx(best.x[2], abs=0.06)
    assert -1000 * first.record.train_loglik == pytest.approx(best.fun, abs=1)


def timed(monkeypatch, table, arrows, show=len, **settings):
    """A fit on a clock that moves by one second whenever it is read, and the time at its end."""
    clock = count()
    monkeypatch.setattr(runtime, "monotonic", clock.__next__)
    rows, plan = fits.observed(table, arrows), resolve(ModelSettings(**settings))
    return fit_model(rows, Graph.of("xy", []), plan, 0, Runtime(1, show, began=0)), next(clock)


def two_modes(is_category):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=200) if is_category else rng.normal(size=200)
    table = pd.DataFrame({"x": x, "y": x + rng.choice([-1, 1], 200) + 0.3 * rng.normal(size=200)})
    types = Types({"x": Nominal(("no", "yes"))} if is_category else {})
    return hidden_where_high(table), replace(ARROWS, types=types)


@pytest.mark.parametrize(
    ("limit", "is_category", "settings"),
    [
        (20, False, {"kind": "gaussian"}),
        (15, True, {"kind": "gaussian"}),
        (5, False, {"effort": "low"}),
        (400, False, {"effort": "low"}),
        (300, True, {"kind": "gmm", "k": 2}),
    ],
    ids=str,
)
def test_a_fit_that_the_time_limit_cut_short_can_be_repeated(monkeypatch, limit, is_category, settings):
    table, arrows = two_modes(is_category)
    model, seconds = timed(monkeypatch, table, arrows, time_limit=limit, **settings)
    assert model.plan.stop_at
    assert seconds < max(limit, 50)  # however late it is, each of the four fits takes its first steps
    again = timed(monkeypatch, table, arrows, stop_at=model.plan.stop_at, **settings)[0]
    assert (again.record, slope(again)) == (model.record, slope(model))


def test_progress_counts_the_rounds_and_time_enough_changes_nothing(monkeypatch):
    said = []
    model = timed(monkeypatch, *two_modes(False), said.append, effort="low", time_limit=1e9)[0]
    wanted = ["Gaussian start: blank parents, iteration 2", "drawing blank parents, round 2"]
    assert said.index(wanted[0]) < said.index(wanted[1])
    assert model.record == timed(monkeypatch, *two_modes(False), effort="low")[0].record
