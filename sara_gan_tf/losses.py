"""SARA-GAN's losses (equations 11 to 18), on `(slice, row, column, 1)` images in [0, 1].

The paper writes half sums of squares but takes its weights from DAGAN, so the content terms are DAGAN's.
"""

from keras import ops

from recon_tf.nn.vgg import Vgg16
from recon_tf.physics.complex import Complex, Tensor
from recon_tf.physics.fft import fft2c

PIXEL_WEIGHT, FREQUENCY_WEIGHT = 15.0, 0.1
# The paper's 0.0025 was set for Caffe's VGG16, whose features are far larger than those of torchvision's.
CAFFE_FEATURE_POWER = 250.0
_VGG_SCALE = 244 / 256


def pixel_loss(result: Tensor, reference: Tensor) -> Tensor:
    """Equation 14, as ||result - reference|| / ||reference|| per slice on the [-1, 1] scale."""
    error, signal = (ops.sum(ops.square(x), axis=(1, 2, 3)) for x in (2 * (result - reference), 2 * reference - 1))
    return ops.mean(ops.sqrt(error / signal + 1e-12))


def frequency_loss(result: Tensor, reference: Tensor, size: int) -> Tensor:
    """Equation 15: the mean squared difference of k-space magnitudes, for a `size` x `size` unnormalised FFT."""
    ours, theirs = (fft2c(Complex.from_real(images[..., 0])).magnitude() for images in (result, reference))
    return size**2 * ops.mean(ops.square(ours - theirs))


def perceptual_loss(result: Tensor, reference: Tensor, vgg: Vgg16) -> Tensor:
    """Equation 16: the mean squared difference after VGG16's fourth pooling, at the scale that makes 256 pixels 244."""
    shape = tuple(max(1, round(side * _VGG_SCALE)) for side in result.shape[1:3])

    def features(images: Tensor) -> Tensor:
        return ops.cast(vgg.pool(vgg(ops.image.resize(images, shape), blocks=4)[-1]), "float32")

    return CAFFE_FEATURE_POWER * ops.mean(ops.square(features(result) - ops.stop_gradient(features(reference))))


def relativistic_loss(favoured: Tensor, other: Tensor) -> Tensor:
    """Equations 11 to 13 on logits: low when each `favoured` logit is above the `other` ones' mean, and conversely.

    The discriminator favours real images, and the generator its own. The means are over all replicas.
    """
    means, _ = ops.moments(ops.stack([ops.ravel(favoured), ops.ravel(other)]), [1], synchronized=True)
    return ops.mean(ops.softplus(means[1] - favoured)) + ops.mean(ops.softplus(other - means[0]))
