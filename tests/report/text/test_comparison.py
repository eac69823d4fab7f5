from fmog_cli.experiment.record import RunRecord
from fmog_cli.report.text.comparison import as_latex, as_markdown, as_terminal, compare

SCORES = [(-1.0, -2.0), (-3.0, -2.5), (-2.0, -4.5)]  # the leads are 1, -0.5 and 2.5


def table(datasets=("d",), models=("m", "n"), status="converged", scores=SCORES):
    folds = [
        {"dataset": dataset, "fold": str(fold), "n_train": 2, "n_test": 1}
        | {
            "models": {
                m: {"task": "0" * 32, "status": status, "test_loglik": s}
                for m, s in zip(models, own, strict=True)
            }
        }
        for dataset in datasets
        for fold, own in enumerate(scores, start=1)
    ]
    return compare(RunRecord(format_version=1, config={}, versions={}, data_sha256={}, folds=folds))


def test_markdown_has_the_best_in_bold_the_means_and_the_paired_difference():
    assert as_markdown(table()).splitlines()[:8] == [
        "| Fold | d m | d n |",
        "| --- | ---: | ---: |",
        "| 1 | **-1.00** | -2.00 |",
        "| 2 | -3.00 | **-2.50** |",
        "| 3 | **-2.00** | -4.50 |",
        "| mean | **-2.00** | -3.00 |",
        "| diff |  | +1.00 |",
        "| s.e. |  | 0.87 |",
    ]


def test_zero_has_no_minus_sign():
    shown = as_markdown(table(scores=[(-0.002, -0.001)] * 3))
    assert "| mean | 0.00 | **0.00** |\n| diff |  | +0.00 |" in shown


def test_the_terminal_wraps_between_datasets():
    wide, narrow = (as_terminal(table("de"), width, str) for width in (80, 25))
    assert "1     -1.00* -2.00   -1.00* -2.00\n" in wide
    assert narrow.count("1     -1.00* -2.00\n") == 2
    assert "[-1.00]*" in as_terminal(table(), 80, "[{}]".format)


def test_a_fit_that_did_not_converge_is_marked_everywhere():
    stalled = table(status="stalled")
    assert "-1.00*!" in as_terminal(stalled, 80, str)
    assert "**-1.00**†" in as_markdown(stalled)
    assert r"1 & \textbf{$-$1.00}$^\dagger$ & $-$2.00$^\dagger$ \\" in as_latex(stalled)
    assert "0 of 6 fits converged." in stalled.notes


def test_names_stay_text():
    awkward = table(["a_b% $x$"], ["<b>|\n\\input", "[&]"])
    latex, markdown = as_latex(awkward), as_markdown(awkward)
    assert r"{a\_b\% \$x\$}" in latex
    assert (
        r"Fold & \textless{}b\textgreater{}\textbar{}\textbackslash{}n\textbackslash{}input & {[}\&] \\"
        in latex
    )
    assert r"| a\_b% \$x\$ &lt;b&gt;\|\\n\\input | a\_b% \$x\$ \[&amp;\] |" in markdown
