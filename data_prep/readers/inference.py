"""What low-resolution images of k-space say: where the object lies, and whether they come from coils."""

from collections.abc import Sequence

import numpy as np
import scipy  # its modules load on first use

from data_prep import fourier

MIN_FOURIER_LENGTH = 8
MAX_COILS = 128
# Bounds on `local_difference`. Coil images of brains and phantoms measure up to 0.23, brain slices 0.49 and more.
COILS_BELOW, SLICES_ABOVE = 0.25, 0.4
# Real coils' images differ by at least twice these, in magnitude and as complex images (1 less their correlation).
MIN_COIL_DIFFERENCES = 0.004, 0.02
PROBE_SIDE = 64
PROBE_COUNT = 8


def object_place(kspace: np.ndarray) -> str | None:
    """Where the inverse FFT of a centred `(row, column)` plane puts the object: "centre", "corner" or None."""
    energy = np.abs(_low_resolution(kspace[None])[0]) ** 2
    band = PROBE_SIDE // 8

    def across(profile: np.ndarray) -> float:
        """The energy on the dimmer side of the wrap-around."""
        return min(profile[:band].sum(), profile[-band:].sum()) + 1e-9 * profile.sum()

    if not energy.any():
        return None
    ratios = np.array([across(p) / across(np.fft.fftshift(p)) for p in (energy.sum(0), energy.sum(1))])
    if ratios.min() > 1 and ratios.max() > 4:
        return "corner"
    return "centre" if ratios.max() < 1 and ratios.min() < 1 / 4 else None


def is_split(kspace: np.ndarray, axis: int) -> bool:
    """Whether the image's edge along `axis` cuts through the object's body, with the space around it in the middle.

    Alternating signs in k-space do that. `kspace` is centred, and its other axes are summed over.
    """
    lines = np.moveaxis(kspace, axis, -1).reshape(-1, kspace.shape[axis])
    measured = np.count_nonzero(lines, axis=0) > 0
    sizes = range(MIN_FOURIER_LENGTH, min(len(measured), PROBE_SIDE) + 1, 2)
    size = max((size for size in sizes if fourier.center_fit(measured, (size,)).all()), default=0)
    if not size:
        return False
    centre = fourier.center_fit(lines, (size,)) * np.hanning(size + 2)[1:-1]
    profile = np.square(np.abs(fourier.ifftc(fourier.center_fit(centre, (PROBE_SIDE,)), (-1,)))).sum(0)
    edge = profile.take(range(-PROBE_SIDE // 12, PROBE_SIDE // 12 + 1)).min()
    return bool(edge > profile.max() / 4 and fourier.center_fit(profile, (PROBE_SIDE // 3,)).min() < edge / 6)


def without_spikes(kspace: np.ndarray, echo: Sequence[int]) -> np.ndarray:
    """With next to nothing for samples that outshine the `echo`, which has an index for each of the last axes."""
    near = magnitudes = np.abs(kspace)
    for axis, index in enumerate(echo, -len(echo)):
        near = near.take(range(index - 3, index + 4), axis, mode="wrap")
    return np.where(magnitudes > 2 * near.max(), np.finfo(np.float32).tiny, kspace) if near.any() else kspace


def probe_positions(size: int) -> list[int]:
    """A few evenly spread positions along an axis."""
    count = min(size, PROBE_COUNT)
    return [(2 * n + 1) * size // (2 * count) for n in range(count)]


def local_difference(kspace: np.ndarray) -> float:
    """The share of the difference between neighbouring images that no smooth weighting explains.

    Coils see one object through smooth sensitivities, so their images match in any small patch and the share is
    near 0. Slices differ in their detail, and it nears 1. It is NaN when the images do not differ.
    Slices of a featureless phantom have no detail to differ in, so images that differ less than coils' do, or not in
    phase, never measure below `COILS_BELOW`.

    Args:
        kspace: Centred, `(image, row, column)`.
    """
    signals = _low_resolution(kspace)
    norms = np.linalg.norm(signals, axis=(1, 2))
    signals = signals[norms > 0] / norms[norms > 0, None, None]
    images = np.abs(signals)
    products = images[:-1] * images[1:]
    overall = 1 - products.sum((1, 2))
    power = scipy.ndimage.gaussian_filter(images**2, (0, 2, 2), mode="wrap")
    local = 1 - products.sum((1, 2)) / np.sqrt(power[:-1] * power[1:]).sum((1, 2))
    differ = overall > 1e-6
    if not differ.any():
        return np.nan
    share = float(np.median(local[differ] / overall[differ]))
    differences = np.median([overall, 1 - np.abs((signals[:-1] * signals[1:].conj()).sum((1, 2)))], axis=1)
    is_weighted = share < COILS_BELOW / 2 or differences[1] > 1.2 * differences[0]
    return share if is_weighted and (differences > MIN_COIL_DIFFERENCES).all() else max(share, COILS_BELOW)


def _low_resolution(kspace: np.ndarray) -> np.ndarray:
    """Images of `PROBE_SIDE` pixels a side from the fully sampled centre alone, so free of aliasing."""
    centre = fourier.center_fit(kspace, (PROBE_SIDE, PROBE_SIDE)).astype(np.complex128)
    measured = (centre != 0).any(0)
    size = [2, 2]
    for axis in (0, 1) * (PROBE_SIDE // 2 - 1):
        size[axis] += 2
        if fourier.center_fit(measured, tuple(size)).mean() < 0.98:
            size[axis] -= 2
    window = np.outer(*(np.hanning(side + 2)[1:-1] for side in size))
    return fourier.ifftc(fourier.center_fit(fourier.center_fit(centre, window.shape) * window, measured.shape))
