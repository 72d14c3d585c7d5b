"""SENSE by conjugate gradients (Pruessmann et al., 2001), and what it shares with other methods that use maps."""

import abc

import numpy as np

from data_prep.masks import keeps_columns
from data_prep.measurement import Measurement
from recon_tf.methods.base import Classical, Solution
from recon_tf.physics.coils import noise_power
from recon_tf.physics.espirit import sensitivity_maps
from recon_tf.physics.solvers import Operator, conjugate_gradients
from recon_tf.startup import import_tensorflow

_STEPS = 40
_NOISE_GAIN, _LEAST_WEIGHT = 12.0, 1e-3


def _contracting(maps: np.ndarray) -> np.ndarray:
    """Each pixel's maps scaled so that the operator's norm is at most 1. Users' maps may have any scale or shading."""
    maps = maps / np.abs(maps).max(initial=1e-30)
    overlaps = np.abs(np.einsum("acij,bcij->abij", maps.conj(), maps))
    return maps / np.sqrt(np.maximum(overlaps.sum(0).max(0), 1e-12))


class MapMethod(Classical):
    """A method that solves for one image per set of sensitivity maps."""

    takes_maps = takes_trajectories = True

    def _estimate(self, measurement: Measurement) -> Solution:
        import_tensorflow()
        from recon_tf.physics.complex import Complex
        from recon_tf.physics.operators import Encoding

        maps = sensitivity_maps(measurement)
        kspace, kernel = measurement.kspace, None
        if measurement.samples:  # scaled so that the operator's norm is at most 1
            trajectory = measurement.samples.trajectory
            kspace, kernel = kspace / trajectory.norm, trajectory.kernel / trajectory.norm
        mask = measurement.mask[:1] if keeps_columns(measurement.mask) else measurement.mask
        encoding = Encoding(mask.astype(np.float32), Complex.from_array(_contracting(maps)[None]), kernel)
        adjoint = encoding.adjoint(Complex.from_array(kspace[None])).to_array()
        images = self._images(measurement, lambda x: encoding.normal(Complex.from_array(x)).to_array(), adjoint)
        return Solution(measurement, encoding.expand(Complex.from_array(images)).to_array()[0], maps)

    @abc.abstractmethod
    def _images(self, measurement: Measurement, normal: Operator, adjoint: np.ndarray) -> np.ndarray:
        """The `(1, set, row, column)` solution, given A* A and A* y."""


class Sense(MapMethod):
    """Minimises ||A x - y||^2 + weight ||x||^2, with a weight that follows the noise's power over the image's."""

    def _images(self, measurement: Measurement, normal: Operator, adjoint: np.ndarray) -> np.ndarray:
        self._require_coils(measurement)
        power = np.square(np.abs(adjoint)).sum(1)
        signal = float(np.square(power).sum() / max(power.sum(), 1e-12))  # the mean over the object, not the background
        weight = _LEAST_WEIGHT + _NOISE_GAIN * noise_power(measurement.kspace, measurement.mask) / max(signal, 1e-12)
        return conjugate_gradients(normal, adjoint, weight, _STEPS)
