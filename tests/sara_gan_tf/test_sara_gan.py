"""The paper's parts against NumPy and SciPy."""

import keras
import numpy as np
import pytest
import safetensors
import scipy.special
import tensorflow as tf
from scipy import ndimage
from skimage.transform import resize

import recon_tf
from recon_tf.evaluation.cost import count_macs, count_parameters
from recon_tf.nn.discriminator import Discriminator, cross_entropy
from recon_tf.nn.layers import SpectralNormalization, sublayers
from recon_tf.nn.vgg import Vgg16
from sara_gan_tf import augment, losses
from sara_gan_tf.attention import SelfAttention
from sara_gan_tf.generator import Generator
from tests import helpers
from tests.references import numpy_vgg

RNG = np.random.default_rng(0)
RESULT, REFERENCE = np.float32(RNG.random((2, 3, 32, 32, 1)))


def test_pixel_loss():
    ratios = [np.linalg.norm(2 * (a - b)) / np.linalg.norm(2 * b - 1) for a, b in zip(RESULT, REFERENCE, strict=True)]
    assert float(losses.pixel_loss(RESULT, REFERENCE)) == pytest.approx(np.mean(ratios), rel=1e-5)


def test_frequency_loss_uses_the_unnormalised_transform():
    ours, theirs = (np.abs(np.fft.fft2(images[..., 0])) for images in (RESULT, REFERENCE))
    assert float(losses.frequency_loss(RESULT, REFERENCE, 32)) == pytest.approx(np.mean((ours - theirs) ** 2), rel=1e-4)


def test_perceptual_loss(vgg):
    ours, theirs = (
        numpy_vgg(resize(image[0, ..., 0], (30, 30), order=1, mode="edge", anti_aliasing=False))[1][3]
        for image in (RESULT, REFERENCE)
    )
    expected = losses.CAFFE_FEATURE_POWER * np.mean((ours - theirs) ** 2)
    assert float(losses.perceptual_loss(RESULT[:1], REFERENCE[:1], vgg)) == pytest.approx(expected, rel=1e-3)
    assert float(losses.perceptual_loss(RESULT, RESULT, vgg)) == pytest.approx(0, abs=1e-6)


def test_other_weights_do_not_pass_for_vgg(tmp_path):
    safetensors.numpy.save_file({"features.0.weight": np.zeros(3)}, tmp_path / "other")
    with pytest.raises(ValueError, match="does not hold the weights"):
        Vgg16(tmp_path / "other")


def test_relativistic_and_plain_adversarial_losses():
    real, fake = np.float32(RNG.normal(1, 2, (2, 5, 1)))
    d_real, d_fake = scipy.special.expit(real - fake.mean()), scipy.special.expit(fake - real.mean())
    assert float(losses.relativistic_loss(real, fake)) == pytest.approx(
        -np.mean(np.log(d_real) + np.log(1 - d_fake)), 1e-5
    )
    assert float(losses.relativistic_loss(fake, real)) == pytest.approx(
        -np.mean(np.log(d_fake) + np.log(1 - d_real)), 1e-5
    )
    assert float(cross_entropy(fake, real=False)) == pytest.approx(-np.log(1 - scipy.special.expit(fake)).mean(), 1e-5)


def test_attention_follows_equations_1_to_7():
    layer, x = SelfAttention(16, spectral=False), np.float32(RNG.standard_normal((2, 3, 5, 16)))
    np.testing.assert_array_equal(layer(x), x)
    layer.gamma.assign(0.7)
    f, g, h, v = (part.linear.kernel.numpy() for part in (layer.f, layer.g, layer.h, layer.v))
    for ours, nodes in zip(np.reshape(layer(x), (2, 15, 16)), x.reshape(2, 15, 16), strict=True):
        for j, node in enumerate(nodes):
            beta = scipy.special.softmax([(other @ f) @ (node @ g) for other in nodes])
            np.testing.assert_allclose(ours[j], 0.7 * (beta @ (nodes @ h)) @ v + node, atol=1e-4)


@pytest.mark.parametrize(("attention", "spectral", "wrapped"), [(True, True, 24), (False, True, 20), (True, False, 0)])
def test_the_generator_starts_as_the_identity(attention, spectral, wrapped):
    generator = Generator(2, 7, attention, spectral)
    np.testing.assert_array_equal(generator(RESULT[:, :29], training=True), RESULT[:, :29])
    assert sum(isinstance(layer, SpectralNormalization) for layer in sublayers(generator)) == wrapped


