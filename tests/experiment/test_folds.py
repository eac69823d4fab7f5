import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold

from fmog_cli.experiment.dataset import open_dataset
from fmog_cli.experiment.folds import make_folds
from fmog_cli.experiment.request import Request, load_config


def opened(path, **flags):
    config = load_config(Request(table=path, assignments=("folds={n: 4, repeats: 2}",), **flags))
    dataset = open_dataset(path.stem, config, 1)
    return dataset, make_folds(dataset, config.folds, config.seed)


def test_rows_alone_get_scikit_learns_folds(frame, tmp_path):
    expected = RepeatedKFold(n_splits=4, n_repeats=2, random_state=0).split(frame)
    for fold, (_, rows) in zip(opened(tmp_path / "t.csv")[1], expected, strict=True):
        assert fold.test_rows.tolist() == rows.tolist()


def test_a_group_is_never_split_or_modelled_and_the_training_rows_keep_theirs(frame, tmp_path):
    who = np.random.default_rng(0).integers(30, size=len(frame)) * 1.5
    frame.assign(who=who).to_csv(tmp_path / "t.csv", index=False)
    dataset, folds = opened(tmp_path / "t.csv", groups="who")
    assert dataset.columns == ("a", "b", "c")
    assert set(np.bincount(np.concatenate([fold.test_rows for fold in folds]))) == {2}
    for fold in folds:
        trained = np.delete(who, fold.test_rows)
        assert not set(trained) & set(who[fold.test_rows])
        groups = fold.training().groups
        assert np.array_equal(groups[:, None] == groups, trained[:, None] == trained)
    assert dataset.fingerprint != opened(tmp_path / "t.csv", exclude=("who",))[0].fingerprint


def test_the_folds_of_frequencies_are_those_of_the_expanded_table(tmp_path):
    table = pd.DataFrame({"a": [*"xxxyyy"], "b": [*"uvwuvw"], "n": [9, 4, 0, 7, 1, 12]})
    table.to_csv(tmp_path / "counted.csv", index=False)
    table.loc[table.index.repeat(table.n), ["a", "b"]].to_csv(tmp_path / "expanded.csv", index=False)
    counted = opened(tmp_path / "counted.csv", types="auto", frequencies="n")[1]
    expanded = opened(tmp_path / "expanded.csv", types="auto")[1]
    assert [fold.fingerprint for fold in counted] == [fold.fingerprint for fold in expanded]
    assert (counted[0].n_train, counted[0].n_test) == (24, 9)


def test_sampling_weights_stay_with_their_rows_and_in_the_fingerprint(frame, tmp_path):
    frame.assign(w=frame.a).to_csv(tmp_path / "t.csv", index=False)
    dataset, folds = opened(tmp_path / "t.csv", weights="w")
    for rows in (folds[0].training(), folds[0].test()[0]):
        np.testing.assert_allclose(
            rows.weights / rows.size, rows.values[:, 0] / rows.values[:, 0].sum(), 1e-6
        )
    assert dataset.fingerprint != opened(tmp_path / "t.csv", exclude=("w",))[0].fingerprint


def test_copies_never_straddle_folds(frame, tmp_path):
    originals = np.append(np.arange(120), np.arange(0, 120, 12))
    frame.loc[originals].to_csv(tmp_path / "t.csv", index=False)
    for fold in opened(tmp_path / "t.csv")[1]:
        assert not set(originals[fold.test_rows]) & set(np.delete(originals, fold.test_rows))


def test_rows_that_agree_by_chance_are_dealt_like_any_others(frame, tmp_path):
    frame.mul(frame.index % 3 > 0, axis=0).to_csv(tmp_path / "t.csv", index=False)
    expected = RepeatedKFold(n_splits=4, n_repeats=2, random_state=0).split(frame)
    for fold, (_, rows) in zip(opened(tmp_path / "t.csv")[1], expected, strict=True):
        assert fold.test_rows.tolist() == rows.tolist()


def test_a_saved_graph_still_counts_as_learnt_in_a_fold_that_loses_a_column(fmog, frame, tmp_path):
    frame.assign(rare=["yes"] + ["no"] * (len(frame) - 1)).to_csv(tmp_path / "t.csv", index=False)
    fmog("learn-graph t.csv -o graph.json --jobs 1")
    folds = opened(tmp_path / "t.csv", graph=tmp_path / "graph.json")[1]
    assert any(fold.one_category for fold in folds)
    assert all(fold.training().is_learnt for fold in folds)
