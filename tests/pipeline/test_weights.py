"""Frequencies against repeated rows, and sampling weights against statsmodels and a known population."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fmog_cli.errors import InputError
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from tests import fits
from tests.uncertainty.models import PAPERS, table

SHRUNK = {"k": 2, "indicators": "shared", "prior": {"strength": 5, "ridge": 0.3}}
LINE = [("intercept", "y", ""), ("coefficient", "y", "x")]


def fitted(rows, **settings):
    graph = Graph.complete(rows.columns) if not rows.arrows.parents else Graph(rows.columns, ())
    return fit_model(rows, graph, resolve(ModelSettings(**settings)), 0, Runtime())


def counted(kind="plain"):
    """Two clusters, each row with a frequency from 1 to 3."""
    rng = np.random.default_rng(0)
    x = rng.normal(rng.choice([-3, 3], 90))
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=90), "z": np.abs(x) + rng.normal(size=90)})
    types, parents = {}, {"y": ["x"]} if kind == "blank parents" else {}
    if kind == "ordinal":
        frame["z"], types = np.digitize(frame.z, [2, 3, 4]), {"z": Ordinal(tuple("abcd"))}
    if kind.startswith("blank"):
        frame.loc[::6, "x"] = np.nan
    rows = fits.observed(frame, checked_arrows("xyz", [], parents, Types(types)))
    return replace(rows, weights=rng.integers(1, 4, 90).astype(float))


def repeated(rows):
    return Rows(rows.arrows, rows.values.repeat(rows.weights.astype(int), axis=0), {})


@pytest.mark.parametrize(
    "settings",
    [
        {"effort": "low"},
        {"kind": "gaussian"},
        {"kind": "gmm"},
        {"algorithm": "icf", "max_iter": 2, "starts": 1},
        {**PAPERS, "inference": "particles", "max_iter": 2, "starts": 1},
    ],
    ids=str,
)
def test_a_frequency_of_two_equals_a_repeated_row(settings):
    weighted, expanded = fitted(counted(), **settings), fitted(repeated(counted()), **settings)
    assert weighted.record == expanded.record
    assert weighted.record.n_rows == counted().size


@pytest.mark.parametrize(
    ("kind", "settings", "within"),
    [
        ("plain", {"kind": "gaussian"}, 1e-4),
        ("plain", {"kind": "gmm"}, 1e-3),
        ("plain", {"kind": "lcm"}, 1e-3),
        ("plain", {**SHRUNK, "margins": "none"}, 0.01),
        ("blanks", {**SHRUNK, "margins": "none"}, 0.01),
        ("ordinal", {**SHRUNK, "margins": "none"}, 0.01),
        ("blank parents", {"kind": "gaussian"}, 1e-4),
        ("plain", {**SHRUNK, "margins": "none", "inference": "particles", "starts": 1}, 0.1),
    ],
    ids=str,
)
def test_so_does_a_frequency_that_is_not_spelt_out(monkeypatch, kind, settings, within):
    """As those of a very large table are not. Then every sum takes the weights."""
    monkeypatch.setattr(Rows, "expanded", lambda rows: rows)
    rows = counted(kind)
    weighted, expanded, ignored = (
        log_density(fitted(some, **settings).density, rows.values)
        for some in (rows, repeated(rows), replace(rows, weights=np.ones(90)))
    )
    assert np.abs(weighted - expanded).mean() < min(within, np.abs(ignored - expanded).mean() / 2)


def test_a_cross_table_of_a_million_has_its_shares_and_their_standard_errors():
    counts, answer = np.array([4e5, 1e5, 2e5, 3e5]), Nominal(("no", "yes"))
    arrows = checked_arrows("y", ["x"], {}, Types({"y": answer}))
    rows = Rows(arrows, np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]), {}, weights=counts)
    model = fitted(rows, kind="gaussian")
    assert np.exp(log_density(model.density, rows.values)) == pytest.approx([0.8, 0.2, 0.4, 0.6], abs=1e-4)
    probit = sm.families.Binomial(sm.families.links.Probit())
    oracle = sm.GLM(rows.values[:, 0], sm.add_constant(rows.values[:, 1]), probit, freq_weights=counts).fit()
    assert table(model, rows, se="sandwich").se[LINE].to_numpy() == pytest.approx(oracle.bse, rel=0.01)
    assert model.record.n_rows == 1_000_000


@pytest.mark.parametrize("frequency", [0.15, 2.5])
def test_the_bootstrap_draws_as_many_individuals_as_the_frequencies_count(frequency):
    frame = selected(800)[0]
    rows = fits.observed(frame, checked_arrows("y", ["x"], {}))
    rows = replace(rows, weights=np.full(len(frame), frequency))
    oracle = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(cov_type="HC0").bse / np.sqrt(frequency)
    drawn = table(fitted(rows, kind="gaussian"), rows, se="bootstrap").se[LINE]
    assert drawn.tolist() == pytest.approx(oracle.tolist(), rel=0.15)


def selected(n_rows):
    """Of a population in which y = 1 + 2 x + e, those with a high y are five times as likely to be seen."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, n_rows))
    frame = pd.DataFrame({"y": 1 + 2 * x + 2 * noise, "x": x})
    chances = np.where(frame.y > 1, 1, 0.2)
    is_seen = rng.random(n_rows) < chances
    return frame[is_seen], 1 / chances[is_seen]


