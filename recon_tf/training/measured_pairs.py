"""Training pairs for a network of magnitudes, made from measured k-space exactly as its tests are."""

import numpy as np

from data_prep.fourier import center_fit
from data_prep.masks import Shape, keeps_columns
from data_prep.slice_set import SliceSet
from recon_tf.evaluation.cases import Case
from recon_tf.methods.base import zero_filled


def canvas(slices: SliceSet) -> Shape:
    """The least shape that holds every scan's image. A discriminator takes one size, so smaller ones are padded."""
    rows, columns = np.max([entry.image_shape for entry in slices.entries], axis=0).tolist()
    return rows, columns


def scaled_pair(case: Case, shape: Shape, peak: float) -> np.ndarray:
    """`(2, row, column, 1)`: the coils' zero-filled root sum of squares, which peaks at `peak`, and the reference."""
    aliased = zero_filled(case.measurement().kspace)
    pair = np.stack([center_fit(aliased, case.reference.shape), case.reference])
    return center_fit(pair * (peak / max(aliased.max(), 1e-12)), shape)[..., None]


def mirrored(pair: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pair, flipped in a way that leaves the mask as it is: by half a turn, or under whole columns either way."""
    rows, columns = rng.choice((1, -1), 2)
    return pair[:, ::rows, :: columns if keeps_columns(mask) else rows]
