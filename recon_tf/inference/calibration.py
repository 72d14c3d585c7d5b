"""Multi-coil scans that skip the centre of k-space, where coil maps come from."""

import numpy as np

from data_prep import sampling
from data_prep.errors import InputError
from data_prep.fourier import center_fit
from data_prep.scans import KspaceScan
from recon_tf.startup import import_tensorflow

_CENTER_SHARE, _ITERATIONS, _MOST_FRAMES = 0.1, 30, 16


def has_center(mask: np.ndarray) -> bool:
    """Whether the zero frequency and its neighbours are all sampled."""
    return bool(center_fit(mask, (min(3, mask.shape[0]), min(3, mask.shape[1]))).all())


def reference_lines(scan: KspaceScan, number: int) -> np.ndarray:
    """`(coil, row, column)` k-space for a slice's maps: the reference scan, or else the mean of neighbouring frames."""
    if scan.calibration is not None and (lines := scan.calibration[number : number + 1][0]).any():
        return lines
    same_place = range(number % (step := scan.kspace.shape[0] // scan.frames), scan.kspace.shape[0], step)
    frames = np.concatenate(
        [scan.kspace[n : n + 1] for n in sorted(same_place, key=lambda n: abs(n - number))[:_MOST_FRAMES]]
    )
    return frames.sum(0) / np.maximum(sampling.measured_mask(frames).sum(0, dtype=np.float32), 1)


def fill_center(kspace: np.ndarray, mask: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A slice's k-space and mask, with the central tenth filled in by SENSE with maps from `reference`."""
    known = sampling.measured_mask(reference[None])[0]
    if not has_center(known):
        raise InputError(
            "the centre of k-space is not fully sampled and there is no reference scan, so coil maps are unknown"
        )
    import_tensorflow()
    from scipy.sparse import linalg

    from recon_tf.physics.coil_maps import coil_maps
    from recon_tf.physics.complex import Complex
    from recon_tf.physics.fft import fft2c
    from recon_tf.physics.operators import Encoding

    scale, shape = np.abs(kspace).max() / np.sqrt(mask.size), (1, 1, *mask.shape)
    maps = coil_maps(
        Complex.from_array(reference[None] / np.abs(reference).max() * np.sqrt(mask.size)), np.float32(known)
    )
    encoding = Encoding(mask.astype(np.float32), maps)

    def normal(image: np.ndarray) -> np.ndarray:
        return encoding.normal(Complex.from_array(image.reshape(shape))).to_array().ravel()

    start = encoding.adjoint(Complex.from_array(kspace[None] / scale)).to_array().ravel()
    image, _ = linalg.cg(
        linalg.LinearOperator((mask.size,) * 2, normal, dtype=np.complex64), start, rtol=1e-3, maxiter=_ITERATIONS
    )
    predicted = fft2c(encoding.expand(Complex.from_array(image.reshape(shape)))).to_array()[0] * scale
    lines = [
        size if (mask == mask.take([0], axis)).all() else max(3, round(_CENTER_SHARE * size))
        for axis, size in enumerate(mask.shape)
    ]
    filled = mask | center_fit(np.ones(lines, bool), mask.shape)
    return np.where(mask, kspace, predicted * filled).astype(np.complex64), filled