def test_the_discriminator_is_dagans():
    network = Discriminator(spectral=False)
    assert network(np.zeros((1, 256, 256, 1), np.float32)).shape == (1, 1)
    assert sum(isinstance(layer, keras.layers.Conv2D) for layer in sublayers(network)) == 11
    assert count_parameters(network) == 48_141_633
    assert count_macs(network) / 1e9 == pytest.approx(2.756, abs=1e-3)


@pytest.mark.parametrize(("flags", "bounded"), [({}, True), ({"discriminator_norm": True}, False)])
def test_sara_gans_discriminator_has_a_bounded_slope(dataset, flags, bounded):
    learner = helpers.learner_of("sara_gan", dataset, discriminator_width=4, **flags)
    images = tf.constant(0.5 + 1e-3 * RESULT)
    with tf.GradientTape() as tape:
        tape.watch(images)
        logit = learner.logits(images)[0][0]
    # A kernel of norm 1 stretches by at most its size over its stride, and the input is doubled.
    assert (0 < np.linalg.norm(tape.gradient(logit, images)) <= 2 * 2**6 * (1 + 3 * 3)) == bounded


def test_the_augmentation_is_one_resampling_that_keeps_fine_detail():
    def ripples(rows, columns):  # at 0.4 cycles a pixel, where bilinear interpolation keeps 57% of the amplitude
        return np.exp(-(rows**2 + columns**2) / 150) * (0.5 + 0.4 * np.cos(2 * np.pi * 0.4 * columns))

    drawn = {name: np.float32(value)[None] for name, value in augment.draw_parameters(RNG, 64, 20).items()}
    offsets = np.indices((64, 64)) - 31.5
    source = np.tensordot(drawn["affine"][0], [*offsets, np.ones((64, 64))], 1)
    source += np.asarray(augment.elastic_field(drawn["elastic"], 64))[0]
    warped = augment.augment(np.float32(ripples(*offsets))[None, ..., None], **drawn)[0, ..., 0]
    np.testing.assert_allclose(warped, ripples(*source) ** drawn["gamma"].item(), atol=0.04)


def test_a_run_on_strips_keeps_the_norm_statistics_of_whole_slices(fit, dataset, tmp_path):
    run = fit("sara_gan", tmp_path, max_steps=2, strip_rows=8, augment=False, adversarial_weight=0)
    network, slices = recon_tf.load(run).network, dataset.splits["train"]
    kspace = helpers.numpy_fft([slices[n] for n in range(4)]) * helpers.MASK.for_shape((32, 32))
    images = np.float32(np.abs(helpers.numpy_fft(kspace.conj())))[..., None]
    features = np.asarray(network.down[1].spectral(network.down[0](2 * images - 1)))
    np.testing.assert_allclose(network.down[1].norm.moving_mean, features.mean((0, 1, 2)), atol=1e-4)
    np.testing.assert_allclose(network.down[1].norm.moving_variance, features.var((0, 1, 2)), rtol=1e-3)
    np.testing.assert_allclose(network(images), network(images, training=True), atol=1e-5)


def test_the_elastic_field_is_the_papers_blurred_noise():
    noise = RNG.uniform(-1, 1, (256, 256))
    theirs = 765 * ndimage.gaussian_filter(noise, 25.5, mode="constant")
    coarse = np.float32(noise.reshape(32, 8, 32, 8).mean((1, 3)))
    assert np.std(np.asarray(augment.elastic_field(coarse, 256)) - theirs) < 0.15 * theirs.std()
    assert augment.draw_parameters(RNG, 256, 20)["elastic"].std() == pytest.approx(coarse.std(), rel=0.1)


def test_the_ranges_are_the_papers():
    affines = np.array([augment.draw_parameters(RNG, 256, 20)["affine"] for _ in range(400)])
    assert np.mean(np.linalg.det(affines[:, :, :2]) < 0) == pytest.approx(0.5, abs=0.1)
    assert np.degrees(np.abs(np.arctan(affines[:, 1, 0] / affines[:, 0, 0]))).max() == pytest.approx(20, abs=0.5)
    zooms = np.linalg.norm(affines[:, :, :2], axis=1)
    assert (zooms.min(), zooms.max()) == pytest.approx((0.9, 1.1), abs=0.01)
    assert np.linalg.norm(affines[:, :, 2], axis=1).max() == pytest.approx(25.6 * np.sqrt(2), rel=0.1)
