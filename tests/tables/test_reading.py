import bz2
import gzip
import io
import lzma
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmog_cli.errors import InputError
from fmog_cli.spec.roles import Roles
from fmog_cli.tables.prepare import prepare
from fmog_cli.tables.reading import read_table
from fmog_cli.tables.writing import csv_text

CLEAN = "a,b,c\n1.5,-2,30\n4.25,5,6e-3\n7,8,9\n"
VALUES = [[1.5, -2, 30], [4.25, 5, 0.006], [7, 8, 9]]
HEADERLESS = CLEAN.removeprefix("a,b,c\n")


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "  a     b  c\n1.5  -2\t30 \n 4.25 5 6e-3\n7 8 9\n",
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "numpy's header, with commas": "# " + CLEAN,
    "numpy's header, with commas above spaces": "# a,b,c\n" + HEADERLESS.replace(",", " "),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped("t.csv", "__MACOSX/._t.csv"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows at the end": CLEAN + ",,\n\n \n",
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": '"a","b" , "c"\n"1.5","-2","30"\n"4.25" ,5,"6e-3"\n7,8,9\n',
    "trailing separators": CLEAN.replace("\n", ",,,,,\n"),
    "trailing separators in the header": CLEAN.replace("c\n", "c,\n"),
    "trailing separators in the data": "a,b,c\n" + HEADERLESS.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("30", "30,"),
    "typeset minus": CLEAN.replace("-2", "\N{MINUS SIGN}2"),
    "full-width digits": CLEAN.replace("4.25", "\uff14\uff0e\uff12\uff15"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
}
NOTED = {
    "UTF-16": (CLEAN.replace(",", "\t").encode("utf-16"), "read the text as UTF-16"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "decimal marks"),
    "decimal commas, spaces": (CLEAN.replace(",", " ").replace(".", ","), "decimal marks"),
    "decimal commas, quoted": ('a,b,c\n"1,5",-2,30\n"4,25",5,"0,006"\n7,8,9\n', "decimal marks"),
    "title": ("Run 5 of the trial\n" + CLEAN, "title on line 1 ('Run 5 of the trial')"),
    "title that ends in a number": ("Run 5, 2024\n" + CLEAN.replace(",", "\t"), "title on line 1"),
    "padded titles": ("Trial,,\nRows,3,\n,,\n" + CLEAN, "title on lines 1 to 2"),
    "title as wide as the table": ("My own trial\n\n" + CLEAN.replace(",", " "), "title on line 1"),
    "comment": ("# x, y, z\n" + CLEAN, "title on line 1"),
    "Excel's sep line": ("sep=;\n" + CLEAN.replace(",", ";"), "title on line 1"),
    "empty rows": (CLEAN.replace("30\n", "30\n\n,,\n"), "2 empty row(s), from line 3"),
    "dashes for units": (CLEAN.replace("c\n", "c\n,-,-\n"), "dashes on line 2"),
    "pandas index": (",a,b,c\n0,1.5,-2,30\n5,4.25,5,6e-3\n2,7,8,9\n", "row index"),
    "pandas index, saved again": ("Unnamed: 0,a,b,c\n0,1.5,-2,30\n1,4.25,5,6e-3\n2,7,8,9\n", "row index"),
    "R row names": ('"a" "b" "c"\n"1" 1.5 -2 30\n"2" 4.25 5 6e-3\n"3" 7 8 9\n', "row index"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_ways_of_saving_give_the_clean_result(read, content):
    table = read(content)
    assert (table.names, table.n_rows, table.notes) == (("a", "b", "c"), 3, ())
    assert table.numbers(table.names).tolist() == VALUES


@pytest.mark.parametrize(("content", "note"), NOTED.values(), ids=NOTED)
def test_decisions_are_noted(read, content, note):
    table = read(content)
    assert table.names == ("a", "b", "c")
    assert table.numbers(table.names).tolist() == VALUES
    assert len(table.notes) == 1
    assert note in table.notes[0]


@pytest.mark.parametrize("content", [HEADERLESS, HEADERLESS.replace(",", "  "), "# trial\n" + HEADERLESS])
def test_without_a_header_the_first_row_is_data(read, content):
    table = read(content)
    assert table.numbers(["x1", "x2", "x3"]).tolist() == VALUES
    assert "no header" in table.notes[-1]


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("M,red,big,0.5\nF,blue,small,1\n", "x4", [0.5, 1]),
        ("?,1\n2,3\n", "x2", [1, 3]),
        ("#N/A,1\n2,3\n", "x2", [1, 3]),
        ("1.2.3,1\n2,3\n", "x2", [1, 3]),
        ("1,2\n3,4\n", "x2", [2, 4]),
        ("1.5;2.5", "x2", [2.5]),
        ("1,5;2,5\n", "x2", [2.5]),
        ("a,b\n1,2\n", "b", [2]),
        ("a,b\nNA,7\n1,2\n", "b", [7, 2]),
        ("1.5\n2\n", "x1", [1.5, 2]),
        ("Height in m\n1.5\n2\n", "Height in m", [1.5, 2]),
        ("Height, m\n1.5\n2\n", "Height, m", [1.5, 2]),
        ("when,a\n12 May 2020 10:00,1.5\n13 May 2020 11:00,2\n", "a", [1.5, 2]),
        ("room\ta\nRoom 1\t1.5\nRoom 2\t2\n", "a", [1.5, 2]),
        ("tags,a,b\nx;y,1.5,1\nz;w,2,1\n", "a", [1.5, 2]),
        ('18.0   8\t"ford torino"\n15.5   6\t"amc rebel sst"\n', "x1", [18, 15.5]),
        ("Room 1\t1.5\nRoom 2\t2\n", "x2", [1.5, 2]),
        ("a,\n12,\n23,\n", "a", [12, 23]),
        (",a,b\n0,typo,1\n1,2,3\n2,4,5\n", "b", [1, 3, 5]),
        ("# of cars,b\n1,2\n", "# of cars", [1]),
        ("a,,c\n1,2,3\n", "x2", [2]),
        ("a;b\n1,234;1\n2,345;2\n", "a", [1.234, 2.345]),
    ],
)
def test_small_and_awkward_tables(read, content, name, values):
    assert read(content).numbers([name])[:, 0].tolist() == values


@pytest.mark.parametrize("names", [("NA", "NO", "010"), ("=1+1", "-x", "'@a"), ('a"b', "a,b", "A,b")])
def test_written_names_and_numbers_read_back_exactly(read, names):
    values = np.random.default_rng(0).normal(size=(300, 3)) * np.logspace(-300, 300, 300)[:, None]
    table = read(csv_text(pd.DataFrame(values, columns=names)))
    assert table.names == names
    assert np.array_equal(table.numbers(names), values)


@pytest.mark.parametrize("names", [("0", "1"), ("400", "410", "420")])
@pytest.mark.parametrize("index", [False, True])
def test_whole_numbers_above_fractions_are_a_header(read, names, index):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, len(names))), columns=names)
    table = read(frame.to_csv(index=index))
    assert (table.names, table.n_rows) == (names, 20)
    assert "as the header" in table.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("names", [("°C", "µg/m³"), ("Größe", "€"), ("±", "é"), ("город", "上")])
