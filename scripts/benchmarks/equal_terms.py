"""The paper's model and the LVM on equal terms: the same folds, graphs, starts and prior.

    python -m scripts.benchmarks.equal_terms [--datasets fire,wine] [--jobs 1]

The settings are those of `bayes` in configs/bayes.yaml. Its mode is the MAP fit, and the LVM is that very fit
with the covariances written as loadings.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed

from fmog_cli.experiment.dataset import open_dataset
from fmog_cli.experiment.folds import Fold, make_folds
from fmog_cli.experiment.request import Request, load_config
from fmog_cli.experiment.tasks import _log_jacobian, find_graph
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.baselines.lvm import LatentTarget
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.recipes import RECIPES, Method
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.pipeline.components import fit_components
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.plan import Plan

CONFIG, METHOD = Path(__file__).parents[2] / "configs" / "bayes.yaml", Method("fmog", "direct", "exact")


def latent_map(problem: Problem, start: Start, attempt: Attempt) -> Solution:
    """As the baseline's fit, but under the problem's prior, which takes the place of the barrier."""
    latent = LatentTarget(problem, gradient.target_of(problem))
    at, status, trace = gradient.ascend(problem, [latent], latent.first_point(start, attempt.rng))
    return gradient.solution_at(latent.target, replace(at, point=latent.pool_point(at.point)), status, trace)


def trial(fold: Fold, plan: Plan, seed: int) -> dict[str, float]:
    """Held-out nats a row, on z-scored columns, and how the chains went."""
    training, (test, _), graph = fold.training(), fold.test(), fold.graph_of(find_graph(fold).edges)
    with patch.dict(RECIPES, {METHOD: replace(RECIPES[METHOD], fit=latent_map)}):
        latent = fit_components(training, graph, plan, seed, Runtime())
    model = fit_model(training, graph, plan, seed, Runtime())
    bayes, chains = model.density, model.record.posterior
    densities = {
        "LVM": latent.density,
        "MAP": replace(bayes, draws=None),
        "unstacked": replace(bayes, draws=replace(bayes.draws, weights=None)),
        "Bayes": bayes,
    }
    scores = {
        name: test.mean(log_density(density, test.values)) - _log_jacobian(training, test)
        for name, density in densities.items()
    }
    return scores | {
        "LVM converged": latent.record.status == "converged",
        "R-hat": chains.r_hat,
        "divergent": chains.divergences / chains.iterations,
    }


def main() -> None:
    config = load_config(Request(config=CONFIG))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", default=",".join(config.datasets))
    parser.add_argument("--jobs", type=int, default=1)
    asked, plan = parser.parse_args(), resolve(config.models["bayes"])
    for name in asked.datasets.split(","):
        folds = make_folds(open_dataset(name, config, 1), config.folds, config.seed)
        trials = Parallel(asked.jobs)(delayed(trial)(fold, plan, config.seed) for fold in folds)
        table = pd.DataFrame(trials, [fold.label for fold in folds], dtype=float)
        table = table.assign(**{f"{model} - LVM": table[model] - table.LVM for model in ("MAP", "Bayes")})
        print(name, pd.concat([table, table.agg(["mean", "sem"])]).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
