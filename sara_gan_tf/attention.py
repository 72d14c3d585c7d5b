"""Self-attention over all positions of a feature map (equations 1 to 7)."""

from keras import layers, ops

from recon_tf.nn.layers import Unit
from recon_tf.physics.complex import Tensor


class SelfAttention(layers.Layer):
    """y = gamma * v(sum_i beta_ji h(x_i)) + x, where beta_ji is the softmax over i of f(x_i) . g(x_j)."""

    def __init__(self, channels: int, spectral: bool = True, name: str = "attention") -> None:
        super().__init__(name=name)
        self.f, self.g, self.h, self.v = (
            Unit(layers.Dense(width, use_bias=False), label, spectral=spectral)
            for label, width in zip("fghv", (channels // 8, channels // 8, channels, channels), strict=True)
        )

    def build(self, shape: Tensor) -> None:
        """Starts gamma at zero, so that the layer starts as the identity."""
        self.gamma = self.add_weight((), "zeros", name="gamma")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        """`(slice, row, column, channel)` in and out."""
        nodes = ops.reshape(x, (ops.shape(x)[0], -1, x.shape[-1]))
        f, g, h = (projection(nodes, training=training) for projection in (self.f, self.g, self.h))
        beta = ops.softmax(ops.matmul(g, ops.swapaxes(f, 1, 2)), axis=-1)
        return x + self.gamma * ops.reshape(self.v(ops.matmul(beta, h), training=training), ops.shape(x))
