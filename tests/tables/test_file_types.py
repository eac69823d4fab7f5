"""Files whose columns have types."""

import gzip
import io
import json
import re
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables import file_types
from fmog_cli.tables.columns import holds_text
from fmog_cli.tables.reading import read_chunks, read_table
from fmog_cli.tables.writing import filled_csv

GRADES = ["None", "-", "01", "1"]
FRAME = pd.DataFrame(
    {
        "a": [*np.random.default_rng(0).normal(size=11), np.nan],
        "grade": pd.Categorical(GRADES[::-1] * 3, GRADES, ordered=True),
    }
)
ARFF = "% A trial\n@RELATION t\n@attribute a numeric\n@attribute grade {None,-,01,1}\n@data\n"


def saved(write, **how):
    content = io.BytesIO()
    write(content, **how)
    return content.getvalue()


def parquet(**columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file))


POLARS = pl.from_pandas(FRAME).cast({"grade": pl.Enum(GRADES)})
FILES = {  # with whether the file declares categories, and their order
    "parquet": (FRAME.to_parquet(), True, True),
    "parquet, gzipped": (gzip.compress(FRAME.to_parquet()), True, True),
    "parquet of text": (FRAME.astype({"grade": str}).to_parquet(), False, False),
    "feather": (saved(FRAME.to_feather), True, True),
    "feather from polars": (saved(POLARS.write_ipc), True, True),
    "stata 114": (saved(FRAME.to_stata, write_index=False), True, True),
    "stata 118": (saved(FRAME.to_stata, write_index=False, version=118), True, True),
    "arff": (ARFF + FRAME.to_csv(index=False, header=False, na_rep="?"), True, False),
    "json lines": (POLARS.write_ndjson(), False, False),
    "json records": (POLARS.write_json(), False, False),
}


@pytest.mark.parametrize(("content", "has_categories", "is_ordered"), FILES.values(), ids=FILES)
def test_numbers_are_exact_and_categories_stay_distinct_text(read, content, has_categories, is_ordered):
    table = read(content)
    grade = table.columns["grade"]
    np.testing.assert_array_equal(table.numbers(["a"])[:, 0], FRAME.a)
    assert table.labels("grade") == list(FRAME.grade)
    assert (grade.categories, grade.is_ordered) == (tuple(GRADES) * has_categories, is_ordered)
    assert holds_text(grade)
    with pytest.raises(InputError, match=r"row 1, column 'grade'.*stored as text"):
        table.numbers(["grade"])


