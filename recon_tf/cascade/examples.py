"""Training examples for the cascades: a small scan or a part of a slice, a mask, and what should come of them."""

import collections
import dataclasses
import threading

import numpy as np
from numpy.random import Generator

from data_prep import withholding
from data_prep.fourier import center_fit, fftc, ifftc, mirror, rss
from data_prep.mask_source import MaskSource
from data_prep.masks import Shape, keeps_columns
from data_prep.measurement import Measurement, measure, measure_samples
from data_prep.nufft import Samples
from data_prep.slice_set import SliceSet
from recon_tf.cascade import anatomy, patterns, simulator, trajectory_shapes
from recon_tf.cascade.fields import choose
from recon_tf.cascade.receivers import receiver_noise
from recon_tf.methods.base import as_pairs, zero_filled
from recon_tf.methods.trained import MOST_COILS
from recon_tf.physics.autocalibration import BOX
from recon_tf.physics.coils import mix_coils, principal_coils
from recon_tf.training.drawing import pick_window

Example = dict[str, np.ndarray]
_LINE_SHARE = 0.68
_COILS = {1: 0.33, 2: 0.07, 3: 0.03, 4: 0.22, 6: 0.07, 8: 0.17, 12: 0.06, 16: 0.05}
_WIDTHS = {0.25: 0.08, 0.375: 0.08, 0.5: 0.3, 0.625: 0.1, 0.75: 0.1, 1.0: 0.3, 1.25: 0.04}  # of the slices' size
_REFERENCE_SCANS, _PHANTOMS = 0.15, 0.07
_TRAJECTORY_SHARE = 0.14
_TRAJECTORY_SCANS = {(1, 0.5): 0.2, (1, 0.7): 0.2, (2, 0.5): 0.1, (4, 0.4): 0.15, (4, 0.55): 0.15, (10, 0.3): 0.2}
_TRANSFORMING = threading.Lock()  # threads share trajectories, and a FINUFFT plan has one work array
_WITHHELD = (0.15, 0.4)  # the range of the share of samples outside the ACS


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the examples of one batch share. `lines` says that whole columns are sampled."""

    lines: bool
    shape: Shape
    coils: int
    trajectory: bool = False


def slice_chances(slices: SliceSet) -> np.ndarray:
    """A scan is drawn in proportion to the root of its slice count, so that thick-slice scans are not drowned."""
    counts = collections.Counter(entry.name for entry, _ in slices.index)
    chances = np.array([counts[entry.name] ** -0.5 for entry, _ in slices.index])
    return chances / chances.sum()


def _side(length: float) -> int:
    return 8 * max(2, round(length / 8))


def draw_layout(rng: Generator, size: int, rows: int, masks: MaskSource, real: bool) -> Layout:
    """With whole columns sampled, a strip of `rows` is a problem of its own.

    Real-valued images under other masks are half of the time a square of about the strip's area, and otherwise whole,
    since a square seldom shows how much an empty background tells. Simulated scans need room to calibrate, so they
    have up to twice that area under lines, and four times under other masks.
    """
    lines = keeps_columns(masks.for_shape((size, size))) if masks else rng.random() < _LINE_SHARE
    coils = 1 if real else choose(_COILS, rng)
    if masks or real:
        side = size if masks or rng.random() < 0.5 else min(size, _side(np.sqrt(rows * size) * 1.15))
        return Layout(lines, (rows if real else min(2 * rows, size), size) if lines else (side, side), coils)
    width = _side(size * choose(_WIDTHS, rng))
    if lines:
        return Layout(lines, (min(width, _side(2 * rows * size / width)), width), coils)
    side = min(width, _side(np.sqrt(4 * rows * size) - 4))
    return Layout(lines, (side, side), coils)


def off_grid(layout: Layout, size: int, rng: Generator) -> Layout:
    """Sometimes a radial or spiral scan in place of `layout`. Those with many coils are small, as they cost more."""
    if rng.random() > _TRAJECTORY_SHARE:
        return layout
    coils, width = choose(_TRAJECTORY_SCANS, rng)
    return Layout(False, (_side(width * size),) * 2, coils, trajectory=True)


def _window(image: np.ndarray, shape: Shape, rng: Generator) -> tuple[slice, slice]:
    signal = image > 0.1 * image.max()
    row = pick_window(signal.sum(1), shape[0], rng)
    column = pick_window(signal[row : row + shape[0]].sum(0), shape[1], rng)
    return slice(row, row + shape[0]), slice(column, column + shape[1])


def _mask(shape: Shape, full_shape: Shape, layout: Layout, masks: MaskSource, rng: Generator) -> np.ndarray:
    if masks:
        return masks.for_shape(full_shape)[: shape[0]]
    return patterns.random_mask(shape, layout.lines, layout.coils, rng)


def _example(
    kspace: np.ndarray, mask: np.ndarray, clean: np.ndarray, calibration: np.ndarray | None = None, unknown: float = 0.0
) -> Example:
    """All of the k-space that is wanted, its mask, the denoised magnitude, and the power that no method can predict.

    Only a trajectory's example fills `gridded`, the k-space that the network is given, and `kernels`.
    """
    calibration = center_fit(kspace * mask if calibration is None else calibration, (BOX, BOX))
    return {
        "kspace": as_pairs(kspace),
        "mask": mask[None],
        "calibration": as_pairs(calibration),
        "clean": clean[None],
        "unknown": np.array(unknown),
        "gridded": np.zeros((0, 0, 0, 2)),
        "kernels": np.zeros((0, 0, 0)),
    }


def from_real_image(image: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator, augment: bool) -> Example:
    """Real-valued k-space as in the papers, with a peak of about 1 in the image."""
    image = anatomy.vary_image(image, rng, 0.4) if augment else image / max(image.max(), 1e-12)
    part = image[_window(image, layout.shape, rng)]
    return _example(fftc(part)[None], _mask(part.shape, image.shape, layout, masks, rng), part)


def _along_trajectory(signal: np.ndarray, rng: Generator) -> Example:
    trajectory, images = trajectory_shapes.random_trajectory(signal.shape[-1], rng), ifftc(signal)
    with _TRANSFORMING:
        values = trajectory.forward(images)
        given = measure_samples(Samples(values + receiver_noise(values.shape, rng), trajectory))
    example = _example(signal, given.mask, rss(images), given.kspace if len(signal) == 1 else given.calibration)
    return example | {"gridded": as_pairs(given.kspace), "kernels": trajectory.kernel[None]}


def from_image(image: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator, augment: bool) -> Example:
    """A simulated scan. Only the measured samples have noise, since the others' cannot be predicted."""
    tissue = not augment or rng.random() > _PHANTOMS
    if augment:
        image = anatomy.varied_anatomy(image, rng) if tissue else anatomy.phantom(rng, image.shape)
    whole = layout.lines or layout.trajectory
    signal, noise = simulator.simulate(image, layout.shape, layout.coils, rng, whole, tissue)
    if layout.trajectory:
        return _along_trajectory(signal, rng)
    mask, calibration = _mask(layout.shape, image.shape, layout, masks, rng), None
    if not masks and layout.lines and layout.coils > 1 and rng.random() < _REFERENCE_SCANS:
        calibration = center_fit(
            signal + np.roll(noise, layout.shape[0] // 2, 1), (BOX, int(rng.integers(16, BOX + 1)))
        )
        gap = rng.integers(2, 5)
        mask = np.broadcast_to(np.arange(layout.shape[1]) % gap == rng.integers(gap), layout.shape)
    mask, region = (mask, np.ones_like(mask)) if masks else patterns.cut_short(mask, rng)
    unknown = float(np.mean(np.abs(noise * (region & ~mask)) ** 2)) / 2
    return _example(signal * region + noise * mask, mask, zero_filled(signal * region), calibration, unknown)


def from_kspace(kspace: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator) -> Example:
    """Undersamples measured `(coil, row, column)` k-space, whose padding stays unsampled."""
    if len(kspace) > MOST_COILS:
        kspace = mix_coils(principal_coils(kspace, MOST_COILS), kspace)
    images, full_shape = ifftc(kspace), kspace.shape[1:]
    strip = combined = rss(images)
    acquired = (kspace != 0).any(axis=(0, 1))
    if layout.lines:
        rows, _ = _window(combined, (layout.shape[0], full_shape[1]), rng)
        kspace, strip = fftc(images[:, rows]), combined[rows]
    layout, peak = dataclasses.replace(layout, coils=len(kspace)), max(combined.max(), 1e-12)
    return _example(kspace / peak, _mask(strip.shape, full_shape, layout, masks, rng) & acquired, strip / peak)


def from_undersampled(whole: Measurement, sampling: str, rows: int, rng: Generator, augment: bool) -> Example:
    """A new split of a slice's samples, as in SSDU (Yaman et al., 2020): those outside the mask are the target.

    `sampling` is as in `Entry`. Where whole lines are kept, it is a strip of `rows` across them.
    """
    mask = whole.mask
    arrays = np.stack([whole.kspace] + ([] if whole.calibration is None else [whole.calibration]))
    if len(whole.kspace) > MOST_COILS:
        arrays = mix_coils(principal_coils(whole.kspace, MOST_COILS), arrays)
    if sampling == "rows":
        arrays, mask = arrays.swapaxes(-2, -1), mask.T
    if augment and rng.random() < 0.5:
        arrays, mask = mirror(arrays), mirror(mask)
    image = zero_filled(arrays[0])
    if sampling != "other":
        strip, _ = _window(image, (rows, image.shape[1]), rng)
        arrays, mask = fftc(ifftc(arrays, (-2,))[:, :, strip], (-2,)), mask[strip]
    kspace, *calibration = arrays / image.max()
    mask = withholding.withhold(measure(kspace, mask, region=mask), rng.uniform(*_WITHHELD), rng).mask
    return _example(kspace, mask, np.zeros(mask.shape), *calibration)
