"""A slice as a test: its k-space, its mask and the image to be recovered."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from data_prep.fourier import center_fit, fftc
from data_prep.mask_source import MaskSource
from data_prep.measurement import Measurement, measure, undersample
from data_prep.sampling import measured_mask
from data_prep.slice_set import SliceSet
from recon_tf.methods.base import Reconstructor, zero_filled

USUAL_MASK = MaskSource("gauss1d", 30)  # for trying a model that serves every mask
_BATCH_SAMPLES = 16 * 256 * 256  # held in memory at once; a model divides them into calls of its own size


@dataclasses.dataclass(frozen=True)
class Case:
    """Full `(coil, row, column)` k-space, a `(row, column)` mask, and the reference, which may be a centre crop.

    `measured` k-space is a scanner's, in which zeros are samples that it left out.
    """

    kspace: np.ndarray
    mask: np.ndarray
    reference: np.ndarray
    measured: bool = False

    def measurement(self) -> Measurement:
        """What a method is given."""
        shape = self.reference.shape
        if self.measured:
            return undersample(self.kspace, self.mask, shape)
        return measure(self.kspace, self.mask, region=np.ones_like(self.mask, bool), image_shape=shape)


def with_noise(signal: np.ndarray, noise_db: float, rng: np.random.Generator) -> np.ndarray:
    """Adds white Gaussian noise whose power is `noise_db` below the signal's mean power."""
    noise = rng.standard_normal(signal.shape)
    if np.iscomplexobj(signal):
        noise = (noise + 1j * rng.standard_normal(signal.shape)) / np.sqrt(2)
    return (signal + noise * np.sqrt(np.mean(np.abs(signal) ** 2) * 10 ** (-noise_db / 10))).astype(signal.dtype)


def make_case(slices: SliceSet, index: int, masks: MaskSource, noise_db: float | None = None) -> Case:
    """One slice of a set. Noise is added before undersampling, and never to the reference."""
    clean = slices[index]
    entry, place = slices.index[index]
    rng = np.random.default_rng([*entry.digest.encode(), entry.positions[place]])  # whichever other slices are scored
    noisy = clean if noise_db is None else with_noise(clean, noise_db, rng)
    mask = masks.for_shape(clean.shape[-2:])
    if not slices.measured(index):
        return Case(fftc(noisy)[None], mask, clean)
    reference = center_fit(zero_filled(clean), tuple(entry.image_shape))
    acquired = measured_mask(clean[None])[0]
    return Case(noisy * acquired, mask & acquired, reference, measured=True)


def batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Short runs of cases that share a shape."""
    for shape, run in itertools.groupby(cases, lambda case: case.kspace.shape):
        while batch := list(itertools.islice(run, max(1, _BATCH_SAMPLES // math.prod(shape)))):
            yield batch


def solve(model: Reconstructor, batch: list[Case], denoise: bool = False) -> list[np.ndarray]:
    """A model's image for each case of a batch, cropped like its reference."""
    return [solution.magnitude for solution in model.solve((case.measurement() for case in batch), denoise)]
