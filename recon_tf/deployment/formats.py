"""Exports a trained model, and checks the export against it before keeping it."""

import dataclasses
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.fourier import fftc
from recon_tf.evaluation.cases import USUAL_MASK
from recon_tf.methods import outside
from recon_tf.methods.trained import Trained
from recon_tf.registry import get_recipe, wrap
from recon_tf.runs.checkpoint import RECORD

Runner = Callable[[dict[str, np.ndarray]], np.ndarray]
# Of the image's peak: the largest error, or the r.m.s. error of a network in which rounding can change a choice.
_TOLERANCE, _RMS_TOLERANCE = 1e-4, 5e-3
_OPSET = 18
ONNX_FILE, OPENVINO_FILE = "model.onnx", "model.xml"
FILES = {
    "saved_model": (
        "saved_model.pb",
        "fingerprint.pb",
        "variables/",
        "variables/variables.index",
        f"{outside.EXTRAS}/",
        f"{outside.EXTRAS}/{RECORD}",
    ),
    "onnx": (ONNX_FILE,),
    "openvino": (OPENVINO_FILE, "model.bin"),
}


def import_extra(module: str, extra: str) -> Any:
    """A module from one of the package's optional extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this format needs {module}: install sara-vigu with its [{extra}] extra") from error


def _signature(model: Trained, output: str) -> Any:
    from recon_tf.methods import serving

    return serving.signature(lambda **inputs: {output: model.serve(**inputs)}, model.export_inputs)


def _save_saved_model(model: Trained, folder: Path) -> None:
    import tensorflow as tf

    from recon_tf.methods import serving

    module = tf.Module()
    module.weights = [variable.value for variable in model.network.weights]
    module.serve = _signature(model, "image")
    signatures = {"serving_default": module.serve}
    if not model.magnitude_only:
        signatures[outside.COIL_SIGNATURE] = serving.signature(model.server.function, outside.COIL_INPUTS)
    tf.saved_model.save(module, str(folder), signatures)
    dataclasses.replace(model.record, settings={}).write(folder / outside.EXTRAS)  # its mask, and whom it has seen


def _open_saved_model(folder: Path) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder))
    return lambda inputs: loaded.signatures["serving_default"](**inputs)["image"].numpy()


def _as_onnx(model: Trained, extra: str) -> bytes:
    from recon_tf.physics.fft import portable

    convert = import_extra("tf2onnx.convert", extra)
    function = _signature(model, "reconstruction")  # names are unique here
    # The runtimes optimise the graph themselves, and tf2onnx would take many minutes over it.
    with portable(), mock.patch("tf2onnx.optimizer.optimize_graph", lambda graph, *_, **__: graph):
        graph, _ = convert.from_function(function, function.input_signature, _OPSET)
    return graph.SerializeToString()


def _save_onnx(model: Trained, folder: Path) -> None:
    import_extra("onnxruntime", "onnx")
    files.write_bytes(folder / ONNX_FILE, _as_onnx(model, "onnx"))


def _open_onnx(folder: Path) -> Runner:
    session = import_extra("onnxruntime", "onnx").InferenceSession(folder / ONNX_FILE)
    return lambda inputs: session.run(None, inputs)[0]


def import_openvino() -> Any:
    """OpenVINO, with its telemetry off."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # or merely importing it reports to its makers
    return import_extra("openvino", "openvino")


def as_openvino(model: Trained) -> Any:
    """The model as an `openvino.Model`."""
    return import_openvino().Core().read_model(_as_onnx(model, "openvino"))


def write_openvino(graph: Any, folder: Path) -> None:
    """Saves an `openvino.Model` without rounding its weights."""
    import_openvino().save_model(graph, folder / OPENVINO_FILE, compress_to_fp16=False)


def _save_openvino(model: Trained, folder: Path) -> None:
    write_openvino(as_openvino(model), folder)


def _open_openvino(folder: Path) -> Runner:
    compiled = import_openvino().compile_model(folder / OPENVINO_FILE, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs: compiled(inputs)[0]


#: How each format is written, and how it is opened again.
FORMATS = {
    "saved_model": (_save_saved_model, _open_saved_model),
    "onnx": (_save_onnx, _open_onnx),
    "openvino": (_save_openvino, _open_openvino),
}


def open_export(folder: Path, kind: str) -> Runner:
    """An export, loaded by its format's own runtime."""
    return FORMATS[kind][1](folder)


def _check(model: Trained, run: Runner) -> None:
    from skimage.data import shepp_logan_phantom

    image = shepp_logan_phantom()[::4, 20:380:4].astype(np.float32)
    image += 0.05 * np.random.default_rng(0).random(image.shape, np.float32)
    images = np.stack([image, 3 * image[::-1]])[:, None]
    if not model.record.real_images:
        images = images * np.exp(2j * np.outer((1, -2), np.linspace(0, 1, image.shape[1])))[:, None]
    mask = USUAL_MASK.for_shape(image.shape)
    kspace = (fftc(images) * mask).astype(np.complex64)
    exact = wrap(model.network, model.record, training=True)  # all in float32
    expected = exact.reconstruct(kspace, mask, any_mask=True)
    errors = np.abs(run(model.served_inputs(kspace, mask))[..., 0] - expected) / expected.max()
    strict = get_recipe(model.record.model).continuous
    error, limit = (errors.max(), _TOLERANCE) if strict else (np.sqrt(np.mean(errors**2)), _RMS_TOLERANCE)
    if not error <= limit:
        raise InputError(f"the export differs from the model by {error:.2g} of the peak, so nothing was written")


def export_model(model: Trained, folder: Path, kind: str = "saved_model") -> None:
    """Writes `model` into `folder`, replacing any earlier export."""
    import tensorflow as tf

    with files.staged(folder) as scratch:
        FORMATS[kind][0](model, scratch)
        with tf.device("CPU:0"):  # a GPU rounds float32 products to TF32, by more than the tolerance
            _check(model, open_export(scratch, kind))