def test_a_folder_of_parts_is_one_table(tmp_path):
    FRAME[:5].to_parquet(tmp_path / "part-0.snappy.parquet")
    FRAME[5:].to_parquet(tmp_path / "part-1.snappy.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path)
    np.testing.assert_array_equal(table.numbers(["a"])[:, 0], FRAME.a)
    assert (table.columns["grade"].categories, table.lines.tolist()) == (tuple(GRADES), [*range(1, 13)])


def test_periods_and_a_named_index_are_not_modelled(read, prepared):
    frame = FRAME[["a"]].assign(month=pd.period_range("2020-01", periods=12, freq="M"))
    table = read(frame.set_axis(pd.Index(np.arange(12) ** 2, name="plot")).to_parquet())
    assert "left out plot (the row index); month (dates or times)" in prepared(table).notes[0]
    assert (table.labels("month")[0], table.labels("plot")[2]) == ("2020-01", "4")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (pa.array(["x", None], pa.string_view()), ["x", None]),
        (pa.array([b"\xff\x00", b"x"]), ["ff00", "x"]),
        (pa.array([Decimal("1.50"), None]), ["1.50", None]),
        (pa.array([{"k": 1.5}, None]), ["{'k': 1.5}", None]),
        (pa.array([None, None]), [None, None]),
        (pa.array([True, None]), ["True", None]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_of_any_type_is_read(read, cells, labels):
    assert read(parquet(b=cells)).columns["b"].labels.tolist() == labels


def test_uuids_are_text(read):
    (label,) = read(parquet(b=pa.array([uuid.UUID(int=1).bytes], pa.uuid()))).labels("b")
    assert uuid.UUID(label).int == 1  # with or without hyphens, by Arrow's version


def test_booleans_are_ones_and_zeros(read):
    np.testing.assert_array_equal(read(parquet(b=[True, False, None])).numbers(["b"])[:, 0], [1, 0, np.nan])


def test_a_label_on_one_code_leaves_the_other_numbers(read):
    ages = pd.DataFrame({"age": [30, 99, 41]})
    content = saved(ages.to_stata, write_index=False, value_labels={"age": {99: "refused"}})
    np.testing.assert_array_equal(read(content, missing="refused").numbers(["age"])[:, 0], [30, np.nan, 41])


def test_arff_may_have_text_and_dates(read):
    head = "@relation t\n@attribute 'due date' date 'yyyy-MM-dd'\n@attribute who string\n@data\n"
    table = read(head + "2020-01-02, 'Zoë, A'\n")
    assert table.labels("due date") + table.labels("who") == ["2020-01-02", "Zoë, A"]


def test_filling_keeps_long_whole_numbers_and_text(tmp_path, monkeypatch):
    monkeypatch.setattr(file_types, "_CELLS_IN_A_CHUNK", 1)
    (tmp_path / "t").write_bytes(parquet(id=[2**60 + 1, None], a=[None, 0.1], b=["01", "=1"]))
    filled = [filled_csv(chunk, ["a"], np.array([[0.25]])) for chunk in read_chunks(tmp_path / "t")]
    assert filled == [f"id,a,b\n{2**60 + 1},0.25,01\n", ",0.1,'=1\n"]


def test_a_file_with_no_rows_is_refused(read):
    with pytest.raises(InputError, match="no rows"):
        read(FRAME[:0].to_parquet())


def workbook(rows, hidden=()):
    book = openpyxl.Workbook()
    for page, own in [(book.active, hidden), (book.create_sheet("data"), rows)]:
        for row in own:
            page.append(row)
    book.active.sheet_state, book.active = "hidden", 1
    return saved(book.save)


def test_a_hidden_sheet_is_read_only_by_name(read):
    content = workbook([["a"], [1.5]], hidden=[["old"], *[[2.5]] * 20])
    assert (read(content).names, read(content, sheet="Sheet").names) == (("a",), ("old",))


def test_a_formula_with_no_saved_value_is_refused(read):
    with pytest.raises(InputError, match="sheet 'data', cell B2 is a formula with no saved value"):
        read(workbook([["a", "b"], [1.5, "=A2*2"]]))


def test_a_sheet_of_grouped_digits_asks_for_the_mark(read, prepared):
    content = workbook([["a", "b"], ["1,303.5", 1], ["2,572.5", 2]])
    with pytest.raises(InputError, match="--thousands"):
        prepared(read(content))
    assert read(content, thousands=",").numbers(["a"]).tolist() == [[1303.5], [2572.5]]


def test_a_sheet_keeps_its_types_but_numbers_stored_as_text_are_read(read):
    columns = {"a": [1.303, 572, "NA", 4], "b": ["1,5", "2", "3", "4"], "c": GRADES, "d": [True, False] * 2}
    table = read(workbook([list(columns), *zip(*columns.values(), strict=True)]))
    expected = [[1.303, 572, np.nan, 4], [1.5, 2, 3, 4], [1, 0, 1, 0]]
    np.testing.assert_array_equal(table.numbers(["a", "b", "d"]).T, expected)
    assert table.labels("c") == GRADES


@pytest.mark.slow
def test_periods_are_not_numbers_to_a_process_that_has_saved_none(tmp_path):
    """Saving a Parquet file teaches Arrow the types of pandas, which would hide the fault in this process."""
    months = pd.period_range("2020-01", periods=12, freq="M")
    FRAME[["a"]].assign(month=months).to_parquet(tmp_path / "t.parquet")
    script = (
        "import pathlib, sys; from fmog_cli.tables.reading import read_table; "
        "print(read_table(pathlib.Path(sys.argv[1])).labels('month')[0])"
    )
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.parquet"], text=True)
    assert found.strip() == "2020-01"


def stata(cells, labels):
    file = io.BytesIO()
    pd.DataFrame({"a": cells}).to_stata(file, write_index=False, value_labels={"a": labels})
    return file.getvalue()


def test_stata_floats_are_read_as_they_were_typed(read):
    assert read(stata(np.float32([5.1, 0.3]), {})).numbers(["a"]).tolist() == [[5.1], [0.3]]


def test_stata_codes_may_share_a_label(read):
    table = read(stata([1, 2, 8, 9, np.nan], {1: "yes", 2: "no", 8: "other", 9: "other"}))
    assert table.columns["a"].labels.tolist() == ["yes", "no", "other", "other", None]


@pytest.mark.parametrize("missing", ["9", "9.0"])
def test_a_labelled_stata_code_can_be_missing_by_its_number(read, missing):
    content = stata([1, 2, 8, 9], {1: "yes", 2: "no", 8: "other", 9: "other"})
    column = read(content, missing=missing).columns["a"]
    assert (column.labels.tolist(), column.categories) == (
        ["yes", "no", "other", None],
        ("yes", "no", "other"),
    )
    table = read(stata([31, 9, 45], {9: "refused"}), missing=missing)
    np.testing.assert_array_equal(table.numbers(["a"])[:, 0], [31, np.nan, 45])


def test_stata_numbers_stay_numbers_if_no_label_is_used(read):
    table = read(stata(FRAME.a, {999: "refused"}))
    np.testing.assert_array_equal(table.numbers(["a"])[:, 0], FRAME.a)


def test_categories_that_are_floats_are_spelt_as_other_numbers(read):
    file = io.BytesIO()
    pd.DataFrame({"a": pd.Categorical([1.0, 2.5, -99.0])}).to_feather(file)
    column = read(file.getvalue(), missing="-99").columns["a"]
    assert (column.labels.tolist(), column.categories) == (["1", "2.5", None], ("1", "2.5"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["dict", "list", "records"])
def test_json_may_hold_columns_or_rows(read, orient, indent):
    frame = FRAME[["a"]].assign(b=np.arange(12) ** 2)
    table = read(json.dumps(frame.to_dict(orient), indent=indent))
    np.testing.assert_array_equal(table.numbers(["a", "b"]), frame)


def test_one_line_of_json_is_one_row(read):
    assert read('{"a": 1.5, "b": [1, 2]}\n').numbers(["a"]).tolist() == [[1.5]]


def test_json_keeps_long_whole_numbers_beside_blanks(read):
    table = read(f'{{"a": {2**60 + 1}}}\n{{"a": null}}\n{{"b": 1}}\n')
    assert table.columns["a"].labels.tolist() == [str(2**60 + 1), None, None]


def test_a_folder_has_the_columns_of_all_its_parts(tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"a": [2.5], "b": [3]}).to_parquet(tmp_path / "1.parquet")
    np.testing.assert_array_equal(read_table(tmp_path).numbers(["a", "b"]), [[1, np.nan], [2.5, 3]])


def test_a_folder_may_have_plain_subfolders_and_other_files_but_no_damaged_part(tmp_path):
    folder = tmp_path / "run=1" / "t"
    for at, name in enumerate(["2020/a.parquet", "2021/early/000000_0", "_temporary/a.parquet"]):
        (folder / name).parent.mkdir(parents=True)
        pd.DataFrame({"a": [at]}).to_parquet(folder / name)
    for name in ("README.md", "_SUCCESS", "2020/.a.parquet.crc"):
        (folder / name).write_text("about")
    table = read_table(folder)
    assert (table.names, table.numbers(["a"]).tolist()) == (("a",), [[0], [1]])
    assert table.notes == (f"{folder}: skipped what is not Parquet (README.md).",)
    (folder / "2020" / "b.parquet").touch()
    with pytest.raises(InputError, match="damaged Parquet"):
        read_table(folder)


def test_arff_is_read_as_weka_reads_it(read):
    head = '@relation t\n@attribute "due date" DATE "yyyy-MM-dd"\n@attribute\tn\tinteger\n'
    table = read(head + "@attribute 'an integer too' real [0,5]\n@data\n2020-01-02,7.9,1\n")
    assert table.names == ("due date", "n", "an integer too")
    assert table.numbers(["n"]).tolist() == [[7.9]]


def test_a_formula_saved_as_zero_is_refused_only_if_it_awaits_calculation(read):
    def with_zero(setting):
        with zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [0, "=A2*2"]]))) as old:
            with zipfile.ZipFile(file := io.BytesIO(), "w") as new:
                for name in old.namelist():
                    part = re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", old.read(name))
                    new.writestr(name, part.replace(b'fullCalcOnLoad="1"', setting))
            return file.getvalue()

    assert read(with_zero(b"")).numbers(["a", "b"]).tolist() == [[0, 0]]
    with pytest.raises(InputError, match="cell B2 is a formula with no saved value"):
        read(with_zero(b'fullCalcOnLoad="1"'))


