"""The examples in the README and the manual run, and nothing that users can type is left out."""

import re
from pathlib import Path

import pandas as pd
import pytest

from fmog_cli.commands.main import main
from fmog_cli.experiment.config import Config, DatasetConfig, FoldsConfig, GraphConfig
from fmog_cli.spec.priors import ExpertsPrior
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.tables.format import TableFormat
from tests.fits import ROOT

PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.name: path for path in PATHS}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


MANUAL = "\n".join(text(page) for page in PAGES if page != "CHANGELOG.md")


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """For examples with no --jobs, whose workers would take longer to start than to work."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh") and page != "README.md"])
def test_the_commands_run(fmog, page):
    fmog("init .")
    for line in "".join(blocks(page, "sh")).splitlines():
        result = fmog(line.partition(" #")[0].removeprefix("fmog "))
        outputs = re.findall(r"-o (\S+)", line)
        assert all(Path(output).exists() for output in outputs) if outputs else result.stdout


@pytest.mark.slow
def test_the_readme_shows_what_its_commands_give(fmog):
    fmog("init .")
    printed = [fmog(line.removeprefix("fmog ")).stdout for line in blocks("README.md", "sh")[0].splitlines()]
    assert blocks("README.md", "console")[1] in printed[0]

    quoted = re.search(r"a mean of (\d+) .* from (\d+) to (\d+)", text("README.md")).groups()
    first = pd.read_csv("mass.csv").loc[0, ["body_mass_g_mean", "body_mass_g_q05", "body_mass_g_q95"]]
    assert first.tolist() == pytest.approx(list(map(int, quoted)), rel=0.05)  # another maximum may be reached
    chance = float(re.search(r"female with probability ([\d.]+),", text("README.md"))[1])
    assert pd.read_csv("sex.csv").sex_p_female[2] == pytest.approx(chance, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("config", [block for page in PAGES for block in blocks(page, "yaml")], ids=len)
def test_the_configs_run(fmog, config):
    fmog("init .")
    Path("example.yaml").write_text(config)
    assert "fits converged" in fmog("crossval --config example.yaml").stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run(fmog, capsys, page):
    fmog("init .")
    exec("".join(blocks(page, "python")), {})
    assert {"python.md": "hue_mean", "prediction.md": "Intercept"}.get(page, "\n") in capsys.readouterr().out


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*\]\(docs/(.*?)\)", text("README.md"), re.MULTILINE)) == {
        path.name for path in ROOT.glob("docs/*.md")
    }


def test_every_picture_is_on_a_page():
    shown = re.findall(r"!\[.*\]\((?:docs/)?(.*)\)", MANUAL)
    assert set(shown) == {path.name for path in ROOT.glob("docs/*.png")}


@pytest.mark.parametrize("name", main.commands)
def test_every_command_and_flag_is_documented(name):
    assert f"## fmog {name}\n" in text("commands.md")
    for parameter in main.commands[name].params:
        for flag in (flag for flag in parameter.opts if flag.startswith("-")):
            assert re.search(rf"[ `]{flag}\b", MANUAL), flag


@pytest.mark.parametrize(
    "schema", [Config, DatasetConfig, TableFormat, FoldsConfig, GraphConfig, ModelSettings, ExpertsPrior]
)
def test_every_config_key_is_documented(schema):
    for key in schema.model_fields:
        assert re.search(rf"`{key}`|\b{key}:", MANUAL), key


def test_the_guide_to_the_code_names_every_folder_and_no_module_that_is_gone():
    package, named = ROOT / "fmog_cli", set(re.findall(r"`(\w+/[\w/.]*)`", text("development.md")))
    assert {f"{path.parent.name}/" for path in package.glob("*/__init__.py")} <= named
    for module in (path for path in named if path.endswith(".py")):
        assert (package / module).exists() or (ROOT / module).exists(), module


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        linked = PAGES[page].parent / target if target else PAGES[page]
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8", errors="ignore"), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings)]
