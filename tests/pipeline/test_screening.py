from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.screening import repeated_measures_warnings, table_warnings
from tests.fits import ROOT

COLUMNS = {
    "temperature": lambda rng: rng.normal(12, 8, 200).round(1),
    "age": lambda rng: rng.integers(18, 90, 200),
    "rain": lambda rng: rng.exponential(3, 200) * (rng.random(200) < 0.4),
    "scale": lambda rng: rng.integers(1, 6, 200),
}


def observed(values, n_covariates=0):
    names = tuple(f"x{at}" for at in range(values.shape[1]))
    split = len(names) - n_covariates
    return Rows(Arrows(names[:split], names[split:], {}), values.astype(float), {})


def screened(values, n_covariates=0):
    return table_warnings(observed(values, n_covariates), lambda row: f"line {row + 2}")


@pytest.mark.parametrize("n_cells", [1, 12, 120])
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("temperature", -999),
        ("temperature", -99),
        ("temperature", 999.9),
        ("temperature", -32768),
        ("age", 9999),
        ("age", -1),
        ("rain", -1),
        ("rain", -9.99),
        ("scale", 99),
        ("scale", -9),
    ],
)
def test_a_missing_value_code_is_named_with_its_remedy(kind, code, n_cells):
    column = COLUMNS[kind](np.random.default_rng(0)).astype(float)
    assert not screened(column[:, None])
    column[:n_cells] = code
    (warning,) = screened(column[:, None])
    assert f"--missing={code} (in Python, missing=[{code}])" in warning


def test_several_codes_share_one_warning_and_covariates_count():
    values = np.random.default_rng(1).normal(size=(100, 2))
    values[:5], values[5:8, 1], values[8] = -999, 9998, np.nan
    (warning,) = screened(values, n_covariates=1)
    assert "-999 in 'x0' (5 cells), 'x1' (5 cells); 9998 in 'x1' (3 cells)" in warning
    assert "--missing=-999,9998" in warning


@pytest.mark.parametrize("wild", [[5123.5], [-4000], [51234, 60321]])
def test_wild_cells_are_named(wild):
    values = np.random.default_rng(2).normal(50, 10, (400, 2))
    values[7 : 7 + len(wild), 1] = wild
    found = [warning.partition(", far")[0] for warning in screened(values)]
    assert found == [f"'x1' is {value} at line {9 + at}" for at, value in enumerate(wild)]


@pytest.mark.parametrize("n_rows", [40, 1000])
def test_heavy_tails_and_honest_nines_are_left_alone(n_rows):
    rng, shape = np.random.default_rng(3), (n_rows, 30)
    columns = [
        rng.standard_cauchy(shape),
        rng.lognormal(0, 2, shape),
        rng.pareto(1.5, shape) * (rng.random(shape) < 0.05),
        rng.negative_binomial(0.3, 0.1, shape),
        rng.integers(-1, 100, shape),
        rng.choice([1, 3, 9], shape),
    ]
    assert not screened(np.hstack(columns))


@pytest.mark.parametrize("path", sorted(ROOT.glob("data/**/*.csv")), ids=lambda path: path.stem)
def test_the_shipped_tables_give_no_warning(path):
    table = pd.read_csv(path)
    values = table.select_dtypes("number").to_numpy()
    labels = {name: pd.factorize(table[name])[0] for name in table if table[name].nunique() < 20}
    assert not screened(values) + repeated_measures_warnings(observed(values), labels)


def visits(n_units, n_visits, likeness=1.0):
    rng, codes = np.random.default_rng(4), np.repeat(np.arange(n_units), n_visits)
    return observed(likeness * rng.normal(size=(n_units, 4))[codes] + rng.normal(size=(len(codes), 4))), codes


@pytest.mark.parametrize(
    ("name", "n_units", "n_visits"), [("rat", 30, 6), ("eye", 90, 2), ("PatientID", 8, 40)]
)
def test_repeated_measures_are_named_unless_they_have_groups(name, n_units, n_visits):
    observations, codes = visits(n_units, n_visits)
    others = {"fold": np.arange(len(codes)) % 5, name: np.append(codes[:-1], -1)}
    (warning,) = repeated_measures_warnings(observations, others)
    assert f"--groups {name} " in warning
    assert not repeated_measures_warnings(replace(observations, groups=codes), others)


@pytest.mark.parametrize(
    ("n_units", "n_visits", "likeness"), [(3, 50, 3), (12, 40, 3), (30, 6, 0), (99, 1, 3)]
)
def test_classes_and_labels_of_unlike_rows_are_not_repeated_measures(n_units, n_visits, likeness):
    observations, codes = visits(n_units, n_visits, likeness)
    assert not repeated_measures_warnings(observations, {"species": codes})


def test_growth_does_not_hide_that_a_subjects_rows_are_alike():
    rng, codes, age = np.random.default_rng(0), np.repeat(np.arange(40), 10), np.tile(np.arange(10), 40)
    weight = 3 * age + rng.normal(size=40)[codes] + rng.normal(size=400)
    weight[::17] = np.nan
    for n_covariates in (0, 1):
        observations = observed(np.column_stack([weight, age]), n_covariates)
        (warning,) = repeated_measures_warnings(observations, {"chick": codes})
        assert "--groups chick " in warning
        assert not repeated_measures_warnings(observations, {"chick": rng.permutation(codes)})


def test_whole_numbers_that_spell_dates_are_named():
    days = pd.date_range("2019-12-01", periods=90).strftime("%Y%m%d").to_numpy(float)
    (warning,) = screened(np.column_stack([np.append(days, np.nan), 20_190_000 + 137 * np.arange(91)]))
    assert "'x0' seems to hold dates, such as 20191201" in warning


def test_a_measurement_that_is_left_out_is_not_taken_for_a_subject(fmog):
    line = f"learn-graph {ROOT}/data/penguins.csv --columns body_mass_g,bill_length_mm,bill_depth_mm"
    assert "--groups" not in fmog(line).stderr
