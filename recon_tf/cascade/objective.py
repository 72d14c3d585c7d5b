"""What the cascades minimise, and with which optimiser. Batches are stacks of `examples`."""

import keras
from keras import ops

from recon_tf.cascade.network import Cascade
from recon_tf.physics.complex import Complex, Tensor, coil_sum, rss
from recon_tf.physics.fft import fft2c, ifft2c

Tensors = dict[str, Tensor]
_ERROR_FLOOR = 5e-6  # errors below about -53 dB of the peak stop mattering
_COMPLEX_WEIGHT, _DENOISED_WEIGHT = 0.15, 0.25


def make_optimizer(learning_rate: float) -> keras.Optimizer:
    """Muon, with Adam for the layers that give a stage's output."""
    return keras.optimizers.Muon(
        learning_rate, weight_decay=0.03, adam_weight_decay=None, exclude_layers=["out/"], momentum=0.9
    )


def _mean(planes: Tensor) -> Tensor:
    return ops.mean(planes, axis=(1, 2, 3))


def losses(network: Cascade, batch: Tensors, trajectory: bool) -> Tensors:
    """Each example's logarithms of squared errors."""
    given, kernels = (batch["gridded"], batch["kernels"]) if trajectory else (batch["kspace"], None)
    kept, own = network.solve(given, batch["mask"], batch["calibration"], kernels=kernels)
    if network.real:
        return {"log_error": ops.log(_mean(ops.square(kept.real - batch["clean"])) + _ERROR_FLOOR)}
    wanted = ifft2c(Complex.from_pairs(batch["kspace"]))
    error = ops.square(rss(kept) - rss(wanted)) + _COMPLEX_WEIGHT * coil_sum(kept.minus(wanted).power())
    denoised = _mean(ops.square(rss(own()) - batch["clean"]))
    return {
        "log_error": ops.log(_mean(error) + batch["unknown"] + _ERROR_FLOOR),
        "log_denoised_error": _DENOISED_WEIGHT * ops.log(denoised + _ERROR_FLOOR),
    }


def withheld_losses(network: Cascade, batch: Tensors) -> Tensors:
    """Each example's logarithm of the squared error on its measured samples outside the mask."""
    kept, _ = network.solve(batch["kspace"], batch["mask"], batch["calibration"])
    wanted = Complex.from_pairs(batch["kspace"])
    withheld = ops.sign(coil_sum(wanted.power())) * (1 - batch["mask"])
    error = _mean(withheld * coil_sum(fft2c(kept).minus(wanted).power())) / (_mean(withheld) + 1e-9)
    return {"log_withheld_error": ops.log(error + _ERROR_FLOOR)}
