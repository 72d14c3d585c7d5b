"""Does a model erase or exaggerate small anatomy? Lesions of known size and contrast go in before undersampling."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from data_prep.command import track
from data_prep.errors import InputError
from data_prep.fourier import center_fit, fftc, ifftc
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.evaluation import cases
from recon_tf.methods.base import Reconstructor

# Diameter in pixels, and contrast as a share of the tissue's own intensity.
KINDS = [(diameter, contrast) for diameter in (3, 5, 9) for contrast in (0.3, -0.3)]
_SLICES, _CLEARANCE = 32, 10


def place_lesions(reference: np.ndarray, rng: np.random.Generator) -> dict[tuple[int, float], np.ndarray]:
    """A boolean disc for each kind that finds room: inside tissue, and apart from the others."""
    free = ndimage.minimum_filter(reference, 11, mode="constant") > 0.2 * np.percentile(reference, 99)
    rows, columns = np.indices(reference.shape)
    discs = {}
    for number in rng.permutation(len(KINDS)):
        if free.any():
            row, column = np.argwhere(free)[rng.choice(np.count_nonzero(free))]
            distance = np.hypot(rows - row, columns - column)
            discs[KINDS[number]] = distance <= KINDS[number][0] / 2
            free &= distance > 2 * _CLEARANCE
    return discs


def recovered_contrast(
    models: Mapping[str, Reconstructor],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None = None,
    denoise: bool = False,
) -> dict[str, dict[str, float]]:
    """For each model and kind of lesion: the change in its image inside the lesion, over the true change."""
    chosen = slices.spread(_SLICES)
    shares: dict[str, dict[tuple[int, float], list[float]]] = {name: {kind: [] for kind in KINDS} for name in models}
    for index in track(range(len(chosen)), "Lesions"):
        healthy = cases.make_case(chosen, index, masks, noise_db)
        discs = place_lesions(healthy.reference, np.random.default_rng(index))
        if not discs:
            continue
        gain = 1 + center_fit(np.sum([contrast * disc for (_, contrast), disc in discs.items()], 0), healthy.mask.shape)
        acquired = healthy.kspace.any(0) if healthy.measured else True
        ill = dataclasses.replace(healthy, kspace=fftc(ifftc(healthy.kspace) * gain.astype(np.float32)) * acquired)
        for name, model in models.items():
            without, within = cases.solve(model, [healthy, ill], denoise)
            for kind, disc in discs.items():
                shares[name][kind].append(
                    float((within - without)[disc].sum() / (kind[1] * healthy.reference[disc].sum()))
                )
    if not any(next(iter(shares.values())).values()):
        raise InputError("no slice has enough tissue to hold a lesion; evaluate without --lesions")
    return {
        name: {
            f"{size} px, {contrast:+.0%}": float(np.mean(found)) for (size, contrast), found in kinds.items() if found
        }
        for name, kinds in shares.items()
    }
