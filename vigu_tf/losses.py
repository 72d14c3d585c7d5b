"""ViGU's losses (equations 4 to 7), in the form that its lineage's code has, on `(slice, row, column, 1)` images."""

from keras import ops

from recon_tf.nn.vgg import Vgg16
from recon_tf.physics.complex import Complex, Tensor
from recon_tf.physics.fft import fft2c

IMAGE_WEIGHT, FREQUENCY_WEIGHT = 15.0, 0.1
_EPSILON = 1e-9
_TAP_WEIGHTS = (0.1, 0.1, 1.0, 1.0, 1.0)


def charbonnier(error: Tensor) -> Tensor:
    """Equation 4, as a mean over elements."""
    return ops.mean(ops.sqrt(ops.square(error) + _EPSILON))


def frequency_loss(result: Tensor, reference: Tensor, size: int) -> Tensor:
    """Equation 5, on the real and imaginary parts of each slice's unnormalised `size` x `size` FFT."""
    error = fft2c(Complex.from_real((result - reference)[..., 0])).scaled(float(size))
    return (charbonnier(error.real) + charbonnier(error.imag)) / 2


def perceptual_loss(result: Tensor, reference: Tensor, vgg: Vgg16) -> Tensor:
    """Equation 6: mean absolute differences at the last convolution of each VGG block, before its ReLU."""
    taps = zip(_TAP_WEIGHTS, vgg(result), vgg(ops.stop_gradient(reference)), strict=True)
    return sum(weight * ops.mean(ops.cast(ops.abs(ours - theirs), "float32")) for weight, ours, theirs in taps)
