"""The HTML pages, in Chromium with no network."""

import json
import os
import shutil
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.fits import SAMPLES

pytestmark = pytest.mark.slow

GAUSSIAN = "--set models.fmog.kind=gaussian"
AWKWARD = ["<script>alert(1)</script>", '$x_$ "温度" &amp; {{ 7 }}', "long" * 40]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        leave = pytest.fail if os.environ.get("FMOG_REQUIRE_BROWSER") else pytest.skip
        leave("The pages are tested in Chromium. Install it, so that `chromium` is on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a page, and check that it needs nothing else, shows its pictures and fits any screen."""
    with browser.new_context(offline=True) as context:

        def open_page(path):
            page, address, requests = context.new_page(), Path(path).resolve().as_uri(), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address)
            assert requests == [address]
            assert page.locator("script").count() == 0
            assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
            assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
            for width in (360, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page


def rows(page, table):
    return [row.split("\t") for row in page.locator(f"{table} tr").all_inner_texts()]


def graph_labels(page):
    picture = b64decode(page.locator(".graph img").get_attribute("src").partition(",")[2])
    return [text.text for text in ElementTree.fromstring(picture).findall(".//{*}text")]


def test_a_model_is_set_against_a_table_with_blanks_and_awkward_names(fmog, frame, visit):
    frame.loc[::9, "b"] = np.nan
    frame.set_axis(AWKWARD, axis=1).to_csv("t.csv", index=False)
    fmog("fit t.csv -o m.json -k 1 --set models.fmog.effort=low")
    fmog("show m.json t.csv -o p.html")
    page = visit("p.html")

    assert page.locator("#columns figcaption").all_inner_texts() == AWKWARD
    assert set(AWKWARD[:2]) <= set(graph_labels(page))
    assert page.locator("#pairs .note").all_inner_texts() == ["no edge: independent"] * 2
    coverages = [float(text.split()[3][:-1]) for text in page.locator("#calibration small").all_inner_texts()]
    assert coverages == pytest.approx([90, 90], abs=6)
    n_trials = sum(len(own["trials"]) for own in json.loads(Path("m.json").read_text())["fit"]["searches"])
    assert page.locator("#search tbody tr").count() == n_trials
    assert "holds no rows" not in page.inner_text("header")


def test_a_page_with_no_table_says_what_it_lacks(fmog, visit):
    fmog(f"show {SAMPLES / 'budgeted-v1.json'} -o p.html")
    page = visit("p.html")
    assert "no histograms, points or calibration" in page.inner_text("header")
    assert "This fit was budgeted" in page.inner_text("header")
    assert page.locator("#calibration img").count() == 0 < page.locator("#pairs img").count()


def test_a_mixed_graph_shows_its_arrows_and_coefficients(fmog, frame, visit):
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --set datasets.t.covariates=[c] --set datasets.t.parents.b=[a]")
    fmog("show m.json t.csv -o p.html")
    page = visit("p.html")
    assert sorted(graph_labels(page)) == ["a", "b", "c"]
    coefficients = rows(page, "#parameters div:has(> h3:text('Coefficients'))")[1:]
    assert [row[:2] for row in coefficients] == [["a", "c"], ["b", "a"], ["b", "c"]]


@pytest.mark.parametrize("cells", ["", "1e6", "3"])
def test_one_column_and_one_row_make_a_page(fmog, frame, visit, cells):
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns a")
    Path("one.csv").write_text(f"a,z\n{cells},1\n")
    fmog("show m.json one.csv -o p.html")
    page = visit("p.html")
    assert page.locator("#pairs").count() == 0
    assert page.locator("#calibration img").count() == bool(cells)
    assert ("1 value off the scale" in page.inner_text("#columns")) == (cells == "1e6")


@pytest.mark.parametrize("covariates", ["", "--set datasets.t.covariates=[c]"], ids=["alone", "a covariate"])
def test_categories_are_bars_heat_maps_and_boxes_and_their_names_stay_text(fmog, frame, visit, covariates):
    kind = np.array(AWKWARD)[np.digitize(frame.a, [2, 4])]
    table = frame.assign(kind=kind, big=frame.b > 80, a=(2 * frame.a).round(), b=frame.b.clip(70))
    table.to_csv("t.csv", index=False)
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --rules none {covariates}")
    table.assign(kind=["new", *kind[1:]]).to_csv("t.csv", index=False)
    assert "'new'" in fmog("show m.json t.csv -o p.html").stderr
    page = visit("p.html")

    labels = page.locator("#columns .bars th").all_inner_texts()
    assert labels == ["at 0", "at 70", *sorted(AWKWARD), "(any other)", "False", "True"]
    assert page.locator(".bars .table").nth(1).inner_text() == f"{np.mean(table.b == 70):.1%}"
    assert page.locator(".heat small").count() == 6
    pictures = (image.get_attribute("src").partition(",")[2] for image in page.locator("#pairs img").all())
    texts = {
        own.text for svg in pictures for own in ElementTree.fromstring(b64decode(svg)).findall(".//{*}text")
    }
    assert {AWKWARD[0], AWKWARD[1], "True"} <= texts
    coverages = [float(text.split()[3][:-1]) for text in page.locator("#calibration small").all_inner_texts()]
    assert coverages == pytest.approx([90, 90], abs=6)

    fmog("show m.json -o p.html")
    assert ("only as the errors" in visit("p.html").inner_text("header")) == bool(covariates)


@pytest.mark.parametrize("role", ["frequencies", "weights"])
def test_a_table_is_weighted_if_it_has_the_models_column_of_weights(fmog, frame, visit, role):
    table = frame.assign(big=frame.b > 80, w=np.where(frame.b > 80, 5, np.arange(120) % 2))
    table.to_csv("t.csv", index=False)
    table.drop(columns="w").to_csv("plain.csv", index=False)
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns a,big --{role} w")
    for name, weights in (("t.csv", table.w), ("plain.csv", None)):
        fmog(f"show m.json {name} -o p.html")
        page = visit("p.html")
        share = np.average(table.big, weights=weights)
        assert page.locator(".bars .table").last.inner_text() == f"{share:.1%}"
        assert ("by their weights" in page.inner_text("#columns")) == (weights is not None)
        assert f"{role} in w" in page.inner_text("#summary")


def test_a_dense_graph_is_a_grid_on_a_small_page(fmog, visit):
    names = [f"v{at}" for at in range(17)]
    pd.DataFrame(np.random.default_rng(0).normal(size=(60, 17)), columns=names).to_csv("t.csv", index=False)
    fmog("fit t.csv -o m.json --set models.fmog.kind=gmm")
    assert "and 96 more" in fmog("show m.json -o p.html").stdout
    assert graph_labels(visit("p.html")) == names * 2
    assert Path("p.html").stat().st_size < 2e6


@pytest.fixture
def crossval(frame, tmp_path):
    frame.set_axis(AWKWARD, axis=1).to_csv(tmp_path / "t.csv", index=False)
    config = {
        "datasets": {"<i>t": {"path": "t.csv"}},
        "folds": 3,
        "models": {"<b>": {"kind": "gmm", "starts": 1}, "gaussian": {}},
    }
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    return "crossval --config c.yaml --jobs 1 -o run"


def test_a_report_has_the_scores_differences_and_edges_and_can_be_rerun(fmog, crossval, visit):
    fmog(crossval)
    page, scores = visit("run/report.html"), pd.read_csv("run/scores.csv")
    first, second = scores.test_loglik.to_numpy().reshape(2, 3)

    assert page.locator("h2").first.inner_text() == "<i>t"
    assert rows(page, ".scores")[:2] == [
        ["fold", "<b>", "gaussian"],
        ["1", f"{first[0]:.2f}", f"{second[0]:.2f}"],
    ]
    assert [row[1] for row in rows(page, ".differences")[1:]] == [f"{lead:+.2f}" for lead in first - second]
    assert page.inner_text(".edges").splitlines()[:2] == ["In 3 of 3 folds", " ↔ ".join(AWKWARD[:2])]
    assert page.locator("#unfinished").count() == 0

    Path("rerun.yaml").write_text(page.inner_text("#config"), encoding="utf-8")
    fmog("crossval --config rerun.yaml --jobs 1 -o rerun")
    assert Path("rerun/scores.csv").read_bytes() == Path("run/scores.csv").read_bytes()


def test_a_report_names_missing_and_failed_tasks(fmog, crossval, visit):
    fmog(f"{crossval} --shard 1/6")
    (path,) = Path("run/tasks").iterdir()
    task = json.loads(path.read_text())
    task["outcome"] = {"task": path.stem, "status": "failed", "warnings": ["Out of <memory>."]}
    path.write_text(json.dumps(task))
    fmog("report run", 1)
    page = visit("run/report.html")

    tasks = [row[2] for row in rows(page, "#unfinished")[1:] for _ in row[3].split(", ")]
    assert sorted(tasks) == ["failed", *["missing"] * 5]
    assert "Out of <memory>." in page.inner_text("#warnings")
