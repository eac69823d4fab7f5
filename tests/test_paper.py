"""The shipped experiments, run in full and held against the published means."""

import pandas as pd
import pytest
from click.testing import CliRunner

from fmog_cli.commands.main import main
from tests.fits import ROOT

# The five folds' means on Ricardo Silva's slides (Durham, 2008). For Yeast, the better end of the range.
SLIDES = {
    "glass": {"fmog": -6.59, "lvm": -7.48},
    "fire": {"fmog": -8.05, "lvm": -8.17},
    "heart": {"fmog": -6.40, "lvm": -6.55},
    "wine": {"fmog": -8.80, "lvm": -8.93},
    "yeast": {"fmog": -7.18, "lvm": -9.68},
}


pytestmark = pytest.mark.slow


def run_both(folder):
    for name in ("uci", "yeast"):
        line = ["crossval", "--config", ROOT / "configs" / f"{name}.yaml", "-o", folder / name, "--jobs", 1]
        assert CliRunner().invoke(main, [*map(str, line)], catch_exceptions=False).exit_code == 0


@pytest.fixture(scope="module")
def scores(once):
    tables = map(pd.read_csv, once("paper", run_both).glob("*/scores.csv"))
    return pd.concat(tables).set_index(["model", "dataset", "fold"]).sort_index()


@pytest.mark.parametrize("model", ["fmog", "lvm"])
@pytest.mark.parametrize("dataset", SLIDES)
def test_the_mean_is_near_the_slides_and_no_variance_has_collapsed(scores, dataset, model):
    held_out = scores.test_loglik[model, dataset]
    assert len(held_out) == 5
    assert held_out.mean() >= SLIDES[dataset][model] - 0.6
    assert held_out.max() < -2  # a collapse onto tied values takes a score above zero


def test_the_model_fits_every_training_fold_of_experiment_one_at_least_as_well_as_the_lvm(scores):
    lead = (scores.train_loglik["fmog"] - scores.train_loglik["lvm"]).drop("yeast")
    assert len(lead) == 20
    assert lead.min() >= 0


@pytest.mark.parametrize("model", ["fmog", "lvm", "gmm"])
def test_nine_fits_in_ten_converge(scores, model):
    assert (scores.status[model] == "converged").mean() >= 0.9
