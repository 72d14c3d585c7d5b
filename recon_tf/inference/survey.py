"""Estimated errors of whole scans: from every slice or from a few, and as a table for a folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_prep.fourier import center_fit
from recon_tf.methods.base import Reconstructor, Solution
from recon_tf.methods.uncertainty import TRIALS, ErrorLevel, error_maps

log = logging.getLogger(__name__)
_SLICES_PER_TRIAL = 10


class Survey:
    """Takes a scan's solutions in turn. If `mapped` it fills `maps`, of `shape`; if not, it tries one slice in ten."""

    def __init__(self, method: Reconstructor, denoise: bool, shape: tuple[int, ...], mapped: bool) -> None:
        self._method, self._denoise, self._shape = method, denoise, shape
        self.maps = np.zeros(shape, np.float32) if mapped else None
        count, self._trials = (shape[0], TRIALS) if mapped else (max(1, shape[0] // _SLICES_PER_TRIAL), 1)
        #: How many further slices the method will be given.
        self.cost = count * self._trials
        self._due = [(2 * step + 1) * shape[0] // (2 * count) for step in range(count)]
        self._seen, self._tried = 0, list[tuple[np.ndarray, np.ndarray]]()
        self._waiting, self._spare = dict[int, Solution](), dict[int, Solution]()

    def _try_waiting(self) -> None:
        found = error_maps(self._method, list(self._waiting.values()), self._denoise, self._trials)
        for (number, solution), errors in zip(self._waiting.items(), found, strict=True):
            if self.maps is None:
                self._tried.append((errors, solution.magnitude))
            else:
                self.maps[number] = center_fit(errors, self._shape[1:])
        self._waiting = {}

    def add(self, number: int, solution: Solution) -> None:
        """Takes the solution of one slice. A blank one passes its turn to the next. Trials wait for a whole batch."""
        self._seen += 1
        if not solution.measurement.kspace.any():
            return
        self._spare = {number: solution}
        if self._due and self._due[0] < self._seen:
            self._due.pop(0)
            self._waiting[number] = solution
            if (len(self._waiting) + 1) * solution.coil_images.size > self._method.batch_samples:
                self._try_waiting()

    def finish(self, magnitudes: np.ndarray) -> ErrorLevel | None:
        """Runs the last trials. Returns the estimate for the scan with these images, unless they are all zero."""
        if self.maps is None and not self._tried:
            self._waiting = self._waiting or self._spare
        self._try_waiting()
        errors = self.maps
        if errors is None:
            errors, magnitudes = (np.stack(part) for part in zip(*self._tried, strict=True))
        return ErrorLevel.of(errors, magnitudes) if magnitudes.any() else None


def log_table(levels: Sequence[tuple[ErrorLevel, Path]]) -> None:
    """Lists results by their estimated error, the largest first."""
    if levels:
        log.info("Estimated errors inside the object, the least trustworthy scan first:")
        log.info("%7s %9s  %s", "Error", "PSNR", "Result")
    for level, path in sorted(levels, reverse=True):
        log.info("%6.1f%% %6.1f dB  %s", 100 * level.share, level.psnr, path)
