"""Plain NumPy versions of what the networks compute."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import safe_open
from skimage.measure import block_reduce

from recon_tf.nn import vgg


def numpy_vgg(image):
    """Each block's last convolution before its ReLU, and each block's pooled output, as `(channel, row, column)`."""
    x = (image - np.reshape([0.485, 0.456, 0.406], (3, 1, 1))) / np.reshape([0.229, 0.224, 0.225], (3, 1, 1))
    taps, pools, number = [], [], 0
    with safe_open(vgg.fetch(vgg.VGG16, ""), "np") as file:
        for depth in (2, 2, 3, 3, 3):
            for _ in range(depth):
                weight, bias = (file.get_tensor(f"features.{number}.{part}") for part in ("weight", "bias"))
                patches = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
                tap = np.tensordot(weight, patches, ((1, 2, 3), (0, 3, 4))) + bias[:, None, None]
                x, number = np.maximum(tap, 0), number + 2
            x, number = block_reduce(x, (1, 2, 2), np.max), number + 1
            taps.append(tap)
            pools.append(x)
    return taps, pools
