"""Simulated radial and spiral scans for `train_jax`."""

import functools

import numpy as np
from numpy.random import Generator

from benchmarks import trajectory_shapes
from data_prep.fourier import center_fit, ifftc, rss
from data_prep.measurement import measure_samples
from data_prep.nufft import Samples, Trajectory
from recon_tf.cascade import examples, simulator
from recon_tf.cascade.fields import log_uniform
from recon_tf.cascade.receivers import receiver_noise
from recon_tf.methods.base import as_pairs
from recon_tf.physics.autocalibration import BOX

_TRAJECTORIES = 48  # of each size; their weights and kernels cost more than a scan


@functools.cache
def _trajectory(size: int, number: int) -> Trajectory:
    """Spokes at the golden or at even angles, or a spiral; turned at random."""
    rng = np.random.default_rng([size, number])
    if number % 3:
        points = trajectory_shapes.golden_radial(size, log_uniform(rng, 1.5, 16)) @ [1, 1j]
        if number % 2:
            points = np.outer(np.exp(1j * np.linspace(0, np.pi, len(points), endpoint=False)), points[0])
    else:
        points = trajectory_shapes.spiral(size, rng.uniform(0.5, 1), log_uniform(rng, 1.5, 9)) @ [1, 1j]
    points = points.ravel() * np.exp(2j * np.pi * rng.random())
    return Trajectory(np.stack([points.real, points.imag], axis=-1), (size, size))


def example(image: np.ndarray, size: int, coils: int, rng: Generator) -> examples.Example:
    """As `examples.from_image`, with the `gridded` k-space and the trajectory's kernel."""
    image, tissue = examples.varied(image, rng)
    signal = simulator.simulate(image, (size, size), coils, rng, tissue=tissue).signal
    trajectory = _trajectory(size, int(rng.integers(_TRAJECTORIES)))
    values = trajectory.forward(images := ifftc(signal))
    given = measure_samples(Samples(values + receiver_noise(values.shape, rng), trajectory))
    return {
        "kspace": as_pairs(signal),
        "gridded": as_pairs(given.kspace),
        "kernels": trajectory.kernel[None],
        "mask": given.mask[None],
        "calibration": as_pairs(center_fit(given.kspace if coils == 1 else given.calibration, (BOX, BOX))),
        "clean": rss(images)[None],
        "unknown": np.zeros(()),
    }
