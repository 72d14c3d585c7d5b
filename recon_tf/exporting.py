"""Exports a trained model, and checks the export against it before keeping it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.fourier import fftc
from data_prep.masks import make_mask
from recon_tf.trained import Trained

Runner = Callable[[list[np.ndarray]], np.ndarray]
_TOLERANCE = 1e-4  # of the image's peak


def _saved_model(model: Trained, folder: Path) -> Runner:
    import tensorflow as tf

    from recon_tf import serving

    peak = model.record["input_peak"]
    specs, serve = serving.input_specs(peak), serving.serving_function(model.network, peak)
    module = tf.Module()
    module.weights = [variable.value for variable in model.network.weights]
    module.serve = tf.function(lambda *inputs: {"image": serve(*inputs)}, specs, autograph=False)
    tf.saved_model.save(module, str(folder), {"serving_default": module.serve})
    loaded = tf.saved_model.load(str(folder))
    names = [spec.name for spec in specs]
    return lambda inputs: loaded.signatures["serving_default"](**dict(zip(names, inputs, strict=True)))["image"].numpy()


FORMATS = {"saved_model": _saved_model}


def _check(model: Trained, run: Runner) -> None:
    from skimage.data import shepp_logan_phantom

    image = shepp_logan_phantom()[::4, 20:380:4].astype(np.float32)
    image += 0.05 * np.random.default_rng(0).random(image.shape, np.float32)
    mask = make_mask("gauss1d", 30, image.shape)
    kspace = fftc(np.stack([image, 3 * image[::-1]]))[:, None] * mask
    expected = model.reconstruct(kspace, mask)
    error = np.abs(run(model.served_inputs(kspace, mask))[..., 0] - expected).max() / expected.max()
    if not error <= _TOLERANCE:
        raise InputError(f"the export differs from the model by {error:.2g} of the peak, so nothing was written")


def export_model(model: Trained, folder: Path, kind: str = "saved_model") -> None:
    """Writes `model` into `folder`, replacing what is there."""
    with files.staged(folder) as scratch:
        _check(model, FORMATS[kind](model, scratch))
