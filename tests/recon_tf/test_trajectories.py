"""Methods on non-Cartesian scans, from file to result."""

import numpy as np
import pytest

import recon_tf
from data_prep.errors import InputError
from data_prep.fourier import rss
from data_prep.nufft import Samples, Trajectory
from recon_tf.cascade.trajectory_shapes import golden_radial, spiral
from recon_tf.physics.complex import Complex
from recon_tf.physics.operators import Encoding
from tests.data_prep.readers.samples import coil_images, direct_sum, relative_error

SIZE = 64


@pytest.fixture(scope="module")
def coils(brain):
    small = np.squeeze(brain).reshape(SIZE, -1, SIZE, brain.shape[-1] // SIZE).mean((1, 3))
    return coil_images(small[None] * np.exp(1j * np.linspace(-1, 1, SIZE)))[0]


def saved(folder, images, points):
    np.savez(folder / "scan.npz", data=direct_sum(images, points), traj=SIZE * points)
    return folder / "scan.npz"


@pytest.mark.parametrize("shape", [(12, 12), (9, 14)])
def test_the_normal_operator_is_the_weighted_direct_sum(shape):
    rng = np.random.default_rng(0)
    trajectory = Trajectory(rng.uniform(-0.5, 0.5, (70, 2)), shape)
    maps, image = (rng.normal(size=(*sizes, *shape, 2)) @ (1, 1j) for sizes in ((1, 2, 3), (1, 2)))
    encoding = Encoding(np.float32(trajectory.mask), Complex.from_array(maps), trajectory.kernel)
    gridded = Samples(direct_sum((maps * image[:, :, None]).sum(1)[0], trajectory.points), trajectory).gridded()
    normal = encoding.normal(Complex.from_array(image)).to_array()
    assert relative_error(normal, (maps.conj() * gridded).sum(2)) < 1e-4


@pytest.mark.parametrize(
    ("model", "points", "count"),
    [
        ("sense", golden_radial(SIZE, 4), 4),
        ("l1_wavelet", spiral(SIZE, edge_gap=3), 4),
        (None, golden_radial(SIZE, 4), 4),
        (None, spiral(SIZE, edge_gap=3), 1),
    ],
)
def test_methods_beat_gridding(tmp_path, coils, model, points, count):
    path, truth = saved(tmp_path, coils[:count], points), rss(coils[:count])[None]
    gridded, result = (recon_tf.reconstruct_file(path, name) for name in ("zero_filled", model))
    assert relative_error(result.magnitude, truth) < 0.7 * relative_error(gridded.magnitude, truth)
    assert result.phase.shape == truth.shape and (model or "cascade") in result.description


def test_uncertainty_has_the_size_and_the_place_of_the_error(tmp_path, coils):
    result = recon_tf.reconstruct_file(saved(tmp_path, coils, golden_radial(SIZE, 6)), "l1_wavelet", uncertainty=True)
    error, estimate = np.abs(result.magnitude[0] - rss(coils)), result.uncertainty[0]
    assert 0.5 < np.linalg.norm(estimate) / np.linalg.norm(error) < 2
    assert np.corrcoef(estimate.ravel(), error.ravel())[0, 1] > 0.3


def test_a_dense_scan_is_plain_with_its_phase_and_maps(tmp_path, coils):
    path = saved(tmp_path, coils, golden_radial(SIZE, 0.7))
    result = recon_tf.reconstruct_file(path, save_maps=tmp_path / "maps.npy")
    inside = rss(coils) > 0.3 * rss(coils).max()
    assert result.description == "plain reconstruction"
    assert relative_error(result.magnitude[0], rss(coils)) < 0.05
    assert np.abs(np.angle(result.image[0] * coils[0].conj()))[inside].mean() < 0.05
    assert (np.abs((result.maps[0, 0].conj() * coils).sum(0)) / rss(coils).clip(1e-9))[inside].mean() > 0.99


@pytest.mark.parametrize("flags", [{"model": "grappa"}, {"model": "cascade_magnitude"}, {"acceleration": 2, "acs": 8}])
def test_what_needs_the_grid_is_refused(tmp_path, coils, flags):
    with pytest.raises(InputError, match="Cartesian"):
        recon_tf.reconstruct_file(saved(tmp_path, coils, golden_radial(SIZE, 4)), **flags)
