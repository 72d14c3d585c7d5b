"""The non-uniform Fourier transform of one slice, with its density compensation, on NumPy arrays."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.fft
from scipy.sparse import linalg

from data_prep.fourier import fftc
from data_prep.masks import Shape

_PRECISE, _ROUGH = 1e-5, 3e-3  # finufft's tolerances for images, and for weights
_ROUNDING = 1.5e-7  # the least tolerance that single precision allows, for each pixel of a side
_DENSITY_STEPS = 8
_COVERED = 0.5  # between lines of samples, `coverage` falls to this when they are 1.2 cells apart
_RIM = 3  # cells
_CENTRE, _CENTRE_STEPS = 44, 12  # the side of the grid for calibration data, and conjugate gradients on it
_TURNS = [sign * 0.004 * 1.6**n for n in range(13) for sign in (1, -1)]  # radians
_LEAST_RADIUS = 8  # cells of calibration data, even if some have gaps


def _plan(points: np.ndarray, shape: Shape, tolerance: float) -> Any:
    import finufft

    plan = finufft.Plan(2, shape, eps=max(tolerance, _ROUNDING * max(shape)), isign=-1, dtype="complex64", nthreads=1)
    plan.setpts(*np.ascontiguousarray(2 * np.pi * points.T, np.float32))
    return plan


def _spectrum(spread: np.ndarray) -> np.ndarray:
    return scipy.fft.fftshift(scipy.fft.fft2(scipy.fft.ifftshift(spread)).real)


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectory:
    """Where samples lie: `(sample, 2)` cycles per pixel, from -0.5 to 0.5, along the rows and columns of `shape`.

    Its transform F is `fftc` wherever a sample lies on the grid. W stands for the `weights`.
    """

    points: np.ndarray
    shape: Shape

    @functools.cached_property
    def _transform(self) -> Any:
        return _plan(self.points, self.shape, _PRECISE)

    @property
    def _doubled(self) -> Shape:
        return 2 * self.shape[0], 2 * self.shape[1]

    @property
    def _gain(self) -> float:
        return float(np.prod(self.shape) ** -0.5)

    def _overlap(self) -> np.ndarray:
        """The share of the image's pixels that have a neighbour at each offset."""
        return np.outer(*(1 - np.abs(np.arange(-size, size)) / size for size in self.shape)).astype(np.float32)

    def forward(self, images: np.ndarray) -> np.ndarray:
        """F, from `(coil, row, column)` images to `(coil, sample)` values."""
        planes = np.ascontiguousarray(images, np.complex64)
        return np.stack([self._transform.execute(plane) for plane in planes]) * self._gain

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """F*, from `(coil, sample)` values to `(coil, row, column)` images."""
        rows = np.ascontiguousarray(values, np.complex64)
        return np.stack([self._transform.execute_adjoint(row) for row in rows]) * self._gain

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Density compensation: each sample's share of a cell of the grid. Gaps wider than a cell are not made up for.

        This is Pipe and Menon's iteration (1999), with the squared transform of the field of view as its kernel.
        """
        plan, window = _plan(self.points, self._doubled, _ROUGH), self._overlap() * self._gain**2
        weights = np.ones(len(self.points), np.complex64)
        for _ in range(_DENSITY_STEPS):
            weights /= np.abs(plan.execute(plan.execute_adjoint(weights) * window))
        return weights.real.copy()

    @functools.cached_property
    def _spread(self) -> np.ndarray:
        """The point spread function of F* W F."""
        plan = _plan(self.points, self._doubled, _PRECISE)
        return plan.execute_adjoint(self.weights.astype(np.complex64)) * self._gain**2

    @functools.cached_property
    def kernel(self) -> np.ndarray:
        """F* W F as a centred filter on an image that is padded to twice its size (Toeplitz embedding)."""
        return _spectrum(self._spread)

    @functools.cached_property
    def coverage(self) -> np.ndarray:
        """The `(row, column)` share of each of the grid's frequencies that F* W F passes: a soft mask."""
        rows, columns = (size % 2 for size in self.shape)
        return _spectrum(self._spread * self._overlap())[rows::2, columns::2]

    @functools.cached_property
    def mask(self) -> np.ndarray:
        """The cells of the grid that the samples cover."""
        return self.coverage > _COVERED

    def _frequencies(self) -> list[np.ndarray]:
        return list(np.meshgrid(*((np.arange(n) - n // 2) / n for n in self.shape), indexing="ij", sparse=True))

    @functools.cached_property
    def region(self) -> np.ndarray:
        """The square of the grid that the samples reach. Beyond it, pixels are finer than the scan's resolution."""
        down, across = self._frequencies()
        return np.maximum(np.abs(down), np.abs(across)) <= np.abs(self.points).max() + 2 / min(self.shape)

    @functools.cached_property
    def _dense_radius(self) -> float:
        return float(np.hypot(*self._frequencies())[~self.mask].min(initial=0.5))

    @property
    def dense_cells(self) -> float:
        """The radius of the disc without gaps around the centre, in cells of the grid."""
        return self._dense_radius * min(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether that disc is about as wide as the trajectory, so that nothing aliases."""
        return bool(self._dense_radius >= np.abs(self.points).max() - _RIM / min(self.shape))

    def turned(self, number: int) -> Trajectory:
        """A copy turned about the centre. The lower its `number`, the fewer of its samples meet this one's."""

        def at(angle: float) -> np.ndarray:
            cosine, sine = np.cos(angle), np.sin(angle)
            points = self.points @ np.array([[cosine, sine], [-sine, cosine]])
            return points[(np.abs(points) <= 0.5).all(1)]

        def shared(angle: float) -> float:
            cells = np.rint(at(angle) * self.shape).astype(int) + np.array(self.shape) // 2
            return float(self.coverage[tuple((cells % self.shape).T)].mean())

        return Trajectory(at(sorted(_TURNS, key=shared)[number % len(_TURNS)]), self.shape)

    def sampled(self, images: np.ndarray) -> Samples:
        """Those of `(coil, row, column)` images."""
        return Samples(self.forward(images), self)

    def normal(self, images: np.ndarray) -> np.ndarray:
        """F* W F of `(coil, row, column)` images."""
        kernel, (rows, columns) = scipy.fft.ifftshift(self.kernel), self.shape
        result = np.empty(images.shape, np.complex64)
        for image, target in zip(images.astype(np.complex64, copy=False), result, strict=True):
            spectrum = scipy.fft.fft(scipy.fft.fft(image, 2 * rows, axis=0), 2 * columns) * kernel
            target[:] = scipy.fft.ifft(scipy.fft.ifft(spectrum)[:, :columns], axis=0)[:rows]
        return result

    def _operator(self, coils: int, damping: float = 0.0) -> linalg.LinearOperator:
        def product(flat: np.ndarray) -> np.ndarray:
            return self.normal(flat.reshape(coils, *self.shape)).ravel() + damping * flat.ravel()

        return linalg.LinearOperator((coils * self.shape[0] * self.shape[1],) * 2, product, dtype=np.complex64)

    @functools.cached_property
    def norm(self) -> float:
        """The largest eigenvalue of F* W F, to a few percent. Most of the others are near 0 or 1."""
        start = np.random.default_rng(0).standard_normal(2 * self.coverage.size, np.float32).view(np.complex64)
        return float(linalg.eigsh(self._operator(1), 1, v0=start, ncv=8, tol=0.05, return_eigenvectors=False)[0])

    def solve(self, gridded: np.ndarray, steps: int, damping: float = 0.0) -> np.ndarray:
        """The smallest coil images whose samples are y, given `gridded` = F* W y, by `steps` of conjugate gradients."""
        peak = float(np.abs(gridded).max()) or 1.0
        flat = linalg.cg(self._operator(len(gridded), damping), gridded.ravel() / peak, rtol=1e-4, maxiter=steps)[0]
        return flat.reshape(gridded.shape) * peak


@dataclasses.dataclass(frozen=True, eq=False)
class Samples:
    """One slice's complex64 `(coil, sample)` values y along a trajectory."""

    values: np.ndarray
    trajectory: Trajectory

    def gridded(self) -> np.ndarray:
        """F* W y: `(coil, row, column)` images."""
        return self.trajectory.adjoint(self.values * self.trajectory.weights)

    def centre(self) -> Samples:
        """The samples near the centre, as those of an image with few pixels."""
        shape = (min(_CENTRE, self.trajectory.shape[0]), min(_CENTRE, self.trajectory.shape[1]))
        points = self.trajectory.points * np.divide(self.trajectory.shape, shape)
        kept = (np.abs(points) < 0.5 - 1 / np.array(shape)).all(1)
        return Samples(self.values[:, kept], Trajectory(points[kept], shape))

    def calibration(self) -> np.ndarray:
        """A small `(coil, row, column)` grid of k-space, zero outside the densely sampled centre."""
        centre = self.centre()
        small = centre.trajectory
        kspace = fftc(small.solve(centre.gridded(), _CENTRE_STEPS))
        cells = np.hypot(*(f * n for f, n in zip(small._frequencies(), small.shape, strict=True)))
        return kspace * (cells < min(max(small.dense_cells, _LEAST_RADIUS), max(small.shape) / 2 - 2))


def pooled_centres(frames: Iterable[Samples]) -> Samples:
    """The centres of several frames' samples as one."""
    centres = [frame.centre() for frame in frames]
    points = np.concatenate([centre.trajectory.points for centre in centres])
    values = np.concatenate([centre.values for centre in centres], axis=1)
    return Samples(values, Trajectory(points, centres[0].trajectory.shape))
