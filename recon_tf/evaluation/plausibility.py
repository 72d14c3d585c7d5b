"""Whether another program's images have the scale and the orientation of their inputs. Nothing here alters them.

Every array is `(slice, row, column)`. The baselines are the zero-filled images.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from data_prep.fourier import center_fit
from recon_tf.evaluation.cases import Case
from recon_tf.methods.base import zero_filled

# Gains that are noted; that are refused in a scan; and that are refused in one slice, where noise can weigh more.
_NOTED, _REFUSED, _REFUSED_SLICE = 1.03, 1.15, 1.4
_SHIFTED = 0.95  # of the misfit to the references: below this once moved by a pixel, images were out of place
_BLUR, _BRIGHT = 1 / 64, 0.3  # of the image's side; of the blurred slice's peak


def known_images(cases: Iterable[Case]) -> tuple[np.ndarray, np.ndarray]:
    """The references and the baselines."""
    pairs = [(one.reference, center_fit(zero_filled(one.kspace * one.mask), one.reference.shape)) for one in cases]
    return np.stack([pair[0] for pair in pairs]), np.stack([pair[1] for pair in pairs])


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The cosine between two arrays, which ignores scale."""
    first, second = first.astype(float).ravel(), second.astype(float).ravel()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _levels(images: np.ndarray, references: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    """Each array's sum over the bright regions of each slice: `(3, slice)`. Blur, aliasing and noise barely move it."""
    blurred = ndimage.gaussian_filter(references, _BLUR * min(references.shape[1:]), axes=(1, 2))
    weights = blurred * (blurred > _BRIGHT * blurred.max(axis=(1, 2), keepdims=True))
    return np.array([np.einsum("sij,sij->s", weights, one, dtype=float) for one in (images, references, baselines)])


def _gains(levels: np.ndarray) -> np.ndarray:
    """The images' level over the nearest one between the references' and the baselines'."""
    return levels[0] / np.clip(levels[0], levels[1:].min(0), levels[1:].max(0)).clip(1e-30)


def gain(images: np.ndarray, references: np.ndarray, baselines: np.ndarray) -> float:
    """How many times too bright the images are; 1 if their level lies between the baselines' and the references'."""
    return float(_gains(_levels(images, references, baselines).sum(1)))


def _beyond(gain: float, limit: float) -> bool:
    return not 1 / limit <= gain <= limit


def scale_notes(gains: Sequence[float]) -> list[str]:
    """A note on the scan whose gain is furthest from 1, if that is enough to cost it."""
    worst = max(gains, key=lambda gain: abs(gain - 1))
    return [f"has images {worst:.3g} times as bright as they should be, and is scored so"] * _beyond(worst, _NOTED)


def fault(images: np.ndarray, references: np.ndarray, baselines: np.ndarray) -> str:
    """What is wrong with the images, to follow their file's name; empty if nothing is."""
    turned = {
        "is upside down": images[:, ::-1],
        "is mirrored left to right": images[:, :, ::-1],
        "is turned by 180 degrees": images[:, ::-1, ::-1],
        "has its slices in reverse order": images[::-1],
        "is shifted by half the image, as by a missing fftshift": np.fft.fftshift(images, (1, 2)),
    }
    if images.shape[1] == images.shape[2]:
        turned["has its rows and columns swapped"] = swapped = images.swapaxes(1, 2)
        turned |= {"is turned clockwise": swapped[:, ::-1], "is turned anticlockwise": swapped[:, :, ::-1]}
    misfits = {text: 1 - likeness(baselines, one) for text, one in turned.items()}
    if min(misfits.values()) < (1 - likeness(baselines, images)) / 2 - 1e-4:
        return min(misfits, key=misfits.__getitem__)
    moved = {
        step: 1 - likeness(references, np.roll(images, np.negative(step), (1, 2)))
        for step in itertools.product((-1, 0, 1), repeat=2)
    }
    if moved[step := min(moved, key=moved.__getitem__)] < _SHIFTED * moved[0, 0] - 1e-6:
        return f"is shifted by {step} in (row, column): the centre of n pixels is n // 2, which matters at odd sizes"
    levels = _levels(images, references, baselines)
    advice = "times as bright as its input: keep the scale of an orthonormal inverse FFT, and undo any normalisation"
    if _beyond(whole := float(_gains(levels.sum(1))), _REFUSED):
        return f"is wrongly scaled, {whole:.3g} {advice}"
    for number, one in enumerate(_gains(levels)):
        if _beyond(one, _REFUSED_SLICE):
            return f"is wrongly scaled in slice {number}, {one:.3g} {advice}"
    return ""
