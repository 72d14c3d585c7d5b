"""The non-uniform transform against a direct Fourier sum, and what spokes say about themselves."""

import numpy as np
import pytest

from data_prep import spokes
from data_prep.nufft import Samples, Trajectory, pooled_centres
from recon_tf.cascade.trajectory_shapes import golden_radial, spiral
from tests.data_prep.readers.samples import coil_images, direct_sum, fft, phantom, relative_error

RNG = np.random.default_rng(0)
COILS = coil_images(phantom(1, 48, 48))[0]


def noise(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


@pytest.mark.parametrize("shape", [(32, 32), (21, 34), (256, 255)])
def test_the_transform_is_the_direct_sum_and_has_its_adjoint(shape):
    trajectory, images, values = Trajectory(RNG.uniform(-0.5, 0.5, (500, 2)), shape), noise(2, *shape), noise(2, 500)
    there, back = trajectory.forward(images), trajectory.adjoint(values)
    assert relative_error(there, direct_sum(images, trajectory.points)) < 1e-4
    assert np.vdot(values, there) == pytest.approx(np.vdot(back, images), rel=1e-4)
    assert relative_error(trajectory.normal(images), Samples(there, trajectory).gridded()) < 1e-4


def test_samples_on_the_grid_are_cartesian_sampling():
    shape = (15, 20)
    mask = RNG.random(shape) < 0.4
    trajectory, images = Trajectory((np.argwhere(mask) - (7, 10)) / shape, shape), noise(1, *shape)
    assert relative_error(fft(Samples(fft(images)[:, mask], trajectory).gridded()), fft(images) * mask) < 0.01
    assert (trajectory.mask == mask).all()


@pytest.mark.parametrize("points", [golden_radial(48, 0.7), spiral(48, 0.7, 0.7)])
def test_gridding_a_dense_trajectory_gives_the_image_at_its_scale(points):
    trajectory = Trajectory(points.reshape(-1, 2), (48, 48))
    disc = np.hypot(*np.indices((48, 48)) - 24) < 24
    assert trajectory.is_dense
    assert relative_error(fft(Samples(trajectory.forward(COILS), trajectory).gridded()), fft(COILS) * disc) < 0.1


def test_calibration_data_are_the_centre_of_kspace_and_frames_widen_it():
    paths = [Trajectory(points.reshape(-1, 2), (48, 48)) for points in np.split(golden_radial(48, 1.57), 4)]
    frames = [Samples(path.forward(COILS), path) for path in paths]
    pooled = pooled_centres(frames)
    assert not paths[0].is_dense and pooled.trajectory.dense_cells > 2 * paths[0].dense_cells
    assert relative_error(pooled.calibration()[:, 16:28, 16:28], fft(COILS)[:, 18:30, 18:30]) < 0.03


@pytest.mark.parametrize("delays", [[[0, 0], [0, 0]], [[0.4, 0.1], [0.1, -0.7]], [[-2.5, 0], [0, -2]]])
def test_gradient_delays_are_found(delays):
    points = golden_radial(48, 3)
    values = direct_sum(COILS, spokes.delayed(points, np.array(delays)))
    np.testing.assert_allclose(spokes.Spokes.of(points, values + noise(*values.shape)).delays(), delays, atol=0.05)
