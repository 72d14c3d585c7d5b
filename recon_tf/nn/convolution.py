"""Zero-padded convolutions of `(slice, row, column, channel)` images, as matrix products where that is better.

On a CPU, a convolution rearranges its kernel on every call. Deep in a U-Net, with millions of weights and few pixels,
that takes several times as long as the arithmetic.
"""

import math

from keras import ops

from recon_tf.physics.complex import Tensor

_LARGE_KERNEL = 4_000_000


def _by_patches(x: Tensor, kernel: Tensor) -> Tensor:
    """Stride 2, for sizes 2 to 4: each patch lies within two neighbouring 2x2 blocks in each direction."""
    size, _, inputs, outputs = kernel.shape
    count, *plane, _ = ops.shape(x)
    margins = [((size - 2 + length % 2) // 2, 2 + length % 2) for length in plane]
    rows, columns = ((length + 1) // 2 for length in plane)
    x = ops.pad(x, [(0, 0), *((before, total - before) for before, total in margins), (0, 0)])
    x = ops.reshape(x, (count, rows + 1, 2, columns + 1, 2 * inputs))
    parts = list(enumerate((2, size - 2)))  # ops.slice, since the gradient of x[...] is several times slower
    x = ops.concatenate([ops.slice(x, (0, n, 0, 0, 0), (-1, rows, taps, -1, -1)) for n, taps in parts], 2)
    x = ops.concatenate([ops.slice(x, (0, 0, 0, n, 0), (-1, -1, -1, columns, taps * inputs)) for n, taps in parts], 4)
    patches = ops.reshape(ops.swapaxes(x, 2, 3), (-1, size * size * inputs))
    return ops.reshape(ops.matmul(patches, ops.reshape(kernel, (-1, outputs))), (count, rows, columns, outputs))


def convolve(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """With a `(size, size, inputs, outputs)` kernel."""
    # Striding over a single column, oneDNN leaves part of a bfloat16 kernel's gradient unwritten.
    if stride == 2 and 2 <= kernel.shape[0] <= 4 and (math.prod(kernel.shape) > _LARGE_KERNEL or x.shape[2] == 1):
        return _by_patches(x, kernel)
    return ops.conv(x, kernel, stride, "same")


def _overlap_added(patches: Tensor, halves: int, along: int) -> Tensor:
    """Adds the first half of axis `halves` to the second half of the previous pixel's, on axis `along`."""
    first, second = (
        ops.pad(half, [margins if axis == along else (0, 0) for axis in range(5)])
        for half, margins in zip(ops.split(patches, 2, halves), ((0, 1), (1, 0)), strict=True)
    )
    return first + second


def convolve_transposed(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """With a `(size, size, outputs, inputs)` kernel. A large one is the left factor, and so is never transposed."""
    size, _, outputs, inputs = kernel.shape
    if (size, stride) != (4, 2) or math.prod(kernel.shape) <= _LARGE_KERNEL:
        return ops.conv_transpose(x, kernel, stride, "same")
    count, rows, columns, _ = ops.shape(x)
    patches = ops.matmul(ops.reshape(kernel, (-1, inputs)), ops.transpose(ops.reshape(x, (-1, inputs))))
    blocks = _overlap_added(_overlap_added(ops.reshape(patches, (4, 4, -1, rows, columns)), 0, 3), 1, 4)
    blocks = ops.reshape(
        ops.transpose(ops.reshape(blocks, (4 * outputs, -1))), (count, rows + 1, columns + 1, 4 * outputs)
    )
    return ops.depth_to_space(blocks, 2)[:, 1:-1, 1:-1]