def test_names_survive_unicode(read, encoding, names):
    assert read((";".join(names) + "\n1;2\n").encode(encoding)).names == names


@pytest.mark.parametrize(
    ("encoding", "name", "words"),
    [
        ("cp1252", "Temp (°C)", "low high"),
        ("cp1252", "año", "José María"),
        ("cp1252", "cost (€)", "low high"),
        ("cp1252", "Größe", "München Köln"),
        ("cp1250", "town", "Kraków Gdańsk Wrocław"),
        ("cp1251", "town", "Омск Пермь Тверь"),
        ("cp1253", "town", "Αθήνα Πάτρα"),
        ("cp932", "town", "東京 大阪 京都"),
    ],
)
def test_another_encoding_is_found_and_noted(read, encoding, name, words):
    cells = words.split() * 30
    content = f"x,{name}\n" + "".join(f"{row / 7:.3f},{cell}\n" for row, cell in enumerate(cells))
    table = read(content.encode(encoding))
    assert table.labels(name) == cells
    assert "read the text as" in table.notes[0]
    assert read(content.encode(encoding), encoding=encoding).notes == ()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_first_accent_far_down_is_decoded(read, encoding):
    table = read(("a,b\n" + "1,x\n" * 60_000 + "2,é\n").encode(encoding))
    assert table.labels("b")[-1] == "é"


def workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo("xl/workbook.xml"), "<workbook/>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b, a\n1,2,3\n", "2 columns named 'a'"),
        (CLEAN + "1,2\n", "line 5 .* has 2 cell.*3 column"),
        (CLEAN + "1,2,3,4\n", "line 5 .* has 4 cell"),
        ("a,b,c\n1,2\n" + HEADERLESS, "line 2 .* has 2 cell"),
        ("1,2\n" + HEADERLESS, "line 1 .* has 2 cell"),
        ("a,b,c,d\n" + HEADERLESS, "line 1 .* has 4 cell"),
        (CLEAN + "1,2\n1,2,3,4\n", "line 5 .* has 2 cell"),
        (CLEAN + "1,2,\n1,2\n", "line 6 .* has 2 cell"),
        (",".join("1" * 20_001), "20,001 columns, and the limit is 20,000"),
        (CLEAN + '"1,2",3\n', "line 5 .* has 2 cell"),
        ("a,b\n" + HEADERLESS, "2 name.*3 cells"),
        ("a\n1,5\n2,5\n", "decimal commas"),
        ("a,b,c\nm,kg,s\n" + HEADERLESS, "line 1 .* line 2 .* each be the header"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: .*quote"),
        ("a,b\n" + "1,x\n" * 300 + '1,"x\n2,y\n3,"z\n', "line 302: .*quote"),
        (workbook(), "save it as CSV"),
        (b"PAR1\x15\x04\x15\x10\x00\x00PAR1", "damaged Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "save it as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        (bz2.compress(CLEAN.encode())[:-9], "damaged"),
        (lzma.compress(CLEAN.encode())[:-30], "damaged"),
        (zipped("t.csv")[:-30], "damaged"),
        (zipped("t.csv", "u.csv"), r"2 files \(t.csv, u.csv\)"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(content)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"none\.csv: No such file"):
        read_table(tmp_path / "none.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


def test_an_endless_line_is_refused_before_its_end(read):
    cut_short = gzip.compress(b"1," * 10**7, compresslevel=1)[:-9]  # "damaged", if it were read that far
    with pytest.raises(InputError, match="longer than the limit of 4,000,000 characters"):
        read(cut_short)


def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, CLEAN.encode())
    os.close(into)
    table = read_table(Path(f"/dev/fd/{out}"))
    os.close(out)
    assert table.numbers(table.names).tolist() == VALUES


def test_a_typo_far_down_a_long_file_is_found(read):
    table = read("a;b\n" + "1,5;2\n" * 300_000 + "1,2,3;2\n")
    assert table.columns["a"].values[0] == 1.5
    with pytest.raises(InputError, match="line 300002, column 'a': '1,2,3'"):
        table.numbers(["a"])


PIECES = [*',,;\t "\n\n\n\r#.-|\x0b\xa0\ufeff', "1", "0", "2.5", "a", "b", "NA", "inf", "True", "9" * 30, "é"]
PIECES += [*"$%€()", '"NA"', "None"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text() | st.binary())
def test_anything_gives_a_table_or_a_refusal(read, content):
    with suppress(InputError):
        table = read(content)
        for name in table.names:
            with suppress(InputError):
                assert len(table.columns[name].words) == len(table.labels(name)) == table.n_rows
                assert not np.isinf(table.numbers([name])).any()
        prepare(table, Roles())


@pytest.mark.parametrize("names", ["a,b,c,2020", ",b,c,d"])
def test_a_row_of_units_never_displaces_the_names(tmp_path, names):
    (tmp_path / "t.csv").write_text(f"{names}\nmm,kg,s,m\n" + "0.1,0.2,0.3,0.4\n" * 5)
    with pytest.raises(InputError, match="could each be the header"):
        read_table(tmp_path / "t.csv")


def test_a_config_in_place_of_a_table_is_told_its_flag(tmp_path):
    (path := tmp_path / "study.yaml").write_text("datasets:\n  a: {path: a.csv}\n")
    with pytest.raises(InputError, match=r"--config \S+study\.yaml"):
        read_table(path)