def test_a_sheet_gives_what_it_shows_in_merged_cells_and_padded_codes(read):
    sheet = (book := openpyxl.Workbook()).active
    for row in [["Trial"], ["dose", "zip", "y"], [2.5, 501, 1], [None, 10001, 2], [None, 501, 3]]:
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["B3"].number_format = "00000"
    table = read(saved(book.save))
    np.testing.assert_array_equal(table.numbers(["dose"])[:, 0], [2.5, 2.5, np.nan])
    assert table.labels("zip") == ["00501", "10001", "501"]


def test_names_that_are_merged_down_a_header_of_two_rows_are_kept(read):
    sheet = (book := openpyxl.Workbook()).active
    for row in [["plot", "yield", "Size"], [None, None, "wide", "long"], [1, 2, 3, 4], [5, 6, 7, 8]]:
        sheet.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:D1"):
        sheet.merge_cells(cells)
    table = read(saved(book.save))
    assert table.numbers(["plot", "yield", "wide", "long"]).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


SCALE = {1: "never", 2: "at times", 3: "often"}


def test_labelled_codes_are_ranked_unless_one_is_no_answer(read):
    column = read(stata(pd.array([3, 1, None, 2], "Int8"), SCALE)).columns["a"]
    assert (column.categories, column.is_ordered) == (tuple(SCALE.values()), True)
    content = stata([3, 1, 2, 9], SCALE | {9: "Don't know"})
    assert not read(content).columns["a"].is_ordered
    assert read(content, missing="9").columns["a"].is_ordered


