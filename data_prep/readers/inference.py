"""Rules that tell from a bare array's samples what its axes mean. Each may answer that it cannot tell."""

import numpy as np
import scipy.ndimage

from data_prep import fourier
from data_prep.readers import checks
from data_prep.readers.arrays.stored import StoredArray

MIN_FOURIER_LENGTH = 8
MAX_COILS = 128
# Bounds on `local_difference`. Coil images of brains and phantoms measure up to 0.19, brain slices 0.49 and more.
COILS_BELOW, SLICES_ABOVE = 0.25, 0.4
PROBE_SIDE = 64
PROBE_COUNT = 8


def energy_profiles(array: StoredArray) -> list[np.ndarray]:
    """For each axis, the energy at each position along it."""
    profiles = [np.zeros(size) for size in array.shape]
    for index, block in array.blocks():
        energy = np.square(np.abs(block), dtype=np.float64)
        total = energy.sum()
        if not np.isfinite(total):
            checks.finite(block)
        for axis, profile in enumerate(profiles):
            others = tuple(other for other in range(energy.ndim) if other != axis)
            profile[index[axis]] += energy.sum(others) if energy.shape[axis] > 1 else total
    return profiles


def is_peaked(profile: np.ndarray) -> bool:
    """Whether energy gathers in one narrow peak, as it does along a Fourier axis and not along slices or coils."""
    narrow = np.count_nonzero(profile > profile.max() / 4) <= max(3, len(profile) // 6)
    return bool(len(profile) >= MIN_FOURIER_LENGTH and narrow and profile.max() > 8 * np.median(profile))


def peak_place(profile: np.ndarray) -> str:
    """Where the peak is: "corner" or "centre" within an eighth of the axis, or else "between"."""
    position = int(profile.argmax()) / len(profile)
    distance = min(position, 1 - position)
    return "corner" if distance < 1 / 8 else "centre" if distance >= 3 / 8 else "between"


def looks_like_image(plane: np.ndarray) -> bool:
    """Whether the Fourier transform of a `(row, column)` plane is peaked along both axes."""
    energy = np.abs(fourier.fftc(plane.astype(np.complex128))) ** 2
    return is_peaked(energy.sum(0)) and is_peaked(energy.sum(1))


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
    measured = lines.any(0)
    sizes = range(MIN_FOURIER_LENGTH, min(len(measured), PROBE_SIDE) + 1, 2)
    size = max((size for size in sizes if fourier.center_fit(measured, (size,)).all()), default=0)
    if not size:
        return False
    centre = fourier.center_fit(lines, (size,)) * np.hanning(size + 2)[1:-1]
    profile = np.square(np.abs(fourier.ifftc(fourier.center_fit(centre, (PROBE_SIDE,)), (-1,)))).sum(0)
    edge, middle = profile[0], fourier.center_fit(profile, (PROBE_SIDE // 4,))
    return bool(edge > profile.max() / 4 and middle.min() < edge / 8)


def probe_positions(size: int) -> list[int]:
    """A few evenly spread positions along an axis."""
    count = min(size, PROBE_COUNT)
    return [(2 * n + 1) * size // (2 * count) for n in range(count)]


def local_difference(kspace: np.ndarray) -> float:
    """The share of the difference between neighbouring images that no smooth weighting explains.

    Coils see one object through smooth sensitivities, so their images match in any small patch and the share is
    near 0. Slices differ in their detail, and it nears 1. It is NaN when the images do not differ.

    Args:
        kspace: Centred, `(image, row, column)`.
    """
    images = np.abs(_low_resolution(kspace))
    norms = np.linalg.norm(images, axis=(1, 2))
    images = images[norms > 0] / norms[norms > 0, None, None]
    products = images[:-1] * images[1:]
    overall = 1 - products.sum((1, 2))
    power = scipy.ndimage.gaussian_filter(images**2, (0, 2, 2), mode="wrap")
    local = 1 - products.sum((1, 2)) / np.sqrt(power[:-1] * power[1:]).sum((1, 2))
    differ = overall > 1e-6
    return float(np.median(local[differ] / overall[differ])) if differ.any() else np.nan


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
