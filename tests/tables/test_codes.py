"""Codes for a missing value, totals and wild cells."""

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables.file_types import frame_chunk
from fmog_cli.tables.reading import read_table
from tests.fits import ROOT

COLUMNS = {
    "temperature": lambda rng: rng.normal(12, 8, 200).round(1),
    "age": lambda rng: rng.integers(18, 90, 200),
    "rain": lambda rng: rng.exponential(3, 200) * (rng.random(200) < 0.4),
    "scale": lambda rng: rng.integers(1, 6, 200),
}


def frame_of(values):
    return pd.DataFrame(values.astype(float)).add_prefix("x")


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
def test_a_code_is_refused_until_it_is_a_blank_or_its_column_has_a_type(prepared, kind, code, n_cells):
    table = frame_of(COLUMNS[kind](np.random.default_rng(0))).assign(other=np.sin(np.arange(200)))
    assert not prepared(table).warnings
    table.loc[: n_cells - 1, "x0"] = code
    for types in ("auto", "continuous"):
        with pytest.raises(InputError, match=rf"row 0, column 'x0'.*--missing={code} .*missing=\[{code}\]"):
            prepared(table, types=types)
    assert np.isnan(prepared(frame_chunk(table, "t").without([str(code)])).rows.values).sum() == n_cells
    assert prepared(table, types="x0=continuous").rows.values[0, 0] == code


@pytest.mark.parametrize(
    ("top", "codes"), [(5, "98,99"), (5, "8,9"), (7, "9"), (2, "9"), (10, "77,88"), (5, "7,8,9"), (5, "-1")]
)
def test_codes_beside_a_rating_scale_are_refused(prepared, top, codes):
    cells = np.append(np.resize(np.arange(1, top + 1), 200), np.resize(np.array(codes.split(","), int), 12))
    with pytest.raises(InputError, match=f"--missing={codes} "):
        prepared(frame_of(cells))


def test_several_codes_share_one_refusal_and_covariates_count(prepared):
    values = np.random.default_rng(1).normal(size=(100, 2))
    values[:5], values[5:8, 1] = -999, 9998
    with pytest.raises(InputError, match=r"-999 in x0, x1; 9998 in x1.*--missing=-999,9998"):
        prepared(frame_of(values), covariates=("x1",))


@pytest.mark.parametrize("wild", [[5123.5], [-4000], [51234, 60321]])
def test_wild_cells_are_named(prepared, wild):
    values = np.random.default_rng(2).normal(50, 10, (400, 2))
    values[7 : 7 + len(wild), 1] = wild
    found = [warning.partition(", far")[0] for warning in prepared(frame_of(values)).warnings]
    assert found == [f"'x1' is {value} at t, row {7 + at}" for at, value in enumerate(wild)]


@pytest.mark.parametrize("n_rows", [40, 1000])
def test_heavy_tails_and_honest_nines_are_left_alone(prepared, n_rows):
    rng, shape = np.random.default_rng(3), (n_rows, 30)
    columns = [
        rng.standard_cauchy(shape),
        rng.lognormal(0, 2, shape),
        rng.pareto(1.5, shape) * (rng.random(shape) < 0.05),
        rng.negative_binomial(0.3, 0.1, shape),
        rng.integers(-1, 100, shape),
        rng.choice([1, 3, 9], shape),
        rng.integers(-10, 11, shape),
        rng.choice([-5, -2.3, 0], shape),
        rng.integers(1, 10, shape),
    ]
    assert not prepared(frame_of(np.hstack(columns))).warnings


@pytest.mark.parametrize("path", sorted(ROOT.glob("data/**/*.csv")), ids=lambda path: path.stem)
def test_the_shipped_tables_need_no_flag(prepared, path):
    result = prepared(read_table(path))
    assert (result.warnings, result.roles.groups) == ((), None)


def test_the_remedy_for_a_code_spares_columns_where_the_value_is_real(prepared, read):
    rows = np.arange(200)
    frame = pd.DataFrame({"my vote": np.where(rows < 12, 9, rows % 5 + 1), "school": rows % 11 + 6})
    with pytest.raises(InputError, match=r"--missing='my vote=9' .*missing=\['my vote=9'\]"):
        prepared(frame)
    for missing in ("my vote=9", "My Vote=9,absent=7"):
        values = prepared(read(frame.to_csv(index=False), missing=missing)).rows.values
        assert np.isnan(values).sum(axis=0).tolist() == [12, 0]
