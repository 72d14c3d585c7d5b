"""Exports a trained model, and checks the export against it before keeping it."""

import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.fourier import fftc
from data_prep.masks import make_mask
from recon_tf.trained import Trained

Runner = Callable[[dict[str, np.ndarray]], np.ndarray]
_TOLERANCE = 1e-4  # of the image's peak
_OPSET = 18
ONNX_FILE, OPENVINO_FILE = "model.onnx", "model.xml"


def _extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this format needs {module}: install sara-vigu with its [{extra}] extra") from error


def _save_saved_model(model: Trained, folder: Path) -> None:
    import tensorflow as tf

    from recon_tf import serving

    module = tf.Module()
    module.weights = [variable.value for variable in model.network.weights]
    module.serve = serving.signature(model.network, model.record["input_peak"])
    tf.saved_model.save(module, str(folder), {"serving_default": module.serve})


def _open_saved_model(folder: Path) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder))
    return lambda inputs: loaded.signatures["serving_default"](**inputs)["image"].numpy()


def _as_onnx(model: Trained, extra: str) -> bytes:
    from recon_tf import physics, serving

    convert = _extra("tf2onnx.convert", extra)
    function = serving.signature(model.network, model.record["input_peak"], "reconstruction")  # names are unique here
    with physics.by_matrices():
        graph, _ = convert.from_function(function, function.input_signature, _OPSET)
    return graph.SerializeToString()


def _save_onnx(model: Trained, folder: Path) -> None:
    _extra("onnxruntime", "onnx")
    files.write_bytes(folder / ONNX_FILE, _as_onnx(model, "onnx"))


def _open_onnx(folder: Path) -> Runner:
    session = _extra("onnxruntime", "onnx").InferenceSession(folder / ONNX_FILE)
    return lambda inputs: session.run(None, inputs)[0]


def _openvino() -> Any:
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # or merely importing it reports to its makers
    return _extra("openvino", "openvino")


def _save_openvino(model: Trained, folder: Path) -> None:
    openvino = _openvino()
    graph = openvino.Core().read_model(_as_onnx(model, "openvino"))
    openvino.save_model(graph, folder / OPENVINO_FILE, compress_to_fp16=False)


def _open_openvino(folder: Path) -> Runner:
    compiled = _openvino().compile_model(folder / OPENVINO_FILE, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs: compiled(inputs)[0]


#: How each format is written, and how it is opened again.
FORMATS = {
    "saved_model": (_save_saved_model, _open_saved_model),
    "onnx": (_save_onnx, _open_onnx),
    "openvino": (_save_openvino, _open_openvino),
}


def _check(model: Trained, run: Runner) -> None:
    from skimage.data import shepp_logan_phantom

    image = shepp_logan_phantom()[::4, 20:380:4].astype(np.float32)
    image += 0.05 * np.random.default_rng(0).random(image.shape, np.float32)
    images = np.stack([image, 3 * image[::-1]])[:, None]
    if not model.record["real_images"]:
        images = images * np.exp(2j * np.outer((1, -2), np.linspace(0, 1, image.shape[1])))[:, None]
    mask = make_mask("gauss1d", 30, image.shape)
    kspace = (fftc(images) * mask).astype(np.complex64)
    expected = model.reconstruct(kspace, mask)
    error = np.abs(run(model.served_inputs(kspace, mask))[..., 0] - expected).max() / expected.max()
    if not error <= _TOLERANCE:
        raise InputError(f"the export differs from the model by {error:.2g} of the peak, so nothing was written")


def export_model(model: Trained, folder: Path, kind: str = "saved_model") -> None:
    """Writes `model` into `folder`, replacing what is there."""
    save, reopen = FORMATS[kind]
    with files.staged(folder) as scratch:
        save(model, scratch)
        _check(model, reopen(scratch))
