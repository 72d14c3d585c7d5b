"""Non-Cartesian cases with a score: real heads along simulated trajectories, and a measured heart's withheld spokes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.io

from data_prep import spokes
from data_prep.fourier import ifftc, rss
from data_prep.masks import Shape
from data_prep.nufft import Samples, Trajectory
from recon_tf.cascade import trajectory_shapes
from recon_tf.physics.coils import noise_power

HEART = "heart_radial_25"
_EVERY = 5
_SHAPES: dict[str, Callable[[int], np.ndarray]] = {
    "radial 4x": lambda matrix: trajectory_shapes.golden_radial(matrix, 4),
    "radial 8x": lambda matrix: trajectory_shapes.golden_radial(matrix, 8),
    "spiral": trajectory_shapes.spiral,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """`(coil, readout, sample)` values at `(readout, sample, 2)` points, and the `score` of coil images in dB."""

    scan: str
    sampling: str
    values: np.ndarray
    points: np.ndarray
    shape: Shape
    score: Callable[[np.ndarray], float]
    reference: np.ndarray | None = None

    @property
    def name(self) -> str:
        """Its key in the record."""
        return f"{self.scan}, {self.sampling}"

    def samples(self) -> Samples:
        """With a trajectory of their own, so that no method profits from another's work."""
        return Samples(self.values.reshape(len(self.values), -1), Trajectory(self.points.reshape(-1, 2), self.shape))


def resampled(scan: str, kspace: np.ndarray, inside: np.ndarray) -> Iterator[Case]:
    """Full `(coil, row, column)` k-space along each trajectory, with as much new noise a sample as it has already."""
    images, shape = ifftc(kspace), (kspace.shape[1], kspace.shape[2])
    reference, level = rss(images), np.sqrt(noise_power(kspace, np.ones(shape, bool)) / 2)

    def psnr(coil_images: np.ndarray) -> float:
        return float(10 * np.log10(reference.max() ** 2 / np.mean((rss(coil_images) - reference)[inside] ** 2)))

    for seed, (sampling, make) in enumerate(_SHAPES.items()):
        points = make(max(shape))
        values = Trajectory(points.reshape(-1, 2), shape).forward(images).reshape(len(images), *points.shape[:2])
        values += level * np.random.default_rng(seed).standard_normal((*values.shape, 2)).view(complex)[..., 0]
        yield Case(scan, sampling, values, points, shape, psnr, reference)


def heart(folder: Path) -> Case:
    """Every fifth spoke is withheld. The score is their power over that of the error, both weighted by radius."""
    content = scipy.io.loadmat(folder / f"{HEART}.mat")
    values, points = content["rawdata"].T, np.stack([content["k"].real.T, content["k"].imag.T], -1)
    points = spokes.delayed(points, spokes.Spokes.of(points, values).delays())
    shape, withheld = (points.shape[1],) * 2, np.arange(len(points)) % _EVERY == _EVERY // 2
    test, truth = Trajectory(points[withheld].reshape(-1, 2), shape), values[:, withheld].reshape(len(values), -1)
    weight = np.linalg.norm(test.points, axis=1) ** 0.5

    def score(coil_images: np.ndarray) -> float:
        error = test.forward(coil_images) - truth
        return float(20 * np.log10(np.linalg.norm(weight * truth) / np.linalg.norm(weight * error)))

    return Case(HEART, "20 spokes of 25", np.complex64(values[:, ~withheld]), points[~withheld], shape, score)


def read(data: Path, scans: Sequence[str] = ()) -> Iterator[Case]:
    """The cases of these scans; by default of those in `real/` that are called brain or head, and of the heart."""
    heads = sorted(path.stem for pattern in ("brain*.npz", "head*.npz") for path in (data / "real").glob(pattern))
    for name in scans or [*heads, HEART]:
        if name == HEART:
            yield heart(data / "trajectories")
            continue
        with np.load(data / "real" / f"{name}.npz") as scan:
            yield from resampled(name, scan["kspace"], scan["inside"])
