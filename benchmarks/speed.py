"""Speed as efficiency: a model's FLOP/s over this machine's ceiling, timed in turn with it. Run it when idle."""

import dataclasses
import logging
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from data_prep import command, make_mask
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc
from data_prep.mask_source import MaskSource
from recon_tf import registry, trained
from recon_tf.training.settings import Settings

log = logging.getLogger(__name__)
REFERENCE_CEILING = 275e9  # FLOP/s of the machine on which the peers were timed
_CEILING_FLOP = 2 * 8 * 9 * 64 * 64 * 4 * 64 * 64


@dataclasses.dataclass(frozen=True)
class Options:
    """What to time."""

    model: tuple[str, ...] = option("A model's name; repeat it for several. Peak memory is the process's so far.")
    work: str = option("What to time.", "inference", choices=("inference", "training", "bart", "augmentation"))
    slices: int = option("Slices in each timed call or training step.", 4, least=1)
    perceptual_weight: float = option("Above 0, a training step includes VGG (its FLOPs are not counted).", 0.0)
    rounds: int = option("Timed rounds; the median is reported.", 5, least=1)


def _seconds(work: Callable[[], Any], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def ceiling() -> Callable[[], float]:
    """A function that measures the FLOP/s of eight 3x3 convolutions with ReLU, 64 channels wide, on 4x64x64."""
    import tensorflow as tf

    images, kernels = tf.random.normal((4, 64, 64, 64)), [tf.random.normal((3, 3, 64, 64)) / 24 for _ in range(8)]

    @tf.function(autograph=False)
    def convolve(x: Any) -> Any:
        for kernel in kernels:
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
        return x

    convolve(images)
    return lambda: _CEILING_FLOP / _seconds(lambda: convolve(images).numpy(), 5)


def _work(name: str, options: Options) -> tuple[Callable[[], Any], float]:
    """The call to time, and the FLOPs of one slice in it. Weights are random."""
    recipe = registry.get_recipe(name)
    import tensorflow as tf

    from benchmarks import bart
    from recon_tf import serving
    from recon_tf.evaluation.cost import count_macs

    record = {
        "model": name,
        "network": recipe.config,
        "input_peak": recipe.input_peak,
        "real_images": recipe.real_images,
    }
    slices, mask = open_dataset(None, ("val",)).splits["val"], make_mask("gauss1d", 30)
    kspace = np.stack([fftc(slices[n % len(slices)])[None] for n in range(options.slices)]) * mask
    if options.work == "bart":
        return lambda: [bart.pics(one, "-R W:3:0:0.003", cache=False) for one in kspace], 0
    network = serving.build_network(record)
    rng = np.random.default_rng(0)
    for variable in network.trainable_variables:  # TensorFlow would optimise weights that are all zero out of the graph
        variable.assign(variable + rng.uniform(0, 1e-3, variable.shape).astype(np.float32))
    flop = 2.0 * count_macs(network, recipe.input_peak is None)
    if options.work == "inference":
        model = trained.wrap(network, record)
        return lambda: model.reconstruct(kspace, mask), flop
    flags = {"batch_size": options.slices, "strip_rows": 0, "perceptual_weight": options.perceptual_weight}
    learner = recipe.learner(network, Settings(**{**recipe.defaults, **flags}), slices, MaskSource("gauss1d", 30))
    batch = {key: tf.constant(value) for key, value in learner.draw(0, range(options.slices)).items()}
    if options.work == "augmentation":
        pair = tf.function(lambda batch: learner.make_pair(batch)[1], autograph=False)
        return lambda: pair(batch).numpy(), 0
    step = tf.function(lambda batch: learner.step(batch, learner.phase(0)), autograph=False)
    return lambda: [float(loss) for loss in step(batch).values()], 3 * flop


def main(flags: dict) -> None:
    """Prints one line for each model."""
    options = Options(**flags)
    for name in options.model:
        work, flop = _work(name, options)
        measure = ceiling()
        first, _ = _seconds(work), work()
        rounds = [(measure(), _seconds(work) / options.slices) for _ in range(options.rounds)]
        best, seconds = (statistics.median(values) for values in zip(*rounds, strict=True))
        flop_time = statistics.median(rate * taken for rate, taken in rounds)
        log.info(
            "%s %s: %.4f s a slice at a ceiling of %.0f GFLOP/s (%.4f s at 275), efficiency %.0f%%, "
            "first call %.1f s, peak memory %.2f GB",
            *(name, options.work, seconds, best / 1e9, flop_time / REFERENCE_CEILING, 100 * flop / flop_time),
            *(first, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9),
        )


if __name__ == "__main__":
    command.run(__doc__, main, Options)
