import numpy as np
import pandas as pd
import pytest

from fmog_cli.tables.writing import csv_text, unguard


def test_there_is_no_index_and_the_header_is_optional():
    frame = pd.DataFrame({"a": [1, -2], "b": ["x", "y,z"]}, index=[7, 8])
    assert csv_text(frame) == 'a,b\n1,x\n-2,"y,z"\n'
    assert csv_text(frame, header=False) == '1,x\n-2,"y,z"\n'


def test_floats_round_trip():
    values = np.random.default_rng(0).normal(size=50) * np.logspace(-200, 200, 50)
    lines = csv_text(pd.DataFrame({"a": values}), header=False).split()
    assert [float(line) for line in lines] == values.tolist()


@pytest.mark.parametrize("text", ["=1+1", "+a", "-2+3", "@SUM(A1)", " =1", "\tx", "'=1"])
def test_formulas_stay_text(text):
    frame = pd.DataFrame({text: [text]})
    assert csv_text(frame) == f"'{text}\n'{text}\n"
    assert unguard(f"'{text}") == text
    assert frame.to_dict("list") == {text: [text]}


def test_numbers_among_text_stay_numbers():
    frame = pd.DataFrame({"a": ["-1.5e-3", -2.5, 3, None, "'tis"], "b": -1.0})
    assert csv_text(frame, header=False) == "-1.5e-3,-1.0\n-2.5,-1.0\n3,-1.0\n,-1.0\n'tis,-1.0\n"
    assert unguard("'tis") == "'tis"
