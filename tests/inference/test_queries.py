import numpy as np
import pytest

from fmog_cli.errors import InputError
from fmog_cli.inference.queries import log_density
from tests import fits, oracles

KINDS = [{"kind": "fmog"}, {"kind": "fmog", "k": {"a": 3, "b": 1}}, {"kind": "lvm"}, {"kind": "gaussian"}]


def on_grid(density, values):
    """Probability masses on a grid that reaches well past `values`."""
    axes = [np.linspace(x.mean() - 7 * x.std(), x.mean() + 7 * x.std(), 70) for x in values.T]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    return np.exp(log_density(density, points.reshape(-1, 3))).reshape(points.shape[:-1]) * cell


@pytest.fixture(scope="module")
def table():
    return fits.draw(fits.planted(), 800) * [1, 100, 0.01] + [5, -300, 0]


@pytest.mark.parametrize("settings", KINDS, ids=str)
def test_a_fit_integrates_to_one_and_its_non_neighbours_factorise(table, settings):
    mass = on_grid(fits.fit(table, fits.CHAIN, **settings).density, table.to_numpy())
    assert mass.sum() == pytest.approx(1, abs=1e-6)

    of_a_c, of_a_b = mass.sum(axis=1), mass.sum(axis=2)
    np.testing.assert_allclose(of_a_c, np.outer(of_a_c.sum(axis=1), of_a_c.sum(axis=0)), rtol=0, atol=1e-9)
    assert np.abs(of_a_b - np.outer(of_a_b.sum(axis=1), of_a_b.sum(axis=0))).max() > 1e-6


def test_the_ordinary_mixture_integrates_to_one_but_does_not_factorise(table):
    mass = on_grid(fits.fit(table, fits.CHAIN, kind="gmm", k=3).density, table.to_numpy())
    of_a_c = mass.sum(axis=1)
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    assert np.abs(of_a_c - np.outer(of_a_c.sum(axis=1), of_a_c.sum(axis=0))).max() > 1e-5


def test_samples_have_the_mixtures_moments_and_come_in_no_order():
    density = fits.planted()
    mixture = density.components["a", "b", "c"]
    weights = np.exp(mixture.indicators.log_prior())
    _, means, covariances = map(np.array, zip(*oracles.gaussians(mixture.pool), strict=True))
    second = np.einsum("c,cij->ij", weights, covariances + means[:, :, None] * means[:, None, :])

    rows = fits.draw(density, 200_000).to_numpy()
    np.testing.assert_allclose(rows.mean(axis=0), weights @ means, atol=0.02)
    np.testing.assert_allclose(rows.T @ rows / len(rows), second, atol=0.04)
    assert abs(np.corrcoef(rows[1:, 0], rows[:-1, 0])[0, 1]) < 0.01


def test_a_value_whose_square_overflows_is_refused():
    far = np.array([[1e99, 0, -1e99]])
    assert log_density(fits.planted(), far) == pytest.approx(oracles.score(fits.planted(), far), rel=1e-12)
    with pytest.raises(InputError, match="column 'b'"):
        log_density(fits.planted(), np.array([[0, 1e200, 0]]))