@pytest.mark.parametrize("labels", [{7: "7 or more"}, {1: "not at all", 7: "wholly"}])
def test_labels_at_the_ends_of_a_scale_leave_numbers(read, labels):
    assert read(stata([1, 2, 4, 5, 7], labels)).numbers(["a"])[:, 0].tolist() == [1, 2, 4, 5, 7]


def test_a_code_labelled_as_no_answer_is_never_a_number(read):
    with pytest.raises(InputError, match=r"'Refused' is not a number.*--missing"):
        read(stata([31, 99, 45], {99: "Refused"})).numbers(["a"])


def test_spss_gives_its_labels_measures_and_missing_codes(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"q": [3, 1, 9, 2], "town": [1, 2, 3, 1], "age": [31, 998, 45, 999]}),
        tmp_path / "t",
        variable_value_labels={"q": SCALE | {9: "skipped"}, "town": {1: "Ely", 2: "Ayr", 3: "Rye"}},
        variable_measure={"q": "ordinal", "town": "nominal"},
        missing_ranges={"q": [9], "age": [{"lo": 990, "hi": 999}]},
    )
    q, town, age = read_table(tmp_path / "t").columns.values()
    assert (q.labels.tolist(), q.is_ordered) == (["often", "never", None, "at times"], True)
    assert (town.categories, town.is_ordered) == (("Ely", "Ayr", "Rye"), False)
    np.testing.assert_array_equal(age.values, [31, np.nan, 45, np.nan])


def test_a_portable_spss_file_is_read(tmp_path):
    pyreadstat.write_por(pd.DataFrame({"A": [1.5, np.nan, 3]}), tmp_path / "t")
    np.testing.assert_array_equal(read_table(tmp_path / "t").numbers(["A"])[:, 0], [1.5, np.nan, 3])
