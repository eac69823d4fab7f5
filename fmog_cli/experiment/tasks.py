"""The two pieces of work in a cross-validation. Each needs only its arguments, so any process can run it."""

from time import perf_counter

from fmog_cli.experiment.folds import Fold
from fmog_cli.experiment.record import Outcome
from fmog_cli.fitting.fit import fit_model
from fmog_cli.fitting.plan import Plan
from fmog_cli.fitting.problem import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.graph import Graph


def find_graph(fold: Fold) -> tuple[Graph, float]:
    """The graph of the fold's training rows, and the seconds that it took."""
    began = perf_counter()
    return fold.training().find_graph().graph, perf_counter() - began


def fit_and_score(fold: Fold, graph: Graph, plan: Plan, seed: int, threads: int) -> Outcome:
    """Fit the training rows and score the test rows. A failure is an outcome, so that the rest go on."""
    began, training = perf_counter(), fold.training()
    try:
        model = fit_model(training.values, graph, plan, training.steps, seed, Runtime(threads))
        test_loglik_raw = float(log_density(model.density, fold.test_values(), threads).mean())
    except (ArithmeticError, MemoryError, ValueError) as error:
        return Outcome(
            status="failed", warnings=(f"The task failed. {error}",), seconds=perf_counter() - began
        )
    log_jacobian = model.density.scaling.log_jacobian
    return Outcome(
        status=model.record.status,
        train_loglik=model.record.train_loglik - log_jacobian,
        test_loglik=test_loglik_raw - log_jacobian,
        test_loglik_raw=test_loglik_raw,
        acceptance_rate=model.record.acceptance_rate,
        warnings=model.record.warnings,
        seconds=perf_counter() - began,
    )
