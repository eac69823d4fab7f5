import json
from pathlib import Path

import pytest

from fmog_cli.errors import InputError
from fmog_cli.model.graph import Graph
from fmog_cli.storage.graph_file import load_graph, save_graph
from fmog_cli.structure.learnt import IndependenceSettings, JointTest, LearntGraph, PairTest

SAMPLE = Path(__file__).parents[1] / "samples" / "graph-v1.json"
SAMPLE_2 = SAMPLE.with_name("graph-v2.json")


def test_a_version_1_file_loads():
    learnt = load_graph(SAMPLE)
    assert learnt.graph == Graph(("height", "weight", "day"), (("height", "weight"),))
    assert learnt.settings == IndependenceSettings(test="hyppo", alpha=0.01, correction="holm")
    assert learnt.tests[2] == PairTest("weight", "day", statistic=0.04, p_value=0.02, p_adjusted=0.04)


def test_a_version_2_file_loads():
    learnt = load_graph(SAMPLE_2)
    assert learnt.settings == IndependenceSettings(joint=True, stability=20)
    assert learnt.tests[0] == PairTest("a", "b", 0.2, 0.6, 0.6, strength=0.0, stability=0.9)
    assert learnt.untested == (("a", "d"),)
    assert learnt.joint_tests[0] == JointTest("c", ("a", "b"), 1e-9, 6e-9)


def test_saving_writes_the_version_3_layout(tmp_path):
    sample = SAMPLE.with_name("graph-v3.json")
    save_graph(tmp_path / "graph.json", load_graph(sample))
    assert json.loads((tmp_path / "graph.json").read_text()) == json.loads(sample.read_text())


def test_an_older_file_is_saved_whole_and_gains_its_verdicts(tmp_path):
    save_graph(tmp_path / "graph.json", load_graph(SAMPLE_2))
    saved = json.loads((tmp_path / "graph.json").read_text())
    verdicts = [test.pop("verdict") for test in saved["tests"]]
    assert saved == json.loads(SAMPLE_2.read_text()) | {"format_version": 3}
    assert verdicts == ["edge (joint)"] * 2 + ["edge (untested)", "edge (joint)", "no evidence", "edge"]


def test_a_hand_written_file_needs_only_nodes_and_edges(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text('{"format_version": 1, "nodes": ["NO", "010"], "edges": [["010", "NO"], ["NO", "010"]]}')
    expected = LearntGraph(Graph(("NO", "010"), (("NO", "010"),)))
    assert load_graph(path) == expected
    save_graph(path, expected)
    assert load_graph(path) == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 4', "Upgrade fmog"),
        ('"format_version": 1,', "", "format_version"),
        ("  ]\n}", "", "Invalid JSON"),
        ('"edges"', '"edge"', "edge"),
        ('[["height", "weight"]]', '[["height", "wieght"]]', "Did you mean 'weight'"),
        ('[["height", "weight"]]', '[["day", "day"]]', "to itself"),
        ('[["height", "weight"]]', '[["day"]]', r"edges\.0"),
        ('"weight", "day"]', '"weight", "day", "day"]', "twice"),
        ('"a": "weight"', '"a": "age"', "'age'"),
        ('"tests"', '"untested": [["day", "age"]], "tests"', "'age'"),
        ('"p_value": 0.5', '"p_value": 0.5, "strength": 2', r"tests\.1\.strength"),
        ('"p_value": 0.5', '"p_value": 0.5, "power": 1', r"tests\.1.*power"),
        ('"p_value": 0.5', '"p_value": 1.5', r"tests\.1\.p_value"),
        ('"statistic": 0.25', '"statistic": NaN', r"tests\.0\.statistic"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, old, new, cause):
    path = tmp_path / "damaged.json"
    path.write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"damaged\.json.*{cause}"):
        load_graph(path)
