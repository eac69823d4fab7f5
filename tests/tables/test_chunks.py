import numpy as np
import pytest

from fmog_cli.errors import InputError
from fmog_cli.tables.csv import parsing
from fmog_cli.tables.reading import read_chunks, read_table
from fmog_cli.tables.writing import filled_csv


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_SIZE", 200)
    return tmp_path / "t.csv"


def filled(path, names):
    chunks = read_chunks(path)
    return "".join(filled_csv(chunk, names, np.full((chunk.n_rows, len(names)), 0.25)) for chunk in chunks)


def test_chunks_hold_every_row_once_with_its_line(path):
    path.write_text("Title\nnote,a\n" + "".join(f'"two,\nlines",{row}.5\n' for row in range(100)))
    chunks, whole = list(read_chunks(path)), read_table(path, cores=3)
    assert len(chunks) > 5
    assert np.concatenate([chunk.numbers(["a"]) for chunk in chunks])[:, 0].tolist() == [
        *np.arange(100) + 0.5
    ]
    assert np.concatenate([chunk.lines for chunk in chunks]).tolist() == [*range(3, 203, 2)] == [*whole.lines]
    assert whole.labels("note") == ["two,\nlines"] * 100
    assert [len(chunk.notes) for chunk in chunks] == [1] + [0] * (len(chunks) - 1)


@pytest.mark.parametrize(
    ("row", "message"), [("1.2.3,4", "line 202, column 'a'"), ("5", "line 202 .* 1 cell")]
)
def test_a_fault_in_a_later_chunk_is_refused_with_its_line(path, row, message):
    path.write_text("a,b\n" + "1.5,2\n" * 200 + row + "\n" + "1.5,2\n" * 50)
    with pytest.raises(InputError, match=message):
        [chunk.numbers(["a"]) for chunk in read_chunks(path)]
    with pytest.raises(InputError, match=message):
        read_table(path).numbers(["a"])


def test_rows_of_blanks_keep_their_place_wherever_a_chunk_ends(path):
    path.write_text("a,b\n" + "1.5,2\n,\n,\n" * 200 + "3,4\n,\n")
    chunks = list(read_chunks(path))
    assert np.concatenate([chunk.lines for chunk in chunks]).tolist() == [*range(2, 604)]


def test_a_second_encoding_further_down_is_refused(path):
    path.write_bytes(("a,b\n" + "1,x\n" * 200 + "2,é\n").encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)


def test_filling_changes_only_the_blanks_of_the_named_columns(path):
    rows = '007,1.50,NA,"x, y",-\n008,?,2e0,,NA\n'
    path.write_text("id,a,b,note,c\n" + rows * 40)
    assert filled(path, ["B", "a"]) == "id,a,b,note,c\n" + '007,1.50,0.25,"x, y",-\n008,0.25,2e0,,NA\n' * 40


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        (";a;=b\nr1;1,5;=1+1\nr2;;x,y\n", "a", ",a,'=b\nr1,1.5,'=1+1\nr2,0.25,\"x,y\"\n"),
        ("a,b\n1,+44 20\n,@ann\n", "a", "a,b\n1,+44 20\n0.25,@ann\n"),
        ("1 2\n? 3\n", "x1", "1,2\n0.25,3\n"),
        ("a,b\n,\n1,2\n\n,\n3,4\n,\n", "a", "a,b\n0.25,\n1,2\n0.25,\n3,4\n0.25,\n"),
        ("a\n\n1\n\n2\n\n", "a", "a\n0.25\n1\n0.25\n2\n0.25\n"),
        (",\n1,2\n", "x1", "0.25,\n1,2\n"),
        ('a\n1\n""\n2\n', "a", "a\n1\n0.25\n2\n"),
    ],
    ids=[
        "index, decimal commas and formulas",
        "signs",
        "no header",
        "rows of blanks",
        "empty lines",
        "blanks first",
        "one column",
    ],
)
def test_filled_tables_are_plain_csv(path, content, name, expected):
    path.write_text(content)
    assert filled(path, [name]) == expected


def test_fills_may_be_text(path):
    path.write_text("a,b\n,x\n1,\n2,\n")
    fills = np.array([[0.5, "x"], [1, "y, z"], [2, "=1"]], dtype=object)
    assert filled_csv(next(read_chunks(path)), ["a", "b"], fills) == 'a,b\n0.5,x\n1,"y, z"\n2,\'=1\n'
