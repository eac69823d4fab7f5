import numpy as np
import pytest

from fmog_cli.errors import InputError


def test_numbers_come_in_the_order_asked(read):
    numbers = read("a,b,c\n1,x,3\n4,y,6.0\n").numbers(["C", "a"])
    assert numbers.dtype == np.float64
    assert numbers.tolist() == [[3, 1], [6, 4]]


def test_numbers_are_correctly_rounded(read):
    cells = ["0.1", "2.2250738585072011e-308", "9007199254740993", "0." + "0" * 20 + "123456789012345678901"]
    counts = ["1", "9007199254740993", "18446744073709551615", "1" + "0" * 30]
    table = read("a,b\n" + "".join(f"{a},{b}\n" for a, b in zip(cells, counts, strict=True)))
    assert table.numbers(["a", "b"]).T.tolist() == [list(map(float, cells)), list(map(float, counts))]


def test_names_match_exactly_or_else_ignoring_case_and_padding(read):
    table = read("Temp,pH,PH\n1,2,3\n")
    assert [table.resolve(name) for name in (" temp ", "pH", "PH")] == ["Temp", "pH", "PH"]
    with pytest.raises(InputError, match="'ph' could be column 'pH' or 'PH'"):
        table.resolve("ph")
    with pytest.raises(InputError, match=r"t\.csv has no column 'Tmp'\. Did you mean 'Temp'"):
        table.numbers(["Tmp"])


def test_one_column_does_not_stand_in_for_two(read):
    with pytest.raises(InputError, match="'d' and 'D' both match column 'd'"):
        read("d,e\n1,2\n").numbers(["d", "D"])


@pytest.mark.parametrize("cell", ["1.2.3", "inf", "-inf", "True", "#DIV/0!", "1_000", "0x10"])
def test_a_bad_cell_is_refused_with_its_real_line(read, cell):
    table = read(f'Title\n\nnote,a,b\n"two\nlines",1,2\n\nx,3,{cell}\ny,5,6\n')
    assert table.numbers(["a"]).tolist() == [[1], [3], [5]]
    with pytest.raises(InputError, match=f"line 7, column 'b': '?{cell}'? is not a"):
        table.numbers(["b"])


def test_a_column_of_true_and_false_is_ones_and_zeros(read):
    table = read("a,b\n1,TRUE\n2,FALSE\n3,\n")
    np.testing.assert_array_equal(table.numbers(["b"])[:, 0], [1, 0, np.nan])
    assert [column.is_boolean for column in table.columns.values()] == [False, True]


def test_a_column_gives_labels_with_blanks(read):
    table = read("a,b\n1,3\n2,\n3,3.0\n4,x\n5,0.0\n")
    assert table.columns["b"].labels.tolist() == ["3", None, "3", "x", "0"]


@pytest.mark.parametrize(
    "content", ["a\tb\n1,234\t1\n5\t2\n", "a;b\n1.234;1,5\n5;2,5\n", "a,b\n1\xa0234,1\n5,2\n"]
)
def test_thousands_separators_are_not_taken_for_decimal_marks(read, content):
    with pytest.raises(InputError, match=r"line 2, column 'a'.*thousands"):
        read(content).numbers(["a"])


@pytest.mark.parametrize("blank", ["", " ", "NA", " NA ", "?", "NaN", "n/a", "#N/A"])
def test_blanks_are_nan(read, blank):
    table = read(f"a,b\n1,2\n3,{blank}\n5,{blank}\n")
    assert table.numbers(["a"]).tolist() == [[1], [3], [5]]
    np.testing.assert_array_equal(table.numbers(["b"])[:, 0], [2, np.nan, np.nan])


def test_labels(read):
    table = read("a,b,c\n3,x,1\n3.0, 3.0 ,\n0.5,3,2\n")
    assert table.labels("a") == ["3", "3.0", "0.5"]
    assert table.labels("B") == ["x", "3", "3"]
    with pytest.raises(InputError, match=r"line 3, column 'c'.*label"):
        table.labels("c")


def test_rows_that_are_taken_keep_their_cells_and_lines(read):
    part = read("a,b\n1,x\n2,None\n3,7\n4,y\n").take(np.array([3, 3, 1, 2]))
    assert part.columns["a"].values.tolist() == [4, 4, 2, 3]
    assert part.columns["b"].words.tolist() == ["y", "y", "None", "7"]
    assert part.place(1).endswith("line 5")
