from pathlib import Path

import numpy as np
import pytest

from tests.fits import SAMPLES

GAUSSIAN = "--set models.fmog.kind=gaussian"


def test_the_summary_has_the_parameters_in_the_tables_units(fmog, frame):
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns a,b --set datasets.t.covariates=[c]")
    lines = [line.split() for line in fmog("show m.json").stdout.splitlines()]
    slope, intercept = np.polyfit(frame.c, frame.b, 1)
    spread = np.std(frame.b - slope * frame.c)
    assert ["b", "c", f"{slope:.4g}"] in [line[:3] for line in lines]
    assert ["b", "1", "1.000", f"{intercept:.4g}", f"{spread:.4g}"] in lines


def test_a_typed_model_is_told_by_its_columns_and_says_what_scale_a_coefficient_has(fmog):
    summary, *sheets = fmog(f"show {SAMPLES / 'typed-v2.json'}").stdout.split("\n\n")
    assert "Columns: 2 nominal, 1 ordinal, 1 integer, 1 continuous" in summary
    assert sheets[-2].startswith("Search for bill_depth_mm, flipper_length_mm, sex, species\n")
    assert "species=" not in sheets[-2]
    lines = [line.split() for sheet in sheets for line in sheet.splitlines()]
    assert ["island", "nominal", "covariate", "Biscoe,", "Dream,", "Torgersen"] in lines
    assert ["species", "Adelie", "varies", f"{152 / 344:.3f}"] in lines
    scales = {line[0]: " ".join(line[3:]) for line in lines if line[1:2] == ["island=Dream"]}
    assert (scales["sex"], scales["flipper_length_mm"]) == ("latent (probit)", "own units, before bounds")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.json t.csv", "Add -o page.html"),
        ("m.json -o m.json", "the page is HTML"),
        ("t.csv -o p.html", "model file"),
        ("m.json short.csv -o p.html", "no column 'c'"),
        ("m.json far.csv -o p.html", "far.csv, line 3: The value 1e+200"),
    ],
)
def test_a_refusal_writes_nothing(fmog, frame, line, message):
    fmog(f"fit t.csv -o m.json {GAUSSIAN}")
    Path("short.csv").write_text("a,b\n1,2\n")
    Path("far.csv").write_text("a,b,c\n1,2,3\n1e200,2,3\n")
    assert message in fmog(f"show {line}", 2).stderr
    assert not Path("p.html").exists()
