from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fmog_cli.errors import InputError
from fmog_cli.experiment.request import Request, load_config
from fmog_cli.fitting.planning import resolve

DATASET = "datasets:\n  t: {path: t.csv}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(Request(config=tmp_path / "c.yaml", **flags))

    return load


def test_scalars_are_what_the_schema_wants(load):
    config = load(
        "datasets:\n  010: {path: t.csv, columns: [NO, NO2, on, 010, null]}\nmodels: {m: {tol: 1e-3}}"
    )
    assert config.datasets["010"].columns == ("NO", "NO2", "on", "010", "null")
    assert config.models["m"].tol == 0.001


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_are_read(load, encoding):
    assert load(DATASET.replace("\n", "\r\n"), encoding) == load(DATASET)


def test_inputs_are_relative_to_the_config_and_the_rest_to_the_working_folder(load, tmp_path):
    config = load(DATASET + "output: out\ngraph: {file: g.json}", assignments=("datasets.u.path=u.csv",))
    assert (config.datasets["t"].path, config.graph.file) == (tmp_path / "t.csv", tmp_path / "g.json")
    assert (config.datasets["u"].path, config.output) == (Path("u.csv"), Path("out"))


def test_flags_override_the_config_and_set_overrides_flags(load):
    text = DATASET + "seed: 1\nmodels: {fmog: {k: 5}, lvm: , gaussian: {}}"
    config = load(text, seed=2, k=3, assignments=("models.lvm.k={a: 4}", "folds={n: 3, repeats: 2}"))
    assert (config.seed, config.folds.n, config.folds.repeats) == (2, 3, 2)
    plans = [resolve(model) for model in config.models.values()]
    assert [(plan.kind, plan.k) for plan in plans] == [("fmog", 3), ("lvm", {"a": 4}), ("gaussian", 1)]


def test_set_reaches_a_dataset_with_a_dot_in_its_name():
    config = load_config(Request(table=Path("run.2.csv"), assignments=("datasets.run.2.steps.x=0.5",)))
    assert config.datasets["run.2"].steps == {"x": 0.5}


def test_a_datasets_graph_overrides_the_top_one(load):
    config = load(
        "graph: {test: hyppo, alpha: 0.1}\n"
        "datasets:\n"
        "  a: {path: t, graph: {alpha: 0.2}}\n"
        "  b: {path: t, graph: {edges: []}}\n"
        "  c: {path: t, graph: {}}"
    )
    a, b, c = (config.graph.overridden_by(dataset.graph) for dataset in config.datasets.values())
    assert ((a.test, a.alpha), b.edges, c) == (("hyppo", 0.2), (), config.graph)


def test_lists_in_a_model_make_a_grid(load):
    config = load(
        DATASET
        + "models:\n  m: {k: [1, {a: 3}], prior: {kind: experts, variance: [1, 1e-1]}}\n  lvm: {k: [4]}"
    )
    assert {name: (m.kind, m.k, m.prior and m.prior.variance) for name, m in config.models.items()} == {
        "m k=1 prior.variance=1": ("fmog", 1, 1),
        "m k=1 prior.variance=1e-1": ("fmog", 1, 0.1),
        "m k={a: 3} prior.variance=1": ("fmog", {"a": 3}, 1),
        "m k={a: 3} prior.variance=1e-1": ("fmog", {"a": 3}, 0.1),
        "lvm k=4": ("lvm", 4, None),
    }


def test_anchors_and_merges_work(load):
    config = load(DATASET + "models:\n  a: &base {k: 3, starts: 4}\n  b: {<<: *base, k: 5}")
    assert (config.models["b"].k, config.models["b"].starts) == (5, 4)


