"""The Python API gives what the commands give."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fmog_cli import FactorialMixture, learn_graph, load
from tests.fits import SAMPLES

CHEAP = {"k": 2, "indicators": "independent", "margins": "none", "estimator": "ml", "starts": 2}
FLAGS = " ".join(f"--set models.fmog.{key}={value}" for key, value in CHEAP.items())


def gaussian(**parameters):
    return FactorialMixture(kind="gaussian", **parameters)


def answer(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype=object).astype(float)  # pandas 2 would round


@pytest.fixture
def holed(frame, tmp_path):
    frame.loc[::7, "b"] = np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    return frame


@pytest.mark.parametrize("mixed", [{}, {"covariates": ["c"]}, {"parents": {"b": ["a"]}}], ids=str)
def test_the_same_seed_gives_the_files_of_the_commands(fmog, holed, mixed):
    keys = " ".join(f'--set "datasets.t.{key}={value}"' for key, value in mixed.items())
    fmog(f"learn-graph t.csv -o graph.json --alpha 0.01 {keys}")
    fmog(f"fit t.csv -o model.json --seed 3 {FLAGS} {keys}")
    learn_graph(holed, alpha=0.01, **mixed).save("own-graph.json")
    FactorialMixture(random_state=3, **CHEAP, **mixed).fit(holed).save("own.json")
    clone_of_loaded = FactorialMixture(**load("model.json").get_params())
    clone_of_loaded.fit(holed).save("again.json")

    assert Path("own-graph.json").read_text() == Path("graph.json").read_text()
    assert Path("own.json").read_text() == Path("again.json").read_text() == Path("model.json").read_text()


def test_the_answers_are_those_of_the_commands(fmog, holed):
    fmog(f"fit t.csv -o m.json {FLAGS}")
    model = load("m.json")
    assert model.score_samples(holed).tolist() == answer(fmog("score m.json t.csv")).log_density.tolist()
    for own, line in [
        (model.impute(holed), "impute m.json t.csv"),
        (model.impute(holed, fill="median"), "impute m.json t.csv --fill median"),
        (model.impute(holed, fill="draw", random_state=4), "impute m.json t.csv --fill draw --seed 4"),
        (
            model.predict_columns(holed, "a", quantiles=[0.025]),
            "predict m.json t.csv --target a --quantiles 0.025",
        ),
        (model.predict_columns(holed[["b"]], ["a", "c"]), "predict m.json t.csv --target a,c"),
        (model.sample(5, given={"a": 2}, random_state=4), "sample m.json -n 5 --given a=2 --seed 4"),
    ]:
        assert_frame_equal(own, answer(fmog(line)), check_exact=True)


def test_a_frame_is_matched_by_name_and_keeps_its_other_columns_and_index(holed):
    model = gaussian().fit(holed)
    other = holed[["c", "b", "a"]].convert_dtypes().assign(label="x").set_axis([7] * len(holed))
    assert model.score(other) == model.score(holed)
    filled = model.impute(other)
    assert_frame_equal(filled.drop(columns="b"), other.drop(columns="b"))
    assert filled.b.tolist() == model.impute(holed).b.tolist()
    assert (other.b.hasnans, filled.b.hasnans) == (True, False)
    assert model.predict_columns(other, "b").index.equals(other.index)


def test_an_array_is_matched_by_position_and_gives_arrays(holed):
    ordered = holed[["c", "a", "b"]]
    array, named = ordered.to_numpy(), gaussian(covariates=["c"]).fit(ordered)
    model = gaussian(covariates=["x0"]).fit(array)
    assert model.score(array) == model.score(ordered) == pytest.approx(named.score(array), 1e-12)
    assert named.score(array) == named.score(holed)
    assert np.allclose(model.impute(array), named.impute(ordered).to_numpy())
    assert np.allclose(model.predict_columns(array, "x2"), named.predict_columns(holed, "b").to_numpy())
    assert np.allclose(model.sample(3, given={"x0": 1}), named.sample(3, given={"c": 1}).to_numpy())
    assert model.sample(given={"x0": 1})[0, 0] == 1


def test_every_form_of_a_graph_gives_the_same_model(frame, tmp_path):
    graph = learn_graph(frame)
    graph.save(tmp_path / "g.json")
    assert (graph.nodes, graph.edges) == (("a", "b", "c"), (("a", "b"),))
    assert graph.tests.verdict.tolist() == ["edge", "no evidence", "no evidence"]
    assert graph.tests.query("p_value < 0.05")[["a", "b"]].to_numpy().tolist() == [["a", "b"]]
    fits = [gaussian(graph=own).fit(frame) for own in (None, graph, tmp_path / "g.json", [["b", "a"]])]
    fits += [gaussian(graph=graph).fit(rows) for rows in (frame.to_numpy(), frame.assign(label="x"))]
    assert len({model.score(frame) for model in fits}) == 1
    assert gaussian(graph=[]).fit(frame).graph_.edges == ()


def test_draws_follow_the_random_state(frame):
    model, rng = gaussian().fit(frame), np.random.default_rng(0)
    assert model.sample(2).equals(model.sample(2, random_state=0))
    assert not model.sample(2, random_state=rng).equals(model.sample(2, random_state=rng))


def test_a_fit_that_stops_early_warns(frame):
    with pytest.warns(UserWarning, match="Raise max_iter"):
        assert FactorialMixture(max_iter=1, **CHEAP).fit(frame).status_ == "iteration_limit"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: FactorialMixture(k=0).fit(t), "k: .* but found 0"),
        (lambda t: FactorialMixture(k={"aa": 2}).fit(t), "k: 'aa' is not a column.*Did you mean 'a'"),
        (lambda t: gaussian(steps={"z": 1}).fit(t), "X has no column 'z'"),
        (lambda t: gaussian(covariates="c").fit(t), "covariates: .* but found 'c'"),
        (lambda t: gaussian(graph=[("a", "z")]).fit(t), "no column 'z'"),
        (lambda t: gaussian(graph="absent.json").fit(t), "absent.json"),
        (lambda t: gaussian(parents={"a": ["b"], "b": ["a"]}).fit(t), "cycle"),
        (
            lambda t: gaussian(types={"day": "integer"}).fit(t.assign(day="Monday")),
            "'Monday' is not a number",
        ),
        (lambda t: gaussian().fit(t * 0), r"c \(constant\)"),
        (lambda t: gaussian().fit(t.rename(columns={"b": "a"})), "2 columns named 'a'"),
        (lambda t: gaussian().fit(t.assign(b=t.b.mask(t.index == 3, np.inf))), "X, row 3, column 'b': inf"),
        (lambda t: gaussian().fit(t).score(t[["a", "b"]]), "no column 'c'"),
        (lambda t: gaussian(covariates=["c"]).fit(t).score(t[5:].assign(c=None)), "X, row 5: The covariate"),
        (lambda t: gaussian().fit(t).predict_columns(t, "z"), "targets: 'z'"),
        (lambda t: gaussian().fit(t).sample(0), "n: .* but found 0"),
        (lambda t: gaussian().fit(t).sample(given={"a": np.inf}), "given: 'a=inf' .*finite"),
        (lambda t: gaussian(exclude=["z"]).fit(t), "no column 'z'"),
        (lambda t: gaussian(groups="g").fit(t.assign(g=1)), "every row in one group"),
        (lambda t: gaussian(groups="g").fit(t.assign(g=None)), "row 0, column 'g': the cell is blank"),
        (lambda t: gaussian().fit(t).impute(t, fill="mode"), "fill: .* but found 'mode'"),
        (lambda t: gaussian().fit(t).predict_columns(t, "a", quantiles=[5]), "not between 0 and 1"),
        (lambda t: gaussian().fit(t).score(t * np.nan), "blank in every modelled column"),
        (lambda t: learn_graph(t, alpha=2), "alpha: .* but found 2"),
        (lambda t: load(SAMPLES / "graph-v1.json"), "model file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(frame, call, message):
    with pytest.raises(ValueError, match=message):
        call(frame)


def test_a_frame_that_has_some_of_the_names_is_never_matched_by_position(frame):
    model = FactorialMixture(graph=learn_graph(frame), kind="gaussian").fit(frame.to_numpy())
    shuffled = frame[["c", "a"]].assign(other=1.0)
    assert_frame_equal(model.predict_columns(shuffled, "b"), model.predict_columns(frame, "b"))


def test_masks_and_missing_objects_are_blanks(frame):
    model, holed = FactorialMixture(kind="gaussian").fit(frame.to_numpy()), frame.to_numpy(copy=True)
    hidden, objects = holed > 90, holed.astype(object)
    masked = np.ma.masked_array(holed.copy(), hidden)
    holed[hidden], objects[hidden] = np.nan, pd.NA
    for rows in (masked, objects):
        np.testing.assert_array_equal(model.score_samples(rows), model.score_samples(holed))
