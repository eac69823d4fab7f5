import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.report.predictions import affordable
from fmog_cli.report.text.search import described, search_sheets
from fmog_cli.report.text.summary import fit_summary
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Search, Trial
from fmog_cli.storage.model_file import load_model
from tests import fits

GAUSSIAN = "--jobs 1 --set models.fmog.kind=gaussian"


def candidate(**choices):
    return Candidate(**{"indicators": "shared", "margins": "none", "k": {}} | choices)


def explained(printed, name):
    return int(re.search(rf" {name} +(\d+)% of its variance explained", printed)[1])


def test_a_fit_says_what_it_modelled_and_left_out_and_predicts_as_least_squares_does(fmog, frame):
    kind = np.where(frame.b + np.random.default_rng(0).normal(0, 10, 120) > 90, "high", "low")
    frame.assign(kind=kind, same=1.0).to_csv("t.csv", index=False)
    printed = fmog(f"fit t.csv -o m.json {GAUSSIAN} --types auto --set graph.edges=[[a,b],[b,kind]]").stdout
    assert printed.startswith("t, fmog: 120 rows, 4 columns, 2 edges; the fit converged\n")
    assert "Columns: 3 continuous, 1 nominal\n" in printed
    assert "Taken as independent of all others: c\n" in printed
    assert "Left out: same (" in printed
    assert "on 120 training rows" in printed
    assert not re.search("iteration|prior|log-likelihood", printed)

    fmog("predict m.json t.csv --target kind -o p.csv --jobs 1")
    right = np.mean((pd.read_csv("p.csv").kind_p_high > 0.5) == (kind == "high"))
    assert f"{right:.0%} right, against {np.mean(kind == 'low'):.0%} for its commonest value" in printed
    printed = fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns a,b").stdout
    assert explained(printed, "a") == explained(printed, "b") == round(100 * frame.a.corr(frame.b) ** 2)


def test_frequencies_are_named_and_count_in_the_predictions(fmog, frame):
    counted = frame.assign(n=np.where((frame.a - frame.a.mean()).abs() < 1, 3, 1))
    counted.to_csv("t.csv", index=False)
    printed = fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns a,b --frequencies n").stdout
    repeated = counted.loc[counted.index.repeat(counted.n)]
    assert "frequencies in n\n" in printed
    assert explained(printed, "b") == round(100 * repeated.a.corr(repeated.b) ** 2)
    assert explained(printed, "b") < 100 * frame.a.corr(frame.b) ** 2 - 3


def test_of_many_columns_only_the_best_and_worst_show(fmog):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 1)) + rng.normal(size=(400, 6)) * [0.2, 2, 0.6, 0.3, 1.2, 0.8]
    Path("t.csv").write_text(pd.DataFrame(values, columns=list("abcdef")).to_csv(index=False))
    printed = fmog(f"fit t.csv -o m.json {GAUSSIAN}").stdout
    shown = [line.split()[:-5] for line in printed.splitlines() if "explained" in line]
    assert shown == [["best", "a"], ["d"], ["worst", "e"], ["b"]]


def test_a_budget_of_work_limits_the_columns_that_are_predicted():
    sizes = [len(affordable(fits.planted(), budget)) for budget in np.geomspace(1, 1e6, 40)]
    assert sizes == sorted(sizes)
    assert set(sizes) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("leads", "verdict"),
    [
        ([-0.5, -0.2], "on average 2.01 times"),
        ([0, 0], "no likelier"),
        ([-1e9, 0], "over 1,000 times"),
        ([-1, None], ""),
    ],
)
def test_the_held_out_gain_is_over_the_best_gaussian_of_every_component(leads, verdict):
    model, winner = load_model(fits.SAMPLES / "model-v1.json"), candidate(k={"a": 2})
    searches = [
        Search(
            columns=("a",),
            chosen=winner,
            trials=[Trial(choice=candidate(ridge=ridge), lead=lead and lead * ridge) for ridge in (1, 3)]
            + [Trial(choice=rival, lead=0) for rival in (winner, candidate(margins="flexible"))],
        )
        for lead in leads
    ]
    record = model.record.model_copy(update={"searches": searches, "reductions": ("It was not grown.",)})
    printed = fit_summary("t", replace(model, record=record))
    assert f"held-out rows were {verdict}" in printed if verdict else "held-out" not in printed
    assert "\n  It was not grown." in printed


@pytest.mark.parametrize("leading", ["ab", "bc"])
def test_the_levels_are_named_by_the_clique_that_leads(leading):
    choice, search = (
        candidate(k=dict.fromkeys(leading, 3), leading=[*leading]),
        Search.model_construct(columns=tuple("abc")),
    )
    assert described(choice, search, fits.planted()) == f"3 levels for ({', '.join(leading)}); no margins"


def test_an_average_gives_all_its_levels():
    model = load_model(fits.SAMPLES / "pooled-v1.json")
    n_levels = max(mixture.pool.layout.levels[0] for mixture in model.density.components.values())
    assert search_sheets(model)[0].note.endswith(f" fits averaged, with {n_levels} levels in all.")