def test_of_several_merged_mappings_the_first_wins(load):
    models = "models:\n  a: &a {k: 3, starts: 4}\n  b: &b {k: 6, starts: 7, max_iter: 8}\n"
    merged = load(DATASET + models + "  c: {k: 5, <<: [*a, *b]}").models["c"]
    assert (merged.k, merged.starts, merged.max_iter) == (5, 4, 8)
    with pytest.raises(InputError, match="line 6: << merges mappings only"):
        load(DATASET + models + "  c: {<<: [*a, 3]}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "models:\n  m:\n    estimater: ml",
            r"line 5: models\.m: Unknown key 'estimater'\. Did you mean 'estimator'",
        ),
        ("seed: 1\nseed: 2", "line 4: the key 'seed' is repeated"),
        ("seed: many", "line 3: seed: .*whole number, but found 'many'"),
        ("models: {m: {k: 0}}", r"models\.m\.k: .*greater than or equal to 1, but found '0'"),
        ("models: {m: {k: {a: x}}}", r"models\.m\.k\.a: .*whole number"),
        ("models: {m: {tol: .nan}}", r"models\.m\.tol"),
        ("models: {m: {kind: forest}}", "'fmog', 'lvm', 'gaussian', 'gmm' or 'lcm', but found 'forest'"),
        (
            "models: {m: {estimator: ml, prior: {kind: experts}}}",
            r"models\.m: Maximum likelihood takes no prior",
        ),
        (
            "models: {lvm: {estimator: map}}",
            "kind: lvm takes no estimator: map. Use kind: fmog. Or use estimator: ml",
        ),
        ("models: {gaussian: {k: 2}}", "one level"),
        ("models: {gmm: {k: {a: 2}}}", "one number"),
        ("models: {gmm: {init: lvm}}", "takes no init: lvm.*remove init"),
        (
            "models: {m: {algorithm: relaxed, estimator: map}}",
            "relaxed takes no estimator: map. Use algorithm: direct",
        ),
        ("models: {m: {algorithm: direct, inference: budgeted}}", "use algorithm: icf or relaxed"),
        ("models: {m: {algorithm: sequential, inference: budgeted}}", "use algorithm: icf or relaxed"),
        ("models: {m: {inference: exact, budget: 9}}", "Exact inference takes no budget"),
        ("models: {m: {algorithm: icf, inference: particles}}", "Remove algorithm, or use algorithm: direct"),
        ("models: {lvm: {inference: particles}}", "Remove inference"),
        ("models: {lvm: {algorithm: icf}}", "Remove algorithm"),
        ("models: {lvm: {inference: budgeted}}", "Remove inference"),
        ("models:\n  m:\n    k: [2, 0]", r"line 5: models\.m k=0\.k"),
        ("models: {m: {k: []}}", "empty list"),
        ("models: {m: {k: [2, 2]}}", "'m k=2' comes twice"),
        (f"models: {{m: {{k: &a {[*range(1, 41)]}, starts: *a}}}}", "1,600 models, and the limit is 1,000"),
        ("  u: {path: u, format: {separator: ab}}", r"line 3: .*separator: .*one mark"),
        ("graph: {test: hyppo, edges: []}", "Keep one"),
        ("graph: {alpha: 5}", r"graph\.alpha: .*less than 1"),
        ('output: "a\\0b"', "line 3: .* is not text"),
        ("folds: 1", r"line 3: folds\.n"),
        ("folds: {column: f, n: 3}", "Give column, or n"),
        ("folds: [1,\n", "line 4: invalid YAML"),
        ("a: &a [*a]", "past the limits"),
        ("a: " + "[" * 5000, "past the limits"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_config_is_refused_with_its_place(load, text, message):
    with pytest.raises(InputError, match=message):
        load(DATASET + text)


WORDS = ["datasets", "models", "graph", "path", "columns", "k", "kind", "edges", "file", "fmog", "3", "null"]
trees = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3).map(
            lambda items: "{" + ", ".join(f"{key}: {value}" for key, value in items.items()) + "}"
        )
    ),
    max_leaves=8,
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "models: ", "datasets: ", "graph: "]), trees | st.text(max_size=30))
def test_any_text_gives_a_config_or_a_refusal(load, prefix, text):
    with suppress(InputError):
        assert load(prefix + text, k=2, columns=("a",), alpha=0.1).datasets
