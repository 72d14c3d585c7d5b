import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from recon_tf.nn.layers import Folded, SpectralNormalization, Unit, conv, prelu
from recon_tf.training.fused_norm import fused_batch_norm
from recon_tf.training.optimizers import CentralizedAdam, FusedAdam, transposed_kernels

IMAGES = np.random.default_rng(0).standard_normal((4, 6, 8, 3)).astype(np.float32)
KINDS = {
    "dense": lambda: layers.Dense(5, bias_initializer="ones"),
    "conv": lambda: conv(5, 3, 2, bias_initializer="ones"),
    "transposed": lambda: conv(5, 4, 2, transposed=True, bias_initializer="ones"),
}


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.mark.parametrize("kind", KINDS)
def test_spectral_normalisation_is_w_over_sigma_with_its_gradient(kind):
    layer, plain = KINDS[kind](), KINDS[kind]()
    wrapper = SpectralNormalization(layer)
    wrapper(IMAGES), plain(IMAGES)
    kernel = layer.kernel.numpy()
    for _ in range(200):
        wrapper.iterate()
    outputs_last = kernel.swapaxes(-1, -2) if kind == "transposed" else kernel
    left, values, right = np.linalg.svd(outputs_last.reshape(-1, 5))
    slope = np.outer(left[:, 0], right[0]).reshape(outputs_last.shape)
    slope = slope.swapaxes(-1, -2) if kind == "transposed" else slope
    plain.kernel.assign(kernel / values[0])

    def loss_and_gradient(call, variable):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(call(IMAGES)))
        return float(loss), tape.gradient(loss, variable).numpy()

    vector = wrapper.v.numpy()
    (ours, gradient), (theirs, outer) = loss_and_gradient(wrapper, layer.kernel), loss_and_gradient(plain, plain.kernel)
    assert ours == pytest.approx(theirs, rel=1e-4)
    expected = (outer - np.sum(outer * kernel) / values[0] * slope) / values[0]
    np.testing.assert_allclose(gradient, expected, atol=1e-3 * np.abs(expected).max())
    assert (layer.kernel.numpy() == kernel).all()
    assert (wrapper.v.numpy() == vector).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spectral", [False, True])
def test_folding_changes_nothing(kind, spectral):
    unit = Unit(KINDS[kind](), "unit", norm=True, spectral=spectral, activation=prelu())
    unit(IMAGES, training=True)
    unit.norm.set_weights(np.random.default_rng(1).uniform(0.5, 2, (4, 5)))
    unfolded = unit.activation(unit.norm((unit.spectral or unit.linear)(IMAGES), training=False))
    np.testing.assert_allclose(unit(IMAGES), unfolded, atol=1e-5)


def test_parts_of_a_batch_are_normalised_apart():
    unit = Unit(conv(5, 3), "unit", norm=True)
    np.testing.assert_allclose(unit(IMAGES, training=True, parts=2)[:2], unit(IMAGES[:2], training=True), atol=1e-5)


def numpy_adam(value, gradients, rate, beta):
    first = second = 0
    for step, gradient in enumerate(gradients, 1):
        first, second = beta * first + (1 - beta) * gradient, 0.999 * second + 0.001 * gradient**2
        value = value - rate * first / (1 - beta**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    return value


@pytest.mark.parametrize("centralized", [False, True])
def test_adam_and_gradient_centralisation_match_numpy(centralized):
    network = keras.Sequential([conv(4, 3), prelu(), conv(5, 2, 2, transposed=True), layers.Dense(2)])
    network(IMAGES)
    optimizer = (
        CentralizedAdam(0.01, transposed_kernels(network), beta_1=0.5) if centralized else FusedAdam(0.01, beta_1=0.5)
    )
    optimizer = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(optimizer))
    variables, rng = network.trainable_variables, np.random.default_rng(0)
    start = [variable.numpy() for variable in variables]
    gradients = [np.float32(rng.normal(1, 1, (3, *variable.shape))) for variable in variables]
    for step in range(3):
        optimizer.apply_gradients([(tf.constant(g[step]), v) for g, v in zip(gradients, variables, strict=True)])
    axes = [(1, 2, 3), None, None, (1, 2, 4), None, (1,), None]  # kernel, bias, slope, kernel, bias, kernel, bias
    for variable, value, gradient, axis in zip(variables, start, gradients, axes, strict=True):
        gradient = gradient - gradient.mean(axis, keepdims=True) if centralized and axis else gradient
        np.testing.assert_allclose(variable.numpy(), numpy_adam(value, gradient, 0.01, 0.5), atol=1e-4)


@pytest.mark.parametrize("shape", [IMAGES.shape, (-1, 3)])
def test_the_fused_norm_is_keras_norm(shape):
    found, x = [], tf.constant(3 * IMAGES.reshape(shape) + 1)
    for apply in (fused_batch_norm, lambda norm, x: norm(x, training=True)):
        norm = layers.BatchNormalization(momentum=0.9, gamma_initializer=keras.initializers.Constant(2))
        norm.build(x.shape)
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = apply(norm, x) ** 3
        found.append([result, *tape.gradient(result, [x, norm.gamma.value]), *norm.get_weights()])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def test_halved_kernels_are_close_and_leave_the_unit_exact_afterwards():
    unit = Unit(conv(128, 3), "unit", norm=True)
    exact = unit(x := np.float32(np.random.default_rng(0).normal(size=(1, 8, 8, 128)))).numpy()
    with Folded(unit, halved=True):
        assert 1e-4 < np.abs(unit(x) - exact).max() / np.abs(exact).max() < 1e-2
    np.testing.assert_array_equal(unit(x), exact)
