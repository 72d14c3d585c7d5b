"""What the energy along each axis of a bare array says: which axes are Fourier axes, and where their echo is."""

import numpy as np
import scipy  # its modules load on first use

from data_prep.readers import checks
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.inference import MIN_FOURIER_LENGTH

FAR_OFF = 0.15  # Of its axis: 6/8 partial Fourier puts the echo a sixth off the middle.
ECHO_SHIFT = 1 / 16  # An echo this near the middle, as a share of its axis, is taken to be there.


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


def peak(profile: np.ndarray) -> int:
    """The position of the echo. Unlike a spike, it raises the measured positions around it too."""
    measured = np.flatnonzero(profile)
    width = 5 if len(measured) >= 32 else 3
    if len(measured) < width:
        return int(profile.argmax())
    top = scipy.ndimage.median_filter(profile[measured], width, mode="mirror").argmax()
    near = measured.take(range(top - width // 2, top + width // 2 + 1), mode="wrap")
    return int(near[profile[near].argmax()])


def peak_place(profile: np.ndarray) -> str:
    """Where the echo is: "corner" or "centre" within an eighth of the axis, or else "between"."""
    position = peak(profile) / len(profile)
    distance = min(position, 1 - position)
    return "corner" if distance < 1 / 8 else "centre" if distance >= 3 / 8 else "between"


def missing_side(profile: np.ndarray) -> tuple[int, int]:
    """The zeros before and after that would centre unpadded partial Fourier; none for other k-space.

    Its echo is off the middle, and the energy is still high at the near end but has died away at the far one.
    K-space that is merely rolled has the same energy at both.
    """
    size, echo = len(profile), peak(profile)
    if abs(echo - size // 2) <= max(3, ECHO_SHIFT * size):
        return 0, 0
    outwards = profile if echo < size // 2 else profile[::-1]
    measured, width = outwards[outwards > 0], max(3, size // 16)
    if len(measured) < 3 * width or not outwards[:width].any():
        return 0, 0
    levels = np.median(np.lib.stride_tricks.sliding_window_view(measured, width), axis=1)
    fall, rise = levels[0] / levels[-1], levels[-1] / levels.min()
    is_far_off = abs(echo - size // 2) > FAR_OFF * size and fall > max(1.05, rise**2)  # Noise may level both ends.
    if not (is_far_off or fall > 2 > rise):
        return 0, 0
    whole = 2 * max(echo, size - echo)
    if abs(whole - 16 * round(whole / 16)) <= 2:  # The echo can be a line off, and matrices are mostly multiples of 16.
        whole = max(size, 16 * round(whole / 16))
    return (whole - size, 0) if echo < size // 2 else (0, whole - size)
