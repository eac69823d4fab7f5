import re
from dataclasses import astuple
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from fmog_cli.errors import InputError
from fmog_cli.model.graph import Graph
from fmog_cli.report.graph_formats import GRAPH_SUFFIXES, check_graph_path, export_graph
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings, LearntGraph
from fmog_cli.tables.writing import unguard

NAMES = ("=1+1", "$x$", 'a"b', "<b>", "a_b%", "\\N\\", "&lt;", "größe, kg")


@pytest.fixture(scope="module")
def learnt():
    values = np.random.default_rng(0).normal(size=(100, len(NAMES)))
    values[:, :6] += 2 * values[:, 1:7]
    return learn_graph(values, NAMES, IndependenceSettings(correction="bh", stability=3))


@pytest.fixture
def written(tmp_path, learnt):
    def write(suffix, graph=learnt):
        path = tmp_path / f"graph{suffix}"
        export_graph(path, graph)
        return path

    return write


def test_json_reads_back(written, learnt):
    assert load_graph(written(".json")) == learnt


def test_csv_reads_back_and_holds_no_formula(written, learnt):
    numbers = ["statistic", "p_value", "p_adjusted", "strength", "stability"]
    frame = pd.read_csv(written(".csv"), converters=dict.fromkeys(numbers, float))
    assert frame["a"][0] == "'=1+1"
    frame["a"] = frame["a"].map(unguard)
    rows = frame[["a", "b", *numbers]].itertuples(index=False)
    assert list(rows) == [astuple(test) for test in learnt.tests]
    assert tuple(frame.loc[frame["edge"], ["a", "b"]].itertuples(index=False)) == learnt.graph.edges


def test_csv_of_a_given_graph_has_every_pair_and_no_numbers(written):
    lines = written(".csv", LearntGraph(Graph.of("xyz", [("z", "x")]))).read_text().splitlines()
    assert lines[1:] == ["x,y,False,,,,", "x,z,True,,,,", "y,z,False,,,,"]


def test_dot_reads_back(written, learnt):
    text = written(".dot").read_text(encoding="utf-8")

    def found(statement):
        pattern = statement.replace("NAME", r'"((?:[^"\\]|\\.)*)"')
        matches = re.findall(rf"^  {pattern};$", text, re.MULTILINE)
        return tuple(tuple(re.sub(r"\\(.)", r"\1", name) for name in match) for match in matches)

    assert found(r"NAME \[label=NAME\]") == tuple((name, name.replace("&", "&amp;")) for name in NAMES)
    assert found("NAME -- NAME") == learnt.graph.edges
    assert "edge [dir=both]" in text


def test_graphml_reads_back(written, learnt):
    network = nx.read_graphml(written(".graphml"))
    assert Graph.of(list(network), network.edges) == learnt.graph
    assert network.edges[NAMES[:2]]["p_value"] == learnt.tests[0].p_value
    assert network.edges[NAMES[:2]]["strength"] == learnt.tests[0].strength


def test_every_format_tells_a_weak_edge_apart(written):
    sample = load_graph(Path(__file__).parents[1] / "samples" / "graph-v3.json")
    assert list(pd.read_csv(written(".csv", sample)).verdict[:3]) == ["edge", "edge (weak)", "no evidence"]
    assert nx.read_graphml(written(".graphml", sample)).edges["a", "c"]["verdict"] == "edge (weak)"
    assert re.findall(r"(.*) \[style=dotted", written(".dot", sample).read_text()) == ['  "a" -- "c"']
    assert written(".svg", sample).read_text().count("stroke-dasharray") == 1


def test_svg_holds_the_names_as_text(written):
    texts = ElementTree.parse(written(".svg")).iterfind(".//{*}text")
    assert set(NAMES) <= {element.text for element in texts}


@pytest.mark.parametrize("suffix", [".svg", ".graphml"])
def test_a_control_character_leaves_xml_valid(written, suffix):
    root = ElementTree.parse(written(suffix, LearntGraph(Graph.complete(["a\x01", "b"])))).getroot()
    assert r"a\x01" in ElementTree.tostring(root, encoding="unicode")


def test_png_has_a_drawing_inside_a_blank_margin(written):
    inked = imread(written(".png"))[..., :3].min(axis=2) < 0.9
    assert inked.sum() == inked[10:-10, 10:-10].sum() > 5000


def test_pdf_is_whole_and_undated(written):
    content = written(".pdf").read_bytes()
    assert content.startswith(b"%PDF")
    assert content.rstrip().endswith(b"%%EOF")
    assert b"CreationDate" not in content


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_bytes_depend_on_the_graph_alone(written, suffix):
    first = written(suffix).read_bytes()
    with mpl.rc_context({"text.usetex": True, "figure.facecolor": "red"}):
        assert written(suffix.upper()).read_bytes() == first


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_one_column_can_be_written(written, suffix):
    assert written(suffix, LearntGraph(Graph.complete(["x"]))).stat().st_size > 0


def test_an_unknown_suffix_is_refused_with_the_known_ones(tmp_path, written):
    with pytest.raises(InputError, match=r"\.json, \.csv, \.dot, \.graphml, \.png, \.svg, \.pdf"):
        check_graph_path(tmp_path / "graph")
    with pytest.raises(InputError, match=r"graph\.jpg"):
        written(".jpg")
    assert not list(tmp_path.iterdir())
