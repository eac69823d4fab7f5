import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.fits import ROOT

KERNEL = """
from fmog_cli._numba.jit import kernel
from fmog_cli._numba.simd import WIDTH, across, full
from fmog_cli._numba.simd_math import exp

@kernel
def exp_of(x):
    return across(exp(full(x))) / WIDTH

print(round(exp_of(1.0), 3), "loaded" if exp_of.stats.cache_hits else "compiled")
"""


@pytest.fixture
def python(fmog, tmp_path):
    """Install the wheel in the folder `site`, and run Python with that on its path."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    return lambda *arguments: subprocess.check_output(
        [sys.executable, *arguments], env=environment, text=True
    )


@pytest.mark.slow
def test_the_wheel_carries_the_configs_and_data(python, tmp_path):
    (info,) = Path("site").glob("*.dist-info")
    assert "License-Expression: MIT" in (info / "METADATA").read_text()
    assert "the fmog authors" in (info / "licenses" / "LICENSE").read_text()
    code = "import fmog_cli.commands.main as m; print(m.__file__); m.main(['init', 'w'])"
    assert python("-c", code).startswith(str(tmp_path / "site"))
    for source in [*ROOT.glob("configs/*"), *ROOT.glob("data/**/*.*")]:
        assert Path("w", source.relative_to(ROOT)).read_bytes() == source.read_bytes()


@pytest.mark.slow
def test_an_upgrade_that_changes_only_an_inlined_helper_recompiles(python):
    Path("caller.py").write_text(KERNEL)
    assert python("caller.py") == "2.718 compiled\n"
    Path("site/fmog_cli/errors.py").write_text("# A file with no compiled code has changed.")
    assert python("caller.py") == "2.718 loaded\n"

    helper = Path("site/fmog_cli/_numba/simd_math.py")
    helper.write_text(helper.read_text().replace("return ldexp(series, n)", "return ldexp(series, n) * 2.0"))
    assert python("caller.py") == "5.437 compiled\n"

    with Path("site/fmog_cli/inference/dense/shared.py").open("a") as file:
        file.write("# So has a file of helpers in another folder.")
    assert python("caller.py") == "5.437 compiled\n"


def test_init_can_be_repeated_but_keeps_an_edited_file(fmog):
    fmog("init w")
    fmog("init w")
    Path("w/configs/uci.yaml").write_text("mine")
    assert "differs" in fmog("init w", 2).stderr
    assert Path("w/configs/uci.yaml").read_text() == "mine"
