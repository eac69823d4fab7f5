"""Draws are written as the table's cells were: on its steps, at its favourite values, within its bounds."""

import json

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load
from fmog_cli.model.columns.recording import on_step, step_of


@pytest.mark.parametrize("step", [0.01, 0.25, 1, 25, 1e-9])
def test_the_step_is_found_in_either_precision_and_despite_a_stray_cell(step):
    cells = on_step(np.random.default_rng(0).normal(300, 60, 200) * step, step)
    cells[0] += step / 3
    assert step_of(cells) == step_of(cells.astype(np.float32).astype(float)) == step


def test_unrounded_numbers_have_no_step():
    assert step_of(np.random.default_rng(0).normal(size=200)) is None


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("recording") / "m.json"
    pulse = rng.normal(75, 10, 500)
    table = pd.DataFrame({"pulse": np.where(rng.random(500) < 0.5, pulse.round(-1), pulse.round())})
    table["hours"] = np.where(rng.random(500) < 0.3, 38, rng.normal(35, 8, 500).round())
    table["fee"] = np.where(
        rng.random(500) < 0.6, 50 * rng.integers(9, 200, 500), rng.integers(450, 9999, 500)
    )
    table["price"] = np.exp(rng.normal(size=500)).round(2)
    table["cover"], table["marks"] = rng.beta(4, 1.5, 500).round(4), (100 * rng.beta(5, 1.5, 500)).round(1)
    table["tax_pct"], table["day"] = rng.normal(70, 9, 500).clip(max=93.1).round(1), rng.integers(1, 31, 500)
    table.loc[0, "tax_pct"] = 93.2
    FactorialMixture(kind="gaussian", graph=[]).fit(table).save(path)
    return table, load(path), path


def test_draws_and_drawn_fills_have_the_columns_digits_and_bounds(fitted):
    table, model, _ = fitted
    for drawn in model.sample(20_000), model.impute(table * np.nan, fill="draw"):
        for name, decimals in {"pulse": 0, "price": 2, "cover": 4, "marks": 1}.items():
            assert drawn[name].equals(drawn[name].round(decimals))
        assert drawn.price.min() > 0
        assert drawn.cover.max() <= 1
        assert drawn[["marks", "tax_pct"]].max(axis=None) <= 100
        assert drawn.day.min() == 1


def test_favourite_values_are_drawn_about_as_often_as_they_came(fitted):
    table, model, _ = fitted
    shares = model.sample(20_000).pulse.value_counts(normalize=True)
    for value in 60, 70, 80, 90:
        assert shares[value] == pytest.approx((table.pulse == value).mean(), abs=0.03)
    assert shares[74] > 0.005
    drawn = model.sample(20_000)
    assert (drawn.hours == 38).mean() == pytest.approx((table.hours == 38).mean(), abs=0.03)
    assert (drawn.fee % 50 == 0).mean() == pytest.approx((table.fee % 50 == 0).mean(), abs=0.05)


def test_the_file_has_no_favourite_or_least_cell_of_one_row(fitted):
    table, _, path = fitted
    document = json.loads(path.read_text())
    assert [value for value, *_ in document["recordings"]["hours"]["favourites"]] == [38]
    assert document["types"]["marks"]["least"] * np.e != pytest.approx(table.marks.min())
