import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.fits import ROOT


def test_the_wheel_carries_the_configs_and_data(fmog, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    (info,) = Path("site").glob("*.dist-info")
    assert "License-Expression: MIT" in (info / "METADATA").read_text()
    assert "the fmog authors" in (info / "licenses" / "LICENSE").read_text()
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    code = "import fmog_cli.commands.main as m; print(m.__file__); m.main(['init', 'w'])"
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )

    assert result.stdout.startswith(str(tmp_path / "site"))
    for source in [*ROOT.glob("configs/*"), *ROOT.glob("data/**/*.*")]:
        assert Path("w", source.relative_to(ROOT)).read_bytes() == source.read_bytes()


def test_init_can_be_repeated_but_keeps_an_edited_file(fmog):
    fmog("init w")
    fmog("init w")
    Path("w/configs/uci.yaml").write_text("mine")
    assert "differs" in fmog("init w", 2).stderr
    assert Path("w/configs/uci.yaml").read_text() == "mine"
