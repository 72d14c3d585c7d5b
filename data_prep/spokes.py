"""What the spokes of a radial scan say about their own gradient delays, and about the size of the object."""

import dataclasses

import numpy as np
from scipy import ndimage, optimize

from data_prep.masks import Shape

MOST_DELAY = 5.0  # samples
_STRAIGHT = 0.1  # of the step between samples: how far one may lie from its even, straight line through the centre
_LEAST_SPOKES, _MOST_SPOKES = 5, 128
_FINER = 16  # echoes are interpolated this much
_CONVINCING = 0.7  # delays must cut the spokes' disagreement to this share
_AGREEING = 1e-4  # a disagreement that needs no explanation
_OBJECT = 0.004  # of the projections' peak power


@dataclasses.dataclass(frozen=True, eq=False)
class Spokes:
    """Straight readouts through the centre of k-space.

    Attributes:
        steps: `(spoke, 2)`, from each sample to the next, in cycles per pixel.
        centres: `(spoke,)`: the sample, not always whole, at which each is meant to cross the centre.
        values: `(coil, spoke, sample)`.
    """

    steps: np.ndarray
    centres: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, values: np.ndarray) -> Spokes | None:
        """A sample of those readouts that hold signal, if `(readout, sample, 2)` points are spokes."""
        live = np.flatnonzero(values.any((0, 2)))
        live = live[np.linspace(0, len(live) - 1, min(len(live), _MOST_SPOKES)).astype(int)]
        if len(live) < _LEAST_SPOKES or spoke_step(points := points[live]) is None:
            return None
        steps, kept = _steps(points), values[:, live]
        return cls(steps, -(points[:, 0] * steps).sum(1) / np.square(steps).sum(1), kept / np.abs(kept).max())

    def delays(self) -> np.ndarray:
        """The symmetric 2x2 matrix that takes a spoke's step to its displacement; zero if none is evident.

        Two spokes must agree where they cross. This fits the matrix to that, as RING does (Rosenzweig et al., 2019).
        """
        length = self.values.shape[-1]
        if min(self.centres.min(), length - self.centres.max()) < 2 * MOST_DELAY:
            return np.zeros((2, 2))
        directions = self.steps / np.linalg.norm(self.steps, axis=1, keepdims=True)
        partners = np.argsort(np.abs(directions @ directions.T), axis=1)[:, :2]
        pairs = np.column_stack([np.repeat(np.arange(len(partners)), 2), partners.ravel()])
        crossing = np.linalg.pinv(self.steps[pairs].swapaxes(1, 2) * (1, -1))
        offsets = np.arange(-2 * MOST_DELAY * _FINER, 2 * MOST_DELAY * _FINER + 1) / _FINER
        echoes = np.stack(
            [
                values @ np.sinc(centre + offsets - np.arange(length)[:, None]).astype(np.complex64)
                for values, centre in zip(self.values.swapaxes(0, 1), self.centres, strict=True)
            ]
        )

        def disagreement(numbers: np.ndarray) -> np.ndarray:
            moved = self.steps[pairs] @ numbers[[[0, 2], [2, 1]]]
            places = (crossing @ (moved[:, 1] - moved[:, 0])[..., None])[..., 0]
            places = np.clip((places - offsets[0]) * _FINER, 0, len(offsets) - 1.001)
            below, share = places.astype(int), (places % 1)[..., None]
            met = (1 - share) * echoes[pairs, :, below] + share * echoes[pairs, :, below + 1]
            return ((met[:, 0] - met[:, 1]) / (np.linalg.norm(met) + 1e-12)).ravel().view(float)

        def cost(numbers: np.ndarray) -> float:
            return float(np.square(disagreement(numbers)).sum())

        evenly = np.outer(np.linspace(-MOST_DELAY, MOST_DELAY, 41), (1, 1, 0))
        found = optimize.least_squares(disagreement, min(evenly, key=cost) + 1e-3, x_scale=1.0, max_nfev=30).x
        before = cost(np.zeros(3))
        convincing = before > _AGREEING and cost(found) < _CONVINCING * before and np.abs(found).max() <= MOST_DELAY
        return found[[[0, 2], [2, 1]]] * convincing

    def overhang(self, shape: Shape) -> float:
        """How many times larger than an image of `shape` the object is, as far as oversampled readouts show it."""
        length, spacing = self.values.shape[-1], np.linalg.norm(self.steps, axis=1)
        power = sum(np.square(np.abs(np.fft.ifft(coil * np.hanning(length)))) for coil in self.values)
        power = ndimage.uniform_filter1d(power, 5, mode="wrap")
        occupied = power > _OBJECT * power.max() + 4 * np.quantile(power, 0.1)
        extents = (occupied * np.abs(np.fft.fftfreq(length))).max(1) / spacing
        allowed = np.abs(self.steps) @ np.array(shape) / 2 / spacing
        return float(min(np.quantile(extents / allowed, 0.95), 1 / spacing.max() / max(shape)))


def _steps(points: np.ndarray) -> np.ndarray:
    return (points[:, -1] - points[:, 0]) / (points.shape[1] - 1)


def spoke_step(points: np.ndarray) -> float | None:
    """The distance between the samples of `(readout, sample, 2)` points; None unless they are evenly sampled spokes."""
    if points.shape[1] < 2 * MOST_DELAY:
        return None
    steps = _steps(points)
    spacing = np.linalg.norm(steps, axis=1)
    lines = points[:, :1] + np.arange(points.shape[1])[:, None] * steps[:, None]
    aside = np.abs(points[:, 0, 0] * steps[:, 1] - points[:, 0, 1] * steps[:, 0])
    straight = np.abs(points - lines).max() < _STRAIGHT * spacing.min()
    return float(spacing.max()) if straight and (aside < _STRAIGHT * spacing**2).all() else None


def delayed(points: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Where `(spoke, sample, 2)` points really lay."""
    return points + (_steps(points) @ delays)[:, None] if delays.any() else points
