"""The Fréchet Inception distance between the references and each model's images."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from recon_tf.evaluation.scoring import Results, Solved
from recon_tf.runs.checkpoint import open_arrays
from recon_tf.startup import import_tensorflow

log = logging.getLogger(__name__)
INCEPTION = "timm/inception_v3.tv_in1k"
_SIZE, _FEATURES = 299, 2048


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between Gaussians fitted to two `(image, feature)` arrays.

    The trace of (C1 C2)^1/2 is the sum of the singular values of R1 R2', for any factors C = R' R. That needs no
    matrix root, and stays exact when there are fewer images than features.
    """
    roots = [np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1)).R for x in (first.astype(float), second.astype(float))]
    shift = np.square(first.mean(0, dtype=float) - second.mean(0, dtype=float)).sum()
    return float(
        shift + sum(np.square(root).sum() for root in roots) - 2 * np.linalg.norm(roots[0] @ roots[1].T, "nuc")
    )


def load_inception(weights: Path) -> Any:
    """Keras's Inception v3 with torchvision's weights: `(image, 299, 299, 3)` in [-1, 1] to 2048 features."""
    import keras

    network = keras.applications.InceptionV3(include_top=False, weights=None, pooling="avg")

    def in_order_made(kind: type) -> list[Any]:
        found = [layer for layer in network.layers if isinstance(layer, kind)]
        return sorted(found, key=lambda layer: (len(layer.name), layer.name))

    pairs = list(zip(in_order_made(keras.layers.Conv2D), in_order_made(keras.layers.BatchNormalization), strict=True))
    with open_arrays(weights) as file:
        names = [key.removesuffix(".conv.weight") for key in file.keys() if key.endswith(".conv.weight")]  # noqa: SIM118
        # Alphabetical order is the order of making, except that a 5x5 branch comes before the 3x3 one.
        names = sorted(
            (name for name in names if name.startswith(("Conv", "Mixed"))), key=lambda n: n.replace("5x5", "2x2")
        )
        if len(names) != len(pairs):
            raise InputError(f"{weights} does not hold the weights of {INCEPTION}")
        for name, (conv, norm) in zip(names, pairs, strict=True):
            gamma, *rest = (
                file.get_tensor(f"{name}.bn.{part}") for part in ("weight", "bias", "running_mean", "running_var")
            )
            conv.set_weights([file.get_tensor(f"{name}.conv.weight").transpose(2, 3, 1, 0) * gamma])
            norm.set_weights([rest[0], rest[1] * gamma, rest[2]])  # Keras's norm has no scale of its own
    return network


class Fid:
    """Collects features of images clipped to the reference slice's range and rounded to 8 bits."""

    def __init__(self, weights: Path | None = None) -> None:
        import_tensorflow()
        from recon_tf.nn.vgg import fetch

        self._network = load_inception(weights or fetch(INCEPTION, "inception_weights"))
        self._features: list[np.ndarray] = []

    def add(self, solved: Solved) -> None:
        """Adds the features of the reference and of each model's image."""
        from keras import ops

        images = np.stack([solved.case.reference, *solved.images.values()]) / solved.case.reference.max()
        grey = ops.image.resize(np.round(255 * images.clip(0, 1))[..., None], (_SIZE, _SIZE)) / 127.5 - 1
        self._features.append(self._network.predict_on_batch(ops.repeat(grey, 3, axis=-1)))

    def finish(self, results: Results) -> None:
        """Adds each model's `fid`, and a note on how to read it."""
        count = len(self._features)
        if count < 2:
            raise InputError("FID needs at least two slices")
        references, *others = np.stack(self._features, axis=1)
        for name, features in zip(results.models, others, strict=True):
            results.extras[name]["fid"] = frechet_distance(references, features)
        results.about["fid"] = (
            f"Features of {INCEPTION}, not pytorch-fid's weights, so published values do not compare."
        )
        if count < _FEATURES:
            results.about["fid"] += (
                f" {count} images are too few for {_FEATURES} features: compare only within this table."
            )
        log.info("FID: %s", results.about["fid"])
