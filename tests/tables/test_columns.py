from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables.columns import holds_text
from fmog_cli.tables.reading import read_table

DATA = Path(__file__).parents[2] / "data"
ROWS = np.arange(12)
FRAME = pd.DataFrame(
    {
        "n": ROWS[::-1] + 1,
        "patient_id": ROWS**2,
        "a": np.sqrt(ROWS),
        "count": ROWS**2,
        "flag": ROWS % 2,
        "fold": ROWS % 3,
        "tenth": 0.1,
        "void": np.nan,
        "day": pd.date_range("2020-01-01", periods=12),
        "word": [*"abcdefghijk", "7"],
    }
)


@pytest.fixture
def table(read):
    return read(FRAME.to_csv(index=False))


def test_the_default_is_every_column_that_has_a_type_with_reasons_for_the_rest(prepared, table):
    result = prepared(table, exclude=("FOLD",))
    assert result.rows.columns == ("a", "count", "flag")
    assert result.notes == (
        f"{table.source}: left out n (a row counter); patient_id (an identifier or code); tenth (constant); "
        "void (all blank); day (dates or times); word (free text, ids or over 100 categories). To model "
        "one, name its type, as in --types NAME=nominal.",
    )
    assert result.roles.left_out.keys() == {*table.names} - {*result.rows.columns}


def test_types_continuous_takes_the_same_numbers_and_no_text(prepared):
    result = prepared(FRAME.assign(word=[*"xy"] * 6, flag=ROWS > 5), types="continuous")
    assert result.rows.columns == ("a", "count", "flag", "fold")
    assert not result.rows.arrows.types.by_name
    assert result.roles.left_out["word"] == "text, which cannot be continuous"
    assert [*prepared(FRAME, types="continuous,fold=nominal").rows.arrows.types.by_name] == ["fold"]


def test_columns_that_are_asked_for_are_used(prepared, table):
    result = prepared(table, columns=("flag", "A", "n", "word"))
    assert (result.rows.columns, result.notes) == (("flag", "a", "n", "word"), ())


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        (["day"], r"day \(dates"),
        (["tenth"], r"tenth \(constant\)"),
        (["void"], r"void \(all blank\)"),
        (["a", "A"], "'a' is asked for twice"),
        (["fold"], "'fold' holds the folds"),
        (["cuont"], "Did you mean 'count'"),
        ([], "--columns"),
    ],
)
def test_unusable_requests_are_refused(prepared, table, requested, message):
    with pytest.raises(InputError, match=message):
        prepared(table, columns=requested, groups="fold")


def with_cell(cell):
    frame = FRAME.astype({"a": object})
    frame.loc[4, "a"] = cell
    return frame.to_csv(index=False)


@pytest.mark.parametrize("cell", ["1.2.3", "inf"])
@pytest.mark.parametrize("requested", [None, ["a"]])
def test_a_typo_is_refused_and_does_not_make_the_column_text(prepared, read, cell, requested):
    table = read(with_cell(cell))
    with pytest.raises(InputError, match=f"line 6, column 'a': '?{cell}"):
        prepared(table, columns=requested)
    assert prepared(table, columns=["count"]).rows.columns == ("count",)


def test_a_blank_does_not_make_the_column_text(prepared, read):
    assert prepared(read(with_cell("?"))).rows.columns[0] == "a"


def test_thousands_separators_do_not_make_the_column_text(prepared, read):
    with pytest.raises(InputError, match="thousands"):
        prepared(read('a,b\n"1,234.5",0.5\n"2,345.5",1.5\n'))


def test_no_column_to_model_is_refused_with_reasons(prepared, read):
    with pytest.raises(InputError, match=r"a \(constant\); b \(free text.*--types"):
        prepared(read("a,b\n1,x\n1,y\n1,z\n"))


@pytest.mark.parametrize("dataset", ["fire", "heart", "penguins", "wine"])
def test_all_the_columns_of_the_shipped_tables_are_modelled(prepared, dataset):
    table = read_table(DATA / f"{dataset}.csv")
    assert prepared(table).rows.columns == table.names


def test_excluded_columns_are_not_chosen_or_checked(prepared, read):
    table = read(with_cell("1.2.3"))
    assert prepared(table, exclude=["A"]).rows.columns == ("count", "flag", "fold")
    with pytest.raises(InputError, match="both asked for and excluded"):
        prepared(table, columns=["count"], exclude=["count"])


def with_column(read, name, cells):
    frame = pd.DataFrame({"a": np.sqrt(np.arange(len(cells))), name: cells})
    return read(frame.to_csv(index=False))


@pytest.mark.parametrize(
    "cells",
    [[*range(1000, 1300, 3), *(f"PC {n}" for n in range(20))], [0, 1, 2, "3+"] * 9, [0, 1, 2] * 9 + ["3+"]],
    ids=["tickets", "classes", "a rare class"],
)
def test_words_that_are_no_slips_make_a_column_text(read, cells):
    assert holds_text(with_column(read, "b", cells).columns["b"])


@pytest.mark.parametrize("cells", [[0, 1, 2] * 9 + ["l"], [*np.arange(30) / 7, *["n.d."] * 9]])
def test_a_typo_or_a_word_for_a_blank_is_refused(prepared, read, cells):
    with pytest.raises(InputError, match=r"is not a number.*--missing"):
        prepared(with_column(read, "b", cells))


@pytest.mark.parametrize(
    "name", ["subject_id", "PatientID", "zip", "ZIP Code", "id_school", "userid", "distid", "Subject"]
)
def test_codes_that_repeat_are_left_out(prepared, read, name):
    assert f"{name} (an identifier or code)" in prepared(with_column(read, name, [*ROWS**2] * 3)).notes[0]


@pytest.mark.parametrize("name", ["aphid", "household"])
def test_a_count_that_is_only_named_like_an_id_is_modelled(prepared, read, name):
    counts = np.random.default_rng(0).geometric(0.3, 200)
    assert name in prepared(with_column(read, name, counts)).rows.columns


@pytest.mark.parametrize("name", ["lipid", "paid", "patient_age", "idle", "row"])
def test_names_that_only_resemble_codes_are_kept(prepared, read, name):
    assert prepared(with_column(read, name, [*ROWS**2] * 3)).rows.columns == ("a", name)


def test_a_column_may_be_named_inf(prepared, read):
    assert prepared(read(FRAME[["a", "count"]].to_csv(index=False, header=["a", "inf"]))).rows.columns == (
        "a",
        "inf",
    )


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("height", ROWS + 58, None),
        ("celsius", ROWS - 5, None),
        ("age", ROWS, None),
        ("sample", ROWS + 101, "a row counter"),
        ("id", ROWS + 58, "an identifier or code"),
        ("account", ROWS + 10**18, "an identifier or code"),
        ("account", (ROWS + 1) ** 2 * 10**16 + 7, "an identifier or code"),
        ("kilograms", (ROWS + 1) * 1e24, None),
    ],
)
def test_counters_and_long_ids_are_told_from_measurements(prepared, read, name, cells, reason):
    assert prepared(with_column(read, name, cells)).roles.left_out.get(name) == reason
