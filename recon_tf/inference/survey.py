"""Estimated errors of whole scans: from every slice or from a few, and as a table for a folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_prep.fourier import center_fit
from recon_tf.methods.base import Reconstructor, Solution
from recon_tf.methods.uncertainty import ErrorLevel, error_map

log = logging.getLogger(__name__)
_SLICES_PER_TRIAL = 10


class Survey:
    """Takes a scan's solutions in turn. If `mapped` it fills `maps`, of `shape`; if not, it tries one slice in ten."""

    def __init__(self, method: Reconstructor, denoise: bool, shape: tuple[int, ...], mapped: bool) -> None:
        self._method, self._denoise, self._shape = method, denoise, shape
        self.maps = np.zeros(shape, np.float32) if mapped else None
        count = max(1, shape[0] // _SLICES_PER_TRIAL)
        self._due = [(2 * step + 1) * shape[0] // (2 * count) for step in range(count)]
        self._seen, self._tried, self._spare = 0, list[tuple[np.ndarray, np.ndarray]](), list[Solution]()

    def _try(self, solution: Solution) -> None:
        self._tried.append((error_map(self._method, solution, self._denoise, trials=1), solution.magnitude))

    def add(self, number: int, solution: Solution) -> None:
        """Takes the solution of one slice. A blank one passes its turn to the next."""
        self._seen += 1
        if not solution.measurement.kspace.any():
            return
        if self.maps is not None:
            self.maps[number] = center_fit(error_map(self._method, solution, self._denoise), self._shape[1:])
        elif self._due and self._due[0] < self._seen:
            self._due.pop(0)
            self._try(solution)
        else:
            self._spare = [solution]

    def level(self, magnitudes: np.ndarray) -> ErrorLevel | None:
        """The estimate for the scan with these finished images. None if the method returned only zeros."""
        errors = self.maps
        if errors is None:
            if not self._tried:
                self._try(*self._spare)
            errors, magnitudes = (np.stack(part) for part in zip(*self._tried, strict=True))
        return ErrorLevel.of(errors, magnitudes) if magnitudes.any() else None


def log_table(levels: Sequence[tuple[ErrorLevel, Path]]) -> None:
    """Lists results by their estimated error, the largest first."""
    if levels:
        log.info("Estimated errors inside the object, the least trustworthy scan first:")
        log.info("%7s %9s  %s", "Error", "PSNR", "Result")
    for level, path in sorted(levels, reverse=True):
        log.info("%6.1f%% %6.1f dB  %s", 100 * level.share, level.psnr, path)
