"""The slices of measured k-space that a data set stores, whether or not the scan can serve as a reference."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from data_prep import sampling
from data_prep.errors import InputError
from data_prep.masks import keeps_columns
from data_prep.measurement import Measurement, measure_scan, slice_order
from data_prep.scans import KspaceScan
from data_prep.slicing import Slicing


class MeasuredSlices:
    """A scan's slices with signal, scaled so that its plain image peaks at 1. `name` is the scan's, for messages."""

    def __init__(self, scan: KspaceScan, slicing: Slicing, name: object) -> None:
        images = sampling.plain_reconstruction(scan)
        self._scan, self._name, self._peak = scan, name, images.max()
        self.positions: list[int] = slicing.choose(images).tolist()
        masks = (sampling.measured_mask(scan.kspace[n : n + 1])[0] for n in self.positions)
        self.undersampled = not all(map(sampling.is_gapless, masks))

    def _measurements(self) -> Iterator[tuple[int, Measurement]]:
        uncropped = dataclasses.replace(
            self._scan, image_shape=(self._scan.kspace.shape[2], self._scan.kspace.shape[3])
        )
        wanted, every = set(self.positions), zip(slice_order(uncropped), measure_scan(uncropped), strict=True)
        return ((number, one) for number, one in every if number in wanted)

    def _undersampled_fields(self) -> dict[str, Any]:
        positions, calibrated, columns, rows = [], False, True, True
        for number, one in self._measurements():
            try:
                if len(one.kspace) > 1:
                    one.acs(3)  # refuses a slice that has none
            except InputError as error:
                raise InputError(f"{self._name}: {error}") from error
            positions.append(number)
            calibrated |= one.calibration is not None
            for mask in (one.mask, one.mask if one.calibration is None else one.calibration.any(0)):
                columns, rows = columns and keeps_columns(mask), rows and keeps_columns(mask.T)
        kind = "columns" if columns else "rows" if rows else "other"
        return {"positions": positions, "sampling": kind, "calibrated": calibrated}

    def stored(self) -> tuple[dict[str, Any], Iterator[np.ndarray]]:
        """The fields of their `Entry` that the samples decide, and the arrays in the order that it describes."""
        fields = {"shape": [*self._scan.kspace.shape[1:]], "image_shape": [*self._scan.image_shape]}
        if not self.undersampled:
            slices = (self._scan.kspace[n : n + 1][0] / self._peak for n in self.positions)
            return fields | {"positions": self.positions}, slices
        found = self._undersampled_fields()
        pairs = (
            (one.kspace, 0 * one.kspace if one.calibration is None else one.calibration)
            for _, one in self._measurements()
        )
        return fields | found, (np.stack(pair[: 1 + found["calibrated"]]) / self._peak for pair in pairs)
