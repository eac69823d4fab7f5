import numpy as np
import pytest

from tests import oracles


@pytest.fixture(params=[None, {"a": ("d",), "c": ("a",)}], ids=["bi-directed", "mixed"])
def case(request):
    rng = np.random.default_rng(0)
    density = oracles.random_density(rng, margins="ac", parents=request.param)
    return density, rng.normal(0, 5, (6, len(density.inputs)))


def test_the_transform_is_undone(case):
    density, values = case
    errors = density.to_errors(density.to_latent(density.errors(values))[0].lower)
    covariates = np.where(np.arange(values.shape[1]) < 4, np.nan, values)
    np.testing.assert_allclose(density.completed(covariates, errors), values, atol=1e-12)


@pytest.mark.parametrize("known", [[0, 1, 2, 3], [0, 3]])
def test_the_jacobian_is_that_of_the_known_cells(case, known):
    density, values = case
    values[:, np.setdiff1d(range(4), known)] = np.nan

    def latent(shift):
        moved = values.copy()
        moved[:, known] += shift
        return density.to_latent(density.errors(moved))[0].lower[:, known]

    jacobians = oracles.finite_differences(latent, np.zeros(len(known))).swapaxes(0, 1)
    np.testing.assert_allclose(
        density.to_latent(density.errors(values))[1], np.log(np.linalg.det(jacobians)), atol=1e-7
    )
