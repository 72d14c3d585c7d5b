"""Adam in one fused update, Adam with gradient centralisation, and loss scaling over replicas."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from recon_tf.nn.layers import output_axis, sublayers
from recon_tf.physics.complex import Tensor


@keras.saving.register_keras_serializable("sara_vigu")
class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam as a single pass over each variable, with the papers' epsilon of 1e-8."""

    def __init__(self, learning_rate: float = 1e-3, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(learning_rate, epsilon=epsilon, **kwargs)

    def _distributed_tf_update_step(self, distribution: Any, grads_and_vars: Any, learning_rate: Tensor) -> None:
        """Works out once the scalars that all variables share. Keras hands them on in the learning rate's place."""
        step = tf.cast(self.iterations + 1, tf.float32)
        given = {"lr": learning_rate, "beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}
        scalars = {name: tf.cast(value, tf.float32) for name, value in given.items()}
        scalars |= {f"{beta}_power": scalars[beta] ** step for beta in ("beta1", "beta2")}
        super()._distributed_tf_update_step(distribution, grads_and_vars, scalars)

    def update_step(self, gradient: Tensor, variable: Any, scalars: dict[str, Tensor]) -> None:
        """Updates one variable and its two moments."""
        index = self._get_variable_index(variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            grad=tf.convert_to_tensor(gradient),
            **scalars,
        )


@keras.saving.register_keras_serializable("sara_vigu")
class CentralizedAdam(FusedAdam):
    """Adam with gradient centralisation (Yong et al., 2020).

    Each kernel's gradient loses its mean over all axes but the output channel's. That axis is the last, except in
    the kernels whose paths are in `transposed`: see `transposed_kernels`.
    """

    def __init__(self, learning_rate: float = 1e-3, transposed: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.transposed = tuple(transposed)

    def _centralized(self, gradient: Tensor, variable: keras.Variable) -> Tensor:
        if gradient is None or variable.name != "kernel":
            return gradient
        if variable.path in self.transposed:
            return gradient - tf.reduce_mean(gradient, (0, 1, 3), keepdims=True)
        return gradient - tf.reduce_mean(tf.reshape(gradient, (-1, variable.shape[-1])), 0)

    def apply(self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None) -> None:
        """Centralises the gradients, then takes Adam's step."""
        variables = trainable_variables or self._trainable_variables
        super().apply([self._centralized(*pair) for pair in zip(grads, variables, strict=True)], variables)

    def get_config(self) -> dict[str, Any]:
        """The arguments that rebuild this optimiser."""
        return {**super().get_config(), "transposed": list(self.transposed)}


class SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a float16 step that overflows on any replica. Keras's own looks only at the first."""

    def check_finite(self, grads: Sequence[Tensor]) -> Tensor:
        """Whether every replica's gradients are finite."""
        overflowed = 1 - tf.cast(super().check_finite(grads), tf.float32)
        return tf.distribute.get_replica_context().all_reduce("SUM", overflowed) == 0


def transposed_kernels(network: keras.Layer) -> list[str]:
    """The paths of the transposed convolutions' kernels in a built network."""
    return [layer.kernel.path for layer in sublayers(network) if output_axis(layer) != -1]