@pytest.mark.parametrize("settings", [{"kind": "gaussian"}, {"effort": "low"}], ids=str)
def test_sampling_weights_undo_a_selection_bias(settings):
    frame, weights = selected(2000)
    rows = fits.observed(frame, checked_arrows("y", ["x"], {}))
    survey = rows.surveyed(weights)
    mended = table(fitted(survey, **settings), survey, resamples=10).estimate[LINE]
    biased = table(fitted(rows, kind="gaussian"), rows).estimate[LINE]
    assert mended.tolist() == pytest.approx([1, 2], abs=0.2)
    assert biased.iloc[0] > 1.8


def test_sampling_weights_give_weighted_least_squares_and_its_robust_errors():
    frame, weights = selected(500)
    rows = fits.observed(frame, checked_arrows("y", ["x"], {})).surveyed(weights)
    model = fitted(rows, kind="gaussian")
    oracle = sm.WLS(frame.y, sm.add_constant(frame.x), weights).fit(cov_type="HC0")
    assert table(model, rows).estimate[LINE].tolist() == pytest.approx(oracle.params.tolist(), rel=1e-5)
    assert table(model, rows).se[LINE].tolist() == pytest.approx(oracle.bse.tolist(), rel=1e-4)
    resampled = table(model, rows, se="bootstrap", resamples=100).se[LINE]
    assert resampled.tolist() == pytest.approx(oracle.bse.tolist(), rel=0.2)
    assert (model.record.n_rows, model.record.aic) == (len(frame), None)
    with pytest.raises(InputError, match="sampling weights"):
        table(model, rows, se="observed")


def test_a_survey_counts_its_categories_by_weight():
    """So a new category acts as the population's average, and `show` sets like beside like."""
    arrows = checked_arrows("y", ["x"], {}, Types({"x": Nominal(("a", "b", "c"))}))
    x = np.repeat([0.0, 1, 2], [49, 50, 1])
    values = np.column_stack([10 * x + np.random.default_rng(0).normal(size=100), x])
    rows = Rows(arrows, values, {}).surveyed(np.choose(x.astype(int), [9, 1, 0.01]))
    kind = fitted(rows, kind="gaussian").density.types["x"]
    assert kind.counts == (90, 10, 1)
    assert kind.design(np.array([kind.NEW]))[0] == pytest.approx([0.1, 0.01], abs=0.002)


def test_the_scale_of_sampling_weights_changes_nothing():
    rows, weights = counted(), np.random.default_rng(0).lognormal(size=90)
    one, thousand = (fitted(rows.surveyed(scale * weights), effort="low") for scale in (1, 1000))
    assert one.record == thousand.record
    assert rows.surveyed(1000 * weights).size < 90


def test_the_papers_algorithms_refuse_unequal_weights():
    with pytest.raises(InputError, match="algorithm: icf takes no weights"):
        fitted(counted().surveyed(counted().weights), algorithm="icf")
