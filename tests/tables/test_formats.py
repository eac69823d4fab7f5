"""Workbooks, Parquet files and explicit settings."""

import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmog_cli.errors import InputError

FRAME = pd.DataFrame(
    {
        "a": [0.1, np.nan, 3, -2.5, 1e-7, 6],
        "n": [1, 2, 3, 4, 5, 7],
        "note": ["x, y", 'a "b"', "two\nlines", "é", "z", "z"],
        "day": pd.date_range("2020-01-01", periods=6),
    }
)


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return content.getvalue()


BINARY = {
    "xlsx": workbook(data=FRAME),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_axis([*"uvwxyz"]).to_parquet(),
    "float32": FRAME.astype({"a": "float32", "n": "float32"}).to_parquet(),
}


@pytest.mark.parametrize("content", BINARY.values(), ids=BINARY)
def test_binary_files_give_the_clean_result(read, content):
    table = read(content)
    assert (table.names, table.notes) == (tuple(FRAME), ())
    np.testing.assert_array_equal(table.numbers(["a", "n"]), FRAME[["a", "n"]])
    assert table.labels("note") == list(FRAME.note)


def test_parquet_keeps_null_rows_and_lists(read):
    np.testing.assert_array_equal(read(FRAME[["a"]][:2].to_parquet()).numbers(["a"]), [[0.1], [np.nan]])
    assert read(pd.DataFrame({"a": [0.5], "b": [[1, 2]]}).to_parquet()).labels("b") == ["[1, 2]"]


def test_the_sheet_is_the_first_with_a_table_unless_one_is_named(read):
    content = workbook(cover=pd.DataFrame({"Trial": [2024]}), one=FRAME, two=FRAME.assign(n="typo"))
    assert "read the sheet 'one', one of 3" in read(content).notes[0]
    with pytest.raises(InputError, match="row 4, column 'n': 'typo'"):
        read(content, sheet="two").numbers(["n"])
    with pytest.raises(InputError, match=r"no sheet 'too' with cells\. Did you mean 'two'"):
        read(content, sheet="too")


@pytest.mark.parametrize(
    ("content", "given", "columns"),
    [
        ("a\n1,5\n2,5\n", {"separator": ";"}, {"a": [1.5, 2.5]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("a\tb\n1,234\t2\n", {"decimal": ",", "separator": "tab"}, {"a": [1.234], "b": [2]}),
        ("2020,2021\n1,2\n", {"header": "yes"}, {"2020": [1], "2021": [2]}),
        ("0,1\n" + "0.5,1.5\n" * 20, {"header": "no"}, {"x1": [0] + [0.5] * 20, "x2": [1] + [1.5] * 20}),
        ("x,y\na,b\n1,2\n", {"header": "2"}, {"a": [1], "b": [2]}),
        ("čas,ř\n1,2\n".encode("cp1250"), {"encoding": "cp1250"}, {"čas": [1], "ř": [2]}),
        ("a,b\n1,2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, {"a": [1], "b": [2]}),
    ],
)
def test_settings_settle_what_is_ambiguous(read, content, given, columns):
    table = read(content, **given)
    assert {name: table.numbers([name])[:, 0].tolist() for name in table.names} == columns


def test_a_header_on_no_row_is_refused(read):
    with pytest.raises(InputError, match="cannot be on line 9"):
        read("a,b\n1,2\n", header=9)


@settings(max_examples=60)
@given(st.sampled_from(list(BINARY)), st.integers(4, 5000), st.binary(max_size=4), st.integers(0, 9999))
def test_a_damaged_binary_file_gives_a_table_or_a_refusal(read, kind, at, patch, n_lost):
    content = BINARY[kind]
    with suppress(InputError):
        assert read(content[:at] + patch + content[at + (n_lost if n_lost % 2 else len(patch)) :]).n_rows


@settings(max_examples=150)
@given(
    st.text(',;\t "\n\n#.-12aé', max_size=30),
    st.fixed_dictionaries(
        {},
        optional={
            "separator": st.sampled_from([",", ";", "space", "#"]),
            "decimal": st.sampled_from(".,"),
            "header": st.integers(0, 3),
            "encoding": st.sampled_from(["ascii", "utf-16", "utf-7"]),
        },
    ),
)
def test_any_settings_give_a_table_or_a_refusal(read, content, given):
    with suppress(InputError):
        table = read(content, **given)
        assert {len(column.values) for column in table.columns.values()} == {table.n_rows}
