"""Weights trained on ImageNet, and the VGG16 features that the papers' losses use."""

from pathlib import Path

import numpy as np
from keras import ops

from data_prep.errors import InputError
from recon_tf.physics.complex import Tensor
from recon_tf.runs.checkpoint import open_arrays

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_FILE, _LONGEST_WAIT_SECONDS = "model.safetensors", 86_400
VGG16 = "timm/vgg16.tv_in1k"
# torchvision's layer numbers, block by block
_VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def fetch(repository: str, flag: str) -> Path:
    """A model's weights from the local cache, or else from huggingface.co."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    limits = huggingface_hub.constants  # its HTTP client overflows on a timeout that is meant as "never"
    limits.HF_HUB_ETAG_TIMEOUT = min(limits.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    huggingface_hub.logging.set_verbosity_error()
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE))
    except Exception as error:
        raise InputError(
            f"cannot download {repository} from huggingface.co ({type(error).__name__}); "
            f"fetch its {_FILE} elsewhere and pass it as --{flag}"
        ) from error


def _imagenet_input(images: Tensor) -> Tensor:
    """Grey `(slice, row, column, 1)` images in [0, 1] to torchvision's three normalised channels."""
    return (images - _MEAN) / _DEVIATION


class Vgg16:
    """VGG16's fixed convolutions."""

    def __init__(self, weights: Path | None = None, dtype: str = "float32") -> None:
        weights, self.dtype = weights or fetch(VGG16, "vgg_weights"), dtype
        with open_arrays(weights) as file:
            if "features.28.weight" not in file.keys() or "features.1.weight" in file.keys():  # noqa: SIM118
                raise InputError(f"{weights} does not hold the weights of {VGG16}")
            self._blocks = [[self._layer(file, number) for number in block] for block in _VGG_BLOCKS]

    def _layer(self, file: Tensor, number: int) -> tuple[Tensor, Tensor]:
        kernel = file.get_tensor(f"features.{number}.weight").transpose(2, 3, 1, 0)
        return ops.cast(kernel, self.dtype), ops.cast(file.get_tensor(f"features.{number}.bias"), self.dtype)

    @staticmethod
    def pool(features: Tensor) -> Tensor:
        """The ReLU and pooling that end a block. Odd sizes are padded."""
        return ops.max_pool(ops.relu(features), 2, padding="same")

    def __call__(self, images: Tensor, blocks: int = 5) -> list[Tensor]:
        """The last convolution of each of the first `blocks` blocks, before its ReLU, for grey images in [0, 1]."""
        taps: list[Tensor] = []
        for block in self._blocks[:blocks]:
            x = self.pool(taps[-1]) if taps else ops.cast(_imagenet_input(images), self.dtype)
            for depth, (kernel, bias) in enumerate(block):
                x = ops.add(ops.conv(ops.relu(x) if depth else x, kernel, padding="same"), bias)
            taps.append(x)
        return taps
