from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables.columns import choose_columns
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


def test_the_default_is_every_continuous_column_with_reasons_for_the_rest(table):
    choice = choose_columns(table, None, reserved=["FOLD"])
    assert choice.names == ("a", "count")
    assert choice.notes == (
        f"{table.source}: left out n, patient_id (a row counter); flag (fewer than 10 distinct values); "
        "tenth (constant); void (all blank); day (dates or times); word (text). To model categories too, "
        "add --types auto.",
    )


def test_a_reserved_column_is_not_chosen_even_if_continuous(table):
    assert choose_columns(table, None, reserved=["count"]).names == ("a",)


def test_text_is_used_if_it_is_asked_for(table):
    assert choose_columns(table, ["a", "word"]).names == ("a", "word")


def test_requested_number_columns_are_used(table):
    assert choose_columns(table, ["A"]).notes == ()
    choice = choose_columns(table, ["flag", "A", "n"])
    assert choice.names == ("flag", "a", "n")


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
def test_unusable_requests_are_refused(table, requested, message):
    with pytest.raises(InputError, match=message):
        choose_columns(table, requested, reserved=["fold"])


def with_cell(cell):
    frame = FRAME.astype({"a": object})
    frame.loc[4, "a"] = cell
    return frame.to_csv(index=False)


@pytest.mark.parametrize("cell", ["1.2.3", "inf"])
@pytest.mark.parametrize("requested", [None, ["a"]])
def test_a_typo_is_refused_and_does_not_make_the_column_text(read, cell, requested):
    table = read(with_cell(cell))
    with pytest.raises(InputError, match=f"line 6, column 'a': '?{cell}"):
        choose_columns(table, requested)
    assert choose_columns(table, ["count"]).names == ("count",)


def test_a_blank_does_not_make_the_column_text(read):
    assert choose_columns(read(with_cell("?")), None).names == ("a", "count")


def test_thousands_separators_do_not_make_the_column_text(read):
    with pytest.raises(InputError, match="thousands"):
        choose_columns(read('a,b\n"1,234.5",0.5\n"2,345.5",1.5\n'), None)


def test_no_continuous_column_is_refused_with_reasons(read):
    with pytest.raises(InputError, match=r"a \(fewer than 10.*b \(text\).*--columns.*columns:"):
        choose_columns(read("a,b\n1,x\n2,y\n"), None)


@pytest.mark.parametrize(
    ("dataset", "names"),
    [
        ("glass", "RI Na Mg Al Si K Ca Ba Fe"),
        ("fire", "FFMC DMC DC ISI temp RH wind area"),
        ("heart", "age trestbps chol thalach oldpeak"),
        ("yeast", "mcg gvh alm mit vac nuc"),
    ],
)
def test_default_columns_of_the_shipped_tables(dataset, names):
    assert choose_columns(read_table(DATA / f"{dataset}.csv"), None).names == tuple(names.split())


def test_excluded_columns_are_not_chosen_or_checked(read):
    table = read(with_cell("1.2.3"))
    assert choose_columns(table, None, exclude=["A"]).names == ("count",)
    with pytest.raises(InputError, match="both asked for and excluded"):
        choose_columns(table, ["count"], exclude=["count"])


def choice_with(read, name, cells):
    frame = pd.DataFrame({"a": np.sqrt(np.arange(len(cells))), name: cells})
    return choose_columns(read(frame.to_csv(index=False)), None)


@pytest.mark.parametrize(
    "cells",
    [[*range(1000, 1300, 3), *(f"PC {n}" for n in range(20))], [0, 1, 2, "3+"] * 9, [0, 1, 2] * 9 + ["3+"]],
    ids=["tickets", "classes", "a rare class"],
)
def test_words_that_are_no_slips_make_a_column_text(read, cells):
    assert "left out b (text)" in choice_with(read, "b", cells).notes[0]


@pytest.mark.parametrize("cells", [[0, 1, 2] * 9 + ["l"], [*np.arange(30) / 7, *["n.d."] * 9]])
def test_a_typo_or_a_word_for_a_blank_is_refused(read, cells):
    with pytest.raises(InputError, match=r"is not a number.*--missing"):
        choice_with(read, "b", cells)


@pytest.mark.parametrize(
    "name", ["subject_id", "PatientID", "zip", "ZIP Code", "id_school", "userid", "Subject"]
)
def test_codes_that_repeat_are_left_out(read, name):
    assert f"{name} (an identifier or code)" in choice_with(read, name, [*ROWS**2] * 3).notes[0]


@pytest.mark.parametrize("name", ["lipid", "paid", "patient_age", "idle", "row"])
def test_names_that_only_resemble_codes_are_kept(read, name):
    assert choice_with(read, name, [*ROWS**2] * 3).names == ("a", name)


def test_dates_written_as_whole_numbers_are_left_out_of_auto_types(read):
    days = pd.date_range("2020-01-25", periods=12).strftime("%Y%m%d")
    table = read(FRAME[["a"]].assign(day=days).to_csv(index=False))
    choice = choose_columns(table, None, typed=())
    assert choice.names == ("a",)
    assert "day (dates or times)" in choice.notes[0]
    assert (
        choose_columns(table, None, typed=["day"]).names == choose_columns(table, None).names == ("a", "day")
    )
