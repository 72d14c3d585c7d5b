"""GE's habits, as its MRD files on mridata.org keep them."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from data_prep import fourier
from data_prep.readers.raw import echoes
from data_prep.readers.raw.mrd_header import Header
from data_prep.readers.raw.readouts import RawData, groups

CHOPS = {"chopy": "line", "chopz": "partition"}
MIN_AGREEMENT = 0.8  # Of two echoes of one train, once their linear phase is taken out.


def corrected(raw: RawData, header: Header, space: int) -> RawData:
    """Undoes chopping, and the phase errors of a fast spin echo's train. Other vendors' files pass unchanged."""
    table, last = raw.table, header.last_lines[space]
    for parameter, counter in CHOPS.items():
        if header.parameters.get(parameter) == 0:
            table["negated"] ^= table[counter] % 2 == 1
    is_ge = header.vendor.startswith("ge") or CHOPS.keys() & header.parameters.keys()
    if not is_ge or not last or not table["segment"].any():
        return raw
    # After the last line comes one train with no phase encoding. The segment counter numbers a train's echoes.
    beyond = table["line"] > last
    if not beyond.any() or len(np.unique(table["line"][beyond])) > table["segment"].max() + 1:
        return raw
    images = groups(table["frame"], table["slice"])
    errors = {}
    for image in np.unique(images[beyond]):
        train = table[beyond & (images == image)]
        for segment, error in zip(train["segment"], _phase_errors(train, raw), strict=True):
            errors[image, segment] = error

    def load(records: np.ndarray) -> Iterator[np.ndarray]:
        for index, data in zip(np.searchsorted(table["record"], records), raw.load(records), strict=True):
            error = errors.get((images[index], table["segment"][index]))
            yield data if error is None else fourier.fftc(fourier.ifftc(data, (-1,)) * _ramp(error, data), (-1,))

    return dataclasses.replace(raw, table=table[~beyond], load=load)


def _phase_errors(train: np.ndarray, raw: RawData) -> Iterator[np.ndarray | None]:
    """For each echo, the `(2, coil, 1)` phase offset and slope that bring it to the first (Ahn and Cho, 1987).

    None for a readout that is no echo of the same object.
    """
    signs = np.where(train["negated"], -1, 1)[:, None, None]
    views = fourier.ifftc(signs * np.stack(echoes.samples_of(train, raw.load)), (-1,))
    for product in views[0] * views.conj():
        slope = np.angle((product[:, 1:] * product[:, :-1].conj()).sum(1, keepdims=True))
        total = (product * _ramp(np.stack([0 * slope, -slope]), product)).sum(1, keepdims=True)
        agrees = np.abs(total).sum() > MIN_AGREEMENT * np.abs(product).sum()
        yield np.stack([np.angle(total), slope]) if agrees else None


def _ramp(error: np.ndarray, data: np.ndarray) -> np.ndarray:
    offset, slope = error
    return np.exp(1j * (offset + slope * np.arange(data.shape[1]))).astype(np.complex64)
