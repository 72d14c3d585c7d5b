"""Settles what a bare array holds, from flags, the format's own conventions and the samples, in that order."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from data_prep import fourier
from data_prep.readers import checks, inference
from data_prep.readers.arrays import profiles
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions

PLANE = ("row", "column")
SPACE = ("partition", *PLANE)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to read an array.

    Attributes:
        names: One per axis; empty for an axis of length 1 that plays no part.
        is_kspace: False for images.
        dc_in_corner: Whether zero frequency is at index 0.
        origin_in_corner: The axes along which the image's origin is, as after a plain `fft2` with no shift before it.
        padding: For each axis of unpadded partial Fourier, the zeros to put before and after it.
        gain: Takes the samples to the scale of an orthonormal FFT.
    """

    names: tuple[str, ...]
    is_kspace: bool = True
    dc_in_corner: bool = False
    origin_in_corner: tuple[str, ...] = ()
    padding: Mapping[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    gain: float = 1.0

    def centred(self, samples: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """K-space whose last axes have these `names`, with zero frequency and the image's origin in the middle."""
        axes = dict(zip(names, range(-len(names), 0), strict=True))
        samples = np.fft.fftshift(samples, tuple(axes.values())) if self.dc_in_corner else samples
        if self.padding:
            leading = [(0, 0)] * (samples.ndim - len(names))
            samples = np.pad(samples, leading + [self.padding.get(name, (0, 0)) for name in names])
        moves = {axis: -(samples.shape[axis] // 2) for name, axis in axes.items() if name in self.origin_in_corner}
        return fourier.move_image(np.multiply(samples, self.gain, dtype=np.complex64), moves)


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
        corner = self.dc_in_corner if origin_in_corner is None else origin_in_corner
        layout = Layout(tuple(self.names), is_kspace, self.dc_in_corner, SPACE * corner)
        return self._fitted(layout) if is_kspace and not self.options.dc else layout

    def _fitted(self, layout: Layout) -> Layout:
        """With the padding and the origin that the samples show."""
        space = {name: self.names.index(name) for name in SPACE if name in self.names}
        padding = {name: sides for name, axis in space.items() if any(sides := self._missing_side(axis))}
        layout = dataclasses.replace(layout, padding=padding)
        if place := inference.object_place(self._probe({}, True)):
            layout = dataclasses.replace(layout, origin_in_corner=SPACE * (place == "corner"))
        coil = self.names.index("coil") if "coil" in self.names else None
        coils = [{}] if coil is None else [{coil: n} for n in inference.probe_positions(self.array.shape[coil])]
        split = set()
        for name, axis in space.items():  # Alternating signs along one axis alone, as GE's scanners leave them.
            other = "row" if name == "column" else "column"
            planes = np.stack([self._plane_at(at, [space[other], axis]) for at in coils])
            if inference.is_split(layout.centred(planes, (other, name)), -1):
                split.add(name)
        return dataclasses.replace(layout, origin_in_corner=tuple(split ^ set(layout.origin_in_corner)))

    def _missing_side(self, axis: int) -> tuple[int, int]:
        is_centred = not self.dc_in_corner and profiles.is_peaked(self.profiles[axis])
        return profiles.missing_side(self.profiles[axis]) if is_centred else (0, 0)

    def is_real_kspace(self) -> bool:
        """Whether a real array peaks along two axes and swings to both signs, as no image does."""
        peaked = self._peaked(self.unnamed)
        if len(peaked) < 2:
            return False
        axes = self._kspace_plane()
        plane = self.array.take(self._brightest(axes), axes)
        swings = min(plane.max(), -plane.min()) > 0.01 * np.abs(plane).max()
        return bool(swings and 0.3 < np.mean(plane[plane != 0] < 0) < 0.7)

    @functools.cached_property
    def profiles(self) -> list[np.ndarray]:
        return profiles.energy_profiles(self.array)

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
        return [axis for axis in axes if profiles.is_peaked(self.profiles[axis])]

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
        if _looks_like_image(self.array.take(self._brightest(plane), plane)):
            return False
        if any(self.array.shape[axis] > 32 for axis in peaked):
            raise self._refuse(
                "its energy peaks along one axis only, like non-Cartesian (radial or spiral) k-space:"
                " give --trajectory; if it is Cartesian, give --axes and --domain kspace"
            )
        if "coil" in self.options.axis_names:
            return True
        raise self._refuse("it looks like neither k-space nor an image: give --domain kspace or image, and --axes")

    def _kspace_plane(self) -> list[int]:
        """The only two axes, or else the two longest that are peaked."""
        axes = self.unnamed if len(self.unnamed) == 2 else self._peaked(self.unnamed)
        if len(axes) < 2:
            raise self._refuse("its rows and columns cannot be told: give --axes with a name for each axis")
        ranked = axes[::-1] if self.array.column_major else axes
        return sorted(sorted(ranked, key=lambda axis: self.array.shape[axis])[-2:])

    def _image_plane(self) -> list[int]:
        """Slices lie on the first or last axis: the shorter, or if they are equal, the slowest in storage."""
        axes = self.unnamed
        if len(axes) == 2:
            return axes
        if len(axes) < 2 or (len(axes) > 3 and not self.array.is_complex):
            raise self._refuse("its axes cannot be told: give --axes with a name for each")
        first, last = (min(self.array.shape[axis] for axis in pair) for pair in (axes[:2], axes[-2:]))
        return axes[:2] if (first, self.array.column_major) > (last, False) else axes[-2:]

    def _finds_dc_in_corner(self) -> bool:
        corners = [
            profiles.peak_place(self.profiles[axis]) == "corner" and not any(profiles.missing_side(self.profiles[axis]))
            for axis in self._peaked(self.plane)
        ]
        if len(set(corners)) > 1:
            raise self._refuse(
                "its peak is at the edge along one axis only, as after a missing fftshift or in partial Fourier:"
                " centre or pad that axis, or give --dc centre to read it as it is"
            )
        return any(corners)

    def _name_partition(self) -> None:
        """A third axis that peaks where rows and columns do is a Fourier axis too."""
        for axis in self._peaked(self.unnamed):
            profile = self.profiles[axis]
            in_place = profiles.peak_place(profile) == ("corner" if self.dc_in_corner else "centre")
            if "partition" not in self.names and (in_place or any(self._missing_side(axis))) and not self._spiked(axis):
                self.names[axis] = "partition"

    def _spiked(self, axis: int) -> bool:
        """Whether the peak along `axis` is one spike's doing, and not the echo's."""
        at_echo = self.array.take(self._brightest([axis]), [axis])
        return not profiles.is_peaked(np.square(np.abs(at_echo), dtype=np.float64))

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
            evident = {coils[0]: "coil"} if len(coils) == 1 else {}
            hint = ",".join(filter(None, (evident.get(n, "?") if n in axes else x for n, x in enumerate(self.names))))
            choices = "slice, frame or average" if evident or "coil" in self.names else "coil, slice, frame or average"
            raise self._refuse(
                f"its samples do not say what every axis is: give --axes {hint} with {choices} for each ?"
            )

    def holds_coils(self, axis: int) -> bool:
        """Whether the samples allow `axis` of centred k-space, whose rows and columns are named, to hold coils."""
        return (
            self._peaked(self.plane) == self.plane and not self._local_difference(axis, True) > inference.SLICES_ABOVE
        )

    def _local_difference(self, axis: int, is_kspace: bool) -> float:
        if self.array.shape[axis] > inference.MAX_COILS:
            return 1.0
        positions = inference.probe_positions(self.array.shape[axis])
        return inference.local_difference(np.stack([self._probe({axis: n}, is_kspace) for n in positions]))

    def _brightest(self, plane: list[int]) -> dict[int, int]:
        """For each other axis, the position of its echo if it is a Fourier axis, and otherwise of its most energy."""
        return {
            axis: profiles.peak(profile) if self.names[axis] in SPACE else int(profile.argmax())
            for axis, profile in enumerate(self.profiles)
            if axis not in plane
        }

    def _plane_at(self, at: dict[int, int], plane: list[int]) -> np.ndarray:
        """K-space as stored, without spikes, at the brightest position of each axis that `at` leaves open."""
        samples = self.array.take(self._brightest(plane) | at, plane)
        return inference.without_spikes(samples, [profiles.peak(self.profiles[axis]) for axis in plane])

    def _probe(self, at: dict[int, int], is_kspace: bool) -> np.ndarray:
        """One plane as k-space with zero frequency in the middle."""
        if not is_kspace:
            return fourier.fftc(self.array.take(self._brightest(self.plane) | at, self.plane))
        padding = {name: self._missing_side(axis) for name, axis in zip(PLANE, self.plane, strict=True)}
        return Layout((), dc_in_corner=self.dc_in_corner, padding=padding).centred(
            self._plane_at(at, self.plane), PLANE
        )


def _looks_like_image(plane: np.ndarray) -> bool:
    """Whether the Fourier transform of a `(row, column)` plane is peaked along both axes."""
    energy = np.abs(fourier.fftc(plane.astype(np.complex128))) ** 2
    return profiles.is_peaked(energy.sum(0)) and profiles.is_peaked(energy.sum(1))
