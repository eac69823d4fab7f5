"""Model files of formats 1 and 2 give the answers that version 0.1.0 gave, which a sample file keeps."""

import json

import numpy as np
import pytest

from fmog_cli.inference.prediction import cell_p_values, impute, predict
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.storage.model_file import load_model
from tests.fits import SAMPLES

SAVED = json.loads((SAMPLES / "answers.json").read_text())
MONTE_CARLO = {"mixed-v1.json", "typed-parents-v2.json"}  # whose blank parents are drawn


def answers(density, rows):
    """Scores and chances first, and then what is in the columns' units."""
    ends = [density.columns[0], density.columns[-1]]
    predicted, free = predict(density, rows, ends), rows[:1].copy()
    free[:, : len(density.columns)] = np.nan
    return {
        "score": log_density(density, rows),
        "cells": cell_p_values(density, rows),
        "chances": np.hstack([predicted.cdf, *predicted.classes.values()]),
        "mean": impute(density, rows),
        "median": impute(density, rows, fill="median"),
        "predict": np.dstack([predicted.mean, predicted.sd, predicted.quantiles]),
        "sample": sample(density, 2, np.random.default_rng(0), free if density.arrows.parents else rows),
    }


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_model_gives_the_answers_that_it_gave(name):
    saved = {key: np.array(value, dtype=float) for key, value in SAVED[name].items()}
    for key, answer in answers(load_model(SAMPLES / name).density, saved["rows"]).items():
        error = 0.03 if name in MONTE_CARLO and key != "sample" else 1e-9
        np.testing.assert_allclose(answer, saved[key], rtol=1e-7, atol=error, err_msg=key)
