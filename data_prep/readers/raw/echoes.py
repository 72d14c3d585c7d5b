"""What a few readouts' samples say: where the echo is, and which way the readout ran."""

import numpy as np
import scipy.fft
import scipy.ndimage

from data_prep.readers import checks
from data_prep.readers.raw.readouts import ECHO, Loader, groups, places

DISTINCT = 4  # A peak has this many times the median power.
SPIKE = 1000  # A spike has this many times the power of any two neighbouring samples.
CENTRAL_READOUTS = 16


def one_image(rows: np.ndarray) -> np.ndarray:
    """Each line of the middle slice's first echo, once: from the first frame and average that has it."""
    slices = np.unique(rows["slice"])
    rows = rows[rows["slice"] == slices[len(slices) // 2]]
    rows = rows[rows["frame"][:, ECHO] == rows["frame"][:, ECHO].min()]
    order = np.argsort(groups(rows["frame"], rows["average"]), kind="stable")
    return rows[np.sort(order[np.unique(places(rows)[order], return_index=True)[1]])]


def central(rows: np.ndarray) -> np.ndarray:
    """One image's readouts nearest to zero frequency, where the counters are 0."""
    rows = one_image(rows)
    nearest = np.argsort(np.hypot(rows["line"], rows["partition"]), kind="stable")[:CENTRAL_READOUTS]
    return rows[np.sort(nearest)]


def samples_of(rows: np.ndarray, load: Loader) -> list[np.ndarray]:
    """Each readout's `(coil, sample)` data as stored, with zeros for discarded samples."""
    found = []
    for row, data in zip(rows, load(rows["record"]), strict=True):
        found.append(data := checks.finite(data).astype(np.complex128))
        data[:, : row["discard_pre"]] = data[:, data.shape[1] - row["discard_post"] :] = 0
    return found


def heights(rows: np.ndarray, load: Loader) -> np.ndarray:
    """The power of each readout's echo."""
    batches = (rows[start : start + 256] for start in range(0, len(rows), 256))
    return np.array([_smooth(power(data)).max() for batch in batches for data in samples_of(batch, load)])


def power(data: np.ndarray) -> np.ndarray:
    """`(coil, sample)` data to the power of each sample."""
    return np.square(np.abs(data)).sum(0)


def _smooth(values: np.ndarray) -> np.ndarray:
    """Without lone spikes."""
    return scipy.ndimage.median_filter(values, 3, mode="mirror")


def peak_counter(counters: np.ndarray, heights: np.ndarray) -> int | None:
    """The counter of the highest echo; None if it does not stand out from the other counters' highest."""
    values, index = np.unique(counters, return_inverse=True)
    profile = np.zeros(len(values))
    np.maximum.at(profile, index, heights)
    return int(values[profile.argmax()]) if profile.max() > DISTINCT * np.median(profile) else None


def peak_sample(data: np.ndarray) -> int | None:
    """The sample at the top of a readout's echo; None if there is no echo."""
    values = power(data)
    smooth = _smooth(values)
    if smooth.max() <= DISTINCT**2 * np.median(values):
        return None
    start = max(int(smooth.argmax()) - 2, 0)
    return start + int(values[start : start + 5].argmax())


def projection(readouts: list[np.ndarray], length: int) -> np.ndarray:
    """Each coil's view of the object along the readout: `(coil, length)` with unit norm, and the middle at index 0."""
    readouts = [data for data in readouts if power(data).max() < SPIKE * _smooth(power(data)).max()] or readouts
    view = np.sqrt(sum(np.square(np.abs(scipy.fft.ifft(data, length))) for data in readouts))
    return view / (np.linalg.norm(view) or 1)


def is_mirrored(view: np.ndarray, other: np.ndarray) -> bool:
    """Whether two projections clearly match only when one is turned round."""
    straight, turned = (1 - np.vdot(one, other) for one in (view, np.roll(view[:, ::-1], 1, axis=1)))
    return bool(straight > 0.01 and turned < straight / 4)


def is_oversampled(readouts: list[np.ndarray]) -> bool:
    """Whether the object keeps to the middle half of the readout's field of view."""
    energy = np.square(projection(readouts, length := max(data.shape[1] for data in readouts))).sum(0)
    return bool(energy[length // 4 : length - length // 4].sum() < 0.1 * energy.sum())
