import numpy as np
import pytest
from scipy.stats import invgamma, norm

from fmog_cli.fitting.candidates import Discrete, first_candidate
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.gradient import target_of
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.spec.priors import ExpertsPrior
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.uncertainty.unconstrained import Unconstrained
from tests import fits, oracles, typed

LAYOUT, GRAPH = Layout.factorial(2, 3, 1), Graph.of("abc", fits.CHAIN)
ROWS, FLOOR = np.random.default_rng(0).normal(size=(15, 3)), np.array([0.01, 0.02, 0.05])


@pytest.fixture
def chart():
    return Unconstrained(
        target_of(fits.problem(GRAPH, LAYOUT, ROWS, FLOOR, ExpertsPrior())), is_on_entries=True
    )


def test_the_log_density_is_the_posterior_times_the_jacobian(chart):
    parameters = chart.target.parameters

    def natural(position):
        mixture = parameters.mixture(chart.point(position))
        weights = [np.exp(own[1:]) for own in mixture.indicators.log_weights]
        return np.concatenate([mixture.pool.mean, parameters.free(mixture.pool.covariance), *weights])

    def by_definition(position):
        mixture = parameters.mixture(chart.point(position))
        entries, is_variance = parameters.free(mixture.pool.covariance), parameters.is_variance
        log_prior = norm.logpdf(mixture.pool.mean).sum() + norm.logpdf(entries[~is_variance]).sum()
        log_prior += invgamma(2, scale=2).logpdf(entries[is_variance]).sum()
        jacobian = [(natural(position + h) - natural(position - h)) / 2e-6 for h in 1e-6 * np.eye(chart.size)]
        return oracles.log_density(mixture, ROWS).sum() + log_prior + np.linalg.slogdet(jacobian)[1]

    positions = np.random.default_rng(1).normal(0, 0.25, (4, chart.size))
    assert np.ptp([chart.log_density(at)[0] - by_definition(at) for at in positions]) < 1e-6


def test_outside_the_feasible_set_the_log_density_is_minus_infinity(chart):
    for value in (0.8, 1e3, 1e300, np.nan):
        assert chart.log_density(np.full(chart.size, value))[0] == -np.inf


@pytest.mark.parametrize("family", ["independent", "coupled", "shared"])
def test_the_gradient_equals_finite_differences_with_margins_types_blanks_and_regressors(family):
    frame, rng = typed.table(60)[["ordinal", "bounded", "plain", "integer"]], np.random.default_rng(0)
    frame.loc[::7, "plain"] = np.nan
    plan = resolve(ModelSettings(k=2, indicators=family, margins="flexible", starts=1, max_iter=5))
    data = fits.component(fits.observed(frame, typed.arrows(frame, ["integer"])))
    candidate = first_candidate(plan, data.graph, Discrete.of(data.graph.nodes, data.cells))
    fit = ComponentFitter(data, plan, 0, Runtime()).fit(candidate)
    chart = Unconstrained(target_of(fit.problem), is_on_entries=False)
    position = chart.position(chart.target.parameters.point(fit.solution.mixture, fit.transforms))
    position += rng.normal(0, 0.01, chart.size)
    np.testing.assert_allclose(chart.position(chart.point(position)), position, atol=1e-12)
    expected = oracles.finite_differences(lambda at: chart.log_density(at)[0], position, 1e-7)
    np.testing.assert_allclose(chart.log_density(position)[1], expected, rtol=0.02, atol=0.05)
    assert np.all(expected != 0)  # no coordinate is padding
