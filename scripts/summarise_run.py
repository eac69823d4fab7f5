"""A run folder's training and held-out scores, times and acceptance rates, as a Markdown table."""

import sys
from pathlib import Path

import pandas as pd

from fmog_cli.experiment.folder import load_run


def main(folder: Path) -> None:
    outcomes = pd.DataFrame(
        {"dataset": fold.dataset, "model": model, **outcome.model_dump()}
        for fold in load_run(folder).folds
        for model, outcome in fold.models.items()
    )
    print("| Data | Model | Training | FixedCliques out | Seconds a fit | Converged | Accepted |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for (dataset, model), own in outcomes.groupby(["dataset", "model"], sort=False):
        mean = (
            own[["train_loglik", "test_loglik", "seconds", "acceptance_rate"]]
            .astype(float)
            .mean(skipna=False)
        )
        accepted = "" if pd.isna(mean.acceptance_rate) else f"{mean.acceptance_rate:.0%}"
        print(
            f"| {dataset} | {model} | {mean.train_loglik:.2f} | {mean.test_loglik:.2f} | {mean.seconds:.1f} "
            f"| {(own.status == 'converged').sum()} of {len(own)} | {accepted} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
