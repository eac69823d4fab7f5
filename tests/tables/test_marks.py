"""The marks in numbers, and more spellings of a blank."""

import io

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.reading import read_chunks
from fmog_cli.tables.writing import filled_csv

DOTS = "rent;area\n1.303;85\n572;40\n"


@pytest.mark.parametrize(
    "content", [DOTS, DOTS.replace(";", "\t"), DOTS.replace(".", ","), DOTS.replace("572", "1.572")]
)
def test_a_mark_that_could_be_either_is_refused(read, content):
    with pytest.raises(InputError, match=r"could be 1303 .*--thousands.*--decimal"):
        read(content)


@pytest.mark.parametrize(
    ("content", "given", "rents"),
    [
        (DOTS, {"thousands": "."}, [1303, 572]),
        (DOTS, {"decimal": ","}, [1303, 572]),
        (DOTS, {"decimal": "."}, [1.303, 572]),
        (DOTS.replace("85", "8.5"), {}, [1.303, 572]),
        ("rent;b\n1.303,5;1.000,5\n2.000.572;2.000,5\n", {"thousands": "."}, [1303.5, 2000572]),
        ('rent,b\n"1,303.5",1\n"-1,00,572",2\n', {"thousands": ","}, [1303.5, -100572]),
        ("rent;b\n1 303,5;1,5\n1\u202f572;2\n", {"thousands": "space"}, [1303.5, 1572]),
        ("rent\n1 303\n1 572\n", {"thousands": "space"}, [1303, 1572]),
        ("rent;b\n1'303.5;1\n1\u2019572;2\n", {"thousands": "'"}, [1303.5, 1572]),
    ],
)
def test_a_setting_or_another_number_settles_the_marks(read, content, given, rents):
    assert read(content, **given).numbers(["rent"])[:, 0].tolist() == rents


def test_a_mark_that_groups_no_thousands_is_not_dropped(read):
    with pytest.raises(InputError, match=r"'57\.2' is not a number"):
        read(DOTS.replace("572", "57.2"), thousands=".").numbers(["rent"])


def test_points_beside_decimal_commas_are_never_read_as_decimals(read):
    with pytest.raises(InputError, match="--thousands"):
        read("rent;area\n1.303;85,5\n1.572;40\n").numbers(["rent"])


@pytest.mark.parametrize(
    "content",
    [
        "a,b\nn.d.,n.d.\n-999,1\n-999.0,2\n-9.99e2,3\n4,4\n",
        "a;b\nn.d.;n.d.\n-999;1\n-999,0;2\n-999,00;3\n4;4\n",
        pd.DataFrame({"a": [-999.0] * 4 + [4], "b": [-999, 1, 2, 3, 4]}).to_parquet(),
    ],
    ids=["points", "commas", "parquet"],
)
def test_missing_codes_match_by_spelling_or_value(read, content):
    numbers = read(content, missing=[-999, "n.d."]).numbers(["a", "b"])
    np.testing.assert_array_equal(numbers.T, [[np.nan] * 4 + [4], [np.nan, 1, 2, 3, 4]])


def test_codes_are_filled_and_marks_made_plain(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1.303,5;-999\n-999;2\n")
    (chunk,) = read_chunks(tmp_path / "t.csv", TableFormat(thousands=".", missing="-999"))
    assert filled_csv(chunk, ["a"], np.full((2, 1), 0.25)) == "a,b\n1303.5,-999\n0.25,2\n"


@pytest.mark.parametrize(
    ("cells", "numbers", "fills"),
    [
        (["12%", "7.5%", "0"], [12, 7.5, 0], ["1234.6%", "-2.0%"]),
        (["$3.50", "$1,200", "-$3"], [3.5, 1200, -3], ["$1,234.57", "-$2.00"]),
        (["$1,200", "$950"], [1200, 950], ["$1,235", "-$2"]),
        (["(3.50)", "4"], [-3.5, 4], ["1234.57", "(2.00)"]),
        (["($1,003.50)", "$4"], [-1003.5, 4], ["$1,234.57", "($2.00)"]),
        (["3,50 €", "1.200 €", "-4 €"], [3.5, 1200, -4], ["1.234,57 €", "-2,00 €"]),
        (["R$ 1.200,50", "R$ -3,00"], [1200.5, -3], ["R$ 1.234,57", "R$ -2,00"]),
        (["3.50-", "4"], [-3.5, 4], ["1234.57", "2.00-"]),
        (["£.5", "£2"], [0.5, 2], ["£1234.6", "-£2.0"]),
    ],
)
@pytest.mark.parametrize(("separator", "other"), [(",", "0.5"), (";", "0,5"), (";", "1")])
def test_amounts_are_numbers_and_fills_keep_their_style(tmp_path, cells, numbers, fills, separator, other):
    frame = pd.DataFrame({"a": [*cells, None, None], "b": other})
    frame.to_csv(tmp_path / "t.csv", sep=separator, index=False)
    (chunk,) = read_chunks(tmp_path / "t.csv")
    assert chunk.numbers(["a"])[:-2, 0].tolist() == numbers
    filled = filled_csv(chunk, ["a"], np.array([*numbers, 1234.567, -2])[:, None])
    assert pd.read_csv(io.StringIO(filled), dtype=str).a.tolist() == cells + fills


@pytest.mark.parametrize(
    "cells", [["$3", "4 €"], ["12%", "0.12"], ["(1)", "(2)"], ["$3", "(-$4)"], ["$1.2.3"]]
)
def test_amounts_whose_unit_or_sign_is_in_doubt_are_not_numbers(read, cells):
    with pytest.raises(InputError, match="is not a number"):
        read(pd.DataFrame({"a": cells, "b": 0.5}).to_csv(index=False)).numbers(["a"])


def test_an_amount_whose_mark_could_be_either_is_refused(read):
    with pytest.raises(InputError, match=r"could be 1200 .*--thousands"):
        read("a;b\n1.200 €;1\n950 €;2\n")


def test_a_category_that_fills_an_amount_is_not_rounded(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n5%,1\n-999,2\n")
    (chunk,) = read_chunks(tmp_path / "t.csv", TableFormat(missing="-999"))
    assert filled_csv(chunk, ["a"], np.full((2, 1), "7.25", object)) == "a,b\n5%,1\n7.25%,2\n"
