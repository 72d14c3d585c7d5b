import numpy as np
import pytest
import tensorflow as tf

from recon_tf.runs import checkpoint
from sara_gan_tf.baselines import wasserstein


def test_the_gradient_penalty_of_a_quadratic_critic():
    real, fake = np.float32(np.random.default_rng(0).random((2, 3, 4, 5, 1)))
    mix = np.float32([0.2, 0.5, 1]).reshape(3, 1, 1, 1)
    penalty = wasserstein.gradient_penalty(
        lambda x: tf.reduce_sum((2 * x - 1) ** 2, (1, 2, 3)), tf.constant(real), fake, mix
    )
    slopes = 2 * (2 * (mix * real + (1 - mix) * fake) - 1)
    assert float(penalty) == pytest.approx(np.mean((np.linalg.norm(slopes.reshape(3, -1), axis=1) - 1) ** 2), rel=1e-5)


def test_only_the_critic_is_clipped_and_it_takes_five_steps_to_one(fit, tmp_path):
    with checkpoint.open_arrays(fit("dawgan", tmp_path, max_steps=6) / checkpoint.STATE) as state:
        assert np.abs(state.get_tensor("discriminator/layer3/linear/kernel")).max() == np.float32(0.01)
        assert np.abs(state.get_tensor("generator/down3/linear/kernel")).max() > 0.015
        assert [state.get_tensor(f"{name}_optimizer/0") for name in ("discriminator", "generator")] == [6, 2]


def test_the_penalty_of_a_critic_that_slices_has_the_same_gradient_under_xla():
    weight, images = tf.Variable(2.0), tf.constant(np.random.default_rng(0).random((2, 4, 4, 1), np.float32))

    def critic(x):
        return weight * tf.slice(x, (0, 1, 2, 0), (-1, 2, 2, 1)) ** 2

    def gradient():
        with tf.GradientTape() as tape:
            penalty = wasserstein.gradient_penalty(critic, images, 0.0, 1.0)
        return tape.gradient(penalty, weight)

    assert float(tf.function(gradient, jit_compile=True)()) == pytest.approx(float(gradient()), rel=1e-5)
