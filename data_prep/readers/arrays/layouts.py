"""Settles what a bare array holds, from flags, the format's own conventions and the samples, in that order."""

import dataclasses
import functools

import numpy as np

from data_prep import fourier
from data_prep.readers import checks, inference
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions

PLANE = ("row", "column")


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to read an array.

    Attributes:
        names: One per axis; empty for an axis of length 1 that plays no part.
        is_kspace: False for images.
        dc_in_corner: Whether zero frequency is at index 0.
        origin_in_corner: Whether the image's origin is, as after a plain `fft2` with no shift before it.
        gain: Takes the samples to the scale of an orthonormal FFT.
    """

    names: tuple[str, ...]
    is_kspace: bool = True
    dc_in_corner: bool = False
    origin_in_corner: bool = False
    gain: float = 1.0


class Inspection:
    """Works out one array's `Layout`, or raises a `Refusal` that names the flag to give.

    `known` has a name for each axis whose meaning is settled already, and "" for the others.
    """

    def __init__(self, array: StoredArray, known: list[str], options: ReadOptions) -> None:
        self.array, self.names, self.options = array, list(known), options
        self.dc_in_corner = options.dc == "corner"

    def layout(self, origin_in_corner: bool | None = None) -> Layout:
        """`origin_in_corner` is the format's convention, if it has one; clear evidence overrides it."""
        is_kspace = self._is_kspace()
        if "row" not in self.names:
            for axis, name in zip(self._kspace_plane() if is_kspace else self._image_plane(), PLANE, strict=True):
                self.names[axis] = name
        if is_kspace and not self.options.dc:
            self.dc_in_corner = self._finds_dc_in_corner()
        if is_kspace:
            self._name_partition()
        self._name_the_rest(is_kspace)
        origin_in_corner = self.dc_in_corner if origin_in_corner is None else origin_in_corner
        if is_kspace and not self.options.dc and (place := inference.object_place(self._probe({}, True))):
            origin_in_corner = place == "corner"
        return Layout(tuple(self.names), is_kspace, self.dc_in_corner, origin_in_corner)

    @functools.cached_property
    def profiles(self) -> list[np.ndarray]:
        return inference.energy_profiles(self.array)

    @property
    def unnamed(self) -> list[int]:
        return [axis for axis, name in enumerate(self.names) if not name and self.array.shape[axis] > 1]

    @property
    def plane(self) -> list[int]:
        return [self.names.index(name) for name in PLANE if name in self.names]

    def _refuse(self, reason: str) -> Refusal:
        shape = checks.shape_text(self.array.shape)
        return Refusal(f"holds a {shape} {'complex' if self.array.is_complex else 'real'} array; {reason}")

    def _peaked(self, axes: list[int]) -> list[int]:
        return [axis for axis in axes if inference.is_peaked(self.profiles[axis])]

    def _is_kspace(self) -> bool:
        if self.options.domain:
            return self.options.domain == "kspace"
        if self.options.dc or "partition" in self.names:
            return True
        if not self.array.is_complex:
            return False
        peaked = self._peaked(self.plane or self.unnamed)
        if len(peaked) >= 2:
            return True
        if not self.profiles[0].any():
            raise self._refuse("every sample is zero")
        plane = self.plane or self._image_plane()
        if inference.looks_like_image(self.array.take(self._brightest(plane), plane)):
            return False
        if any(self.array.shape[axis] > 32 for axis in peaked):
            raise self._refuse(
                "its energy peaks along one axis only, like non-Cartesian (radial or spiral) k-space,"
                " which is not supported; if it is Cartesian, give --axes and --domain kspace"
            )
        if "coil" in self.options.axis_names:
            return True
        raise self._refuse("it looks like neither k-space nor an image: give --domain kspace or image, and --axes")

    def _kspace_plane(self) -> list[int]:
        """The only two axes, or else the two longest that are peaked."""
        axes = self.unnamed if len(self.unnamed) == 2 else self._peaked(self.unnamed)
        if len(axes) < 2:
            raise self._refuse("its rows and columns cannot be told: give --axes, such as slice,coil,row,column")
        ranked = axes[::-1] if self.array.column_major else axes
        return sorted(sorted(ranked, key=lambda axis: self.array.shape[axis])[-2:])

    def _image_plane(self) -> list[int]:
        """Slices lie on the first or last axis: the shorter, or if they are equal, the slowest in storage."""
        axes = self.unnamed
        if len(axes) == 2:
            return axes
        if len(axes) < 2 or (len(axes) > 3 and not self.array.is_complex):
            raise self._refuse("its axes cannot be told: give --axes, such as frame,slice,row,column")
        first, last = (min(self.array.shape[axis] for axis in pair) for pair in (axes[:2], axes[-2:]))
        return axes[:2] if (first, self.array.column_major) > (last, False) else axes[-2:]

    def _finds_dc_in_corner(self) -> bool:
        corners = [inference.peak_place(self.profiles[axis]) == "corner" for axis in self._peaked(self.plane)]
        if len(set(corners)) > 1:
            raise self._refuse("its peak is at the edge along one axis only: give --dc centre or corner")
        return any(corners)

    def _name_partition(self) -> None:
        """A third axis that peaks where rows and columns do is a Fourier axis too."""
        for axis in self._peaked(self.unnamed):
            place = inference.peak_place(self.profiles[axis])
            if "partition" not in self.names and place == ("corner" if self.dc_in_corner else "centre"):
                self.names[axis] = "partition"

    def _name_the_rest(self, is_kspace: bool) -> None:
        axes = self.unnamed
        if not axes:
            return
        if "coil" in self.names or not self.array.is_complex:
            shares = dict.fromkeys(axes, 1.0)
        else:
            shares = {axis: self._local_difference(axis, is_kspace) for axis in axes}
        coils = [axis for axis in axes if shares[axis] < inference.COILS_BELOW]
        slices = [axis for axis in axes if shares[axis] > inference.SLICES_ABOVE]
        coils_may_lead = len(slices) > 1 or shares.get(0, np.nan) < shares.get(1, np.nan)
        stacked = "frame" if {"slice", "partition"} & set(self.names) else "slice"
        if len(axes) == 1 and (coils or slices):
            self.names[axes[0]] = "coil" if coils else stacked
        elif len(axes) == 2 and len(coils) == 1:
            for axis in axes:
                self.names[axis] = "coil" if axis in coils else stacked
        elif len(self.names) == 4 and self.plane == [2, 3] and stacked == "slice" and not coils_may_lead:
            self.names[:2] = "slice", "coil"  # This toolkit's own order, and fastMRI's.
        else:
            choices = iter(("slice", "coil", *["frame"] * len(axes)))
            example = [next(choices) if axis in axes else name for axis, name in enumerate(self.names)]
            hint = ",".join(filter(None, example))
            raise self._refuse(f"coils cannot be told from slices: give --axes, such as {hint}")

    def _local_difference(self, axis: int, is_kspace: bool) -> float:
        if self.array.shape[axis] > inference.MAX_COILS:
            return 1.0
        positions = inference.probe_positions(self.array.shape[axis])
        return inference.local_difference(np.stack([self._probe({axis: n}, is_kspace) for n in positions]))

    def _brightest(self, plane: list[int]) -> dict[int, int]:
        return {axis: int(profile.argmax()) for axis, profile in enumerate(self.profiles) if axis not in plane}

    def _probe(self, at: dict[int, int], is_kspace: bool) -> np.ndarray:
        """One plane as centred k-space, at the brightest position of each axis that `at` leaves open."""
        plane = self.array.take(self._brightest(self.plane) | at, self.plane)
        if not is_kspace:
            return fourier.fftc(plane)
        return np.fft.fftshift(plane) if self.dc_in_corner else plane
