"""What comes out of a scan, and how it is put together from its slices."""

import dataclasses
from pathlib import Path

import numpy as np

from data_prep import writers
from data_prep.errors import InputError
from data_prep.fourier import center_fit
from data_prep.outputs import Inputs
from data_prep.scans import Scan
from recon_tf.methods.base import Solution
from recon_tf.methods.uncertainty import ErrorLevel
from recon_tf.physics.coils import combined_phase, phase_weights

UNCERTAINTY = "uncertainty"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Reconstruction:
    """A scan's images, in its units and order.

    Attributes:
        magnitude: Float32 `(slice, row, column)`.
        phase: Like it, in radians. None if the input or the method has none.
        maps: Complex64 `(slice, set, coil, row, column)` on k-space's grid, if the method used or was asked for any.
        uncertainty: Like `magnitude`: each pixel's estimated r.m.s. error against a full scan, if it was asked for.
        estimated_error: The same for the whole scan. None if nothing was reconstructed from k-space.
        description: How the images were made.
        scan: The input, with its geometry.
        part: What `save` writes unless told otherwise.
        inputs: The paths that `save` must not replace.
    """

    magnitude: np.ndarray
    phase: np.ndarray | None = None
    maps: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    estimated_error: ErrorLevel | None = None
    description: str
    scan: Scan
    part: str = "magnitude"
    inputs: Inputs = dataclasses.field(default_factory=Inputs)

    @property
    def image(self) -> np.ndarray | None:
        """The complex64 image, if there is a phase."""
        return None if self.phase is None else (self.magnitude * np.exp(1j * self.phase)).astype(np.complex64)

    def save(self, path: str | Path, part: str | None = None) -> None:
        """Writes the "magnitude", "phase", "complex" or "uncertainty" with the scan's geometry, in the suffix's format.

        A PNG of the magnitude or of the uncertainty shows both, side by side.
        """
        path, part = Path(path).expanduser(), part or self.part
        if part == UNCERTAINTY:
            if self.uncertainty is None:
                raise InputError("this result has no uncertainty; reconstruct it with uncertainty=True")
            if path.suffix.lower() == ".png":
                return self.save(path, "magnitude")
            description = f"estimated error when {self.description}"
            return dataclasses.replace(self, magnitude=self.uncertainty, description=description).save(
                path, "magnitude"
            )
        writers.check_output(path, part)
        self.inputs.check(writers.output_paths(path))
        images = getattr(self, "image" if part == "complex" else part)
        if images is None:
            raise InputError("this result has no phase: its input or its model holds only magnitudes")
        errors = self.uncertainty if part == "magnitude" else None
        writers.write_images(path, images, self.scan, f"sara-vigu: {self.description}", part, errors)


class Assembly:
    """Gathers the magnitudes of `shape`, `(slice, row, column)`, and on request their phases.

    The frames of a place must arrive together. They share their coils' weights, so that phase differences survive.
    """

    def __init__(self, shape: tuple[int, ...], frames: int, with_phase: bool) -> None:
        self.magnitude = np.zeros(shape, np.float32)
        self.phase = np.zeros(shape, np.float32) if with_phase else None
        self._places, self._weights = shape[0] // frames, dict[int, np.ndarray]()
        self._maps: dict[int, np.ndarray] = {}

    def add(self, number: int, solution: Solution) -> None:
        """Takes the solution of one slice."""
        shape, place, given = self.magnitude.shape[1:], number % self._places, solution.measurement.maps
        self.magnitude[number] = center_fit(solution.magnitude, shape)
        if self.phase is None or not self.magnitude[number].any():
            return
        coil_images = center_fit(solution.coil_images, shape)
        if place not in self._weights:
            self._weights = {place: phase_weights(coil_images) if given is None else center_fit(given[0], shape)}
        self.phase[number] = combined_phase(coil_images, self._weights[place])

    def add_maps(self, number: int, maps: np.ndarray) -> None:
        """Takes the `(set, coil, row, column)` maps of one slice."""
        self._maps[number] = maps

    def maps(self, grid: tuple[int, ...]) -> np.ndarray | None:
        """Every slice's maps on k-space's `(coil, row, column)` grid; zero where a slice has none, or fewer sets."""
        if not self._maps:
            return None
        stacked = np.zeros((len(self.magnitude), max(map(len, self._maps.values())), *grid), np.complex64)
        while self._maps:
            number, maps = self._maps.popitem()
            stacked[number, : len(maps)] = center_fit(maps, grid[1:])
        return stacked
