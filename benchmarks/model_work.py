"""What the speed benchmark times inside a process: inference, training, augmentation and exported models."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import bart
from data_prep.dataset import open_dataset
from data_prep.fourier import center_fit, fftc
from recon_tf import registry
from recon_tf.cascade import simulator
from recon_tf.deployment import formats, int8
from recon_tf.evaluation.cases import USUAL_MASK
from recon_tf.methods.trained import Trained
from recon_tf.training.settings import Settings

_SLICES, _BATCH = 4, 2


@dataclasses.dataclass(frozen=True)
class Work:
    """A call to time, its slices and multiply-accumulates, and the peak memory (KiB) of any processes it has run.

    `bart` does one such slice with BART.
    """

    call: Callable[[], Any]
    slices: float = 1
    macs: float = 0
    warm_ups: int = 2
    rounds: int = 5
    bart: Callable[[], Any] | None = None
    peaks: list[int] = dataclasses.field(default_factory=list)


def _kspace(count: int = _SLICES) -> tuple[np.ndarray, np.ndarray]:
    slices, mask = open_dataset(None, ("val",)).splits["val"], USUAL_MASK.for_shape((256, 256))
    return np.stack([fftc(slices[n % len(slices)])[None] for n in range(count)]) * mask, mask


def scanned(count: int, coils: int, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Simulated k-space with every fourth line and 24 central ones, and that mask."""
    sample, rng = open_dataset(None, ("val",)).splits["val"], np.random.default_rng(0)
    mask = center_fit(np.ones((shape[0], 24), bool), shape) | (np.arange(shape[1]) % 4 == 0)
    scans = (simulator.simulate(sample[n], shape, coils, rng) for n in range(count))
    return np.complex64([(signal + 0.1 * noise) * mask for signal, noise in scans]), mask


def _untrained(name: str) -> Trained:
    network, rng = registry.build_network(registry.new_record(name)), np.random.default_rng(0)
    for variable in network.trainable_variables:  # TensorFlow would optimise weights that are all zero out of the graph
        variable.assign(variable + rng.random(variable.shape, np.float32) / 1000)
    return registry.wrap(network, registry.new_record(name))


def inference(name: str, _: Path) -> Work:
    """`reconstruct` with random weights, once its graph is made."""
    model = _untrained(name)
    count = 1 if name in ("swinmr", "vigu2", "vigu2_gan") else model.batch_samples // 256**2
    model.expect(math.inf)
    return Work(functools.partial(model.reconstruct, *_kspace(count)), count, count * model.cost()["gmacs"] * 1e9)


def cold(name: str, _: Path) -> Work:
    """The first 32 slices after loading."""
    model = _untrained(name)
    call = functools.partial(model.reconstruct, *_kspace(32))
    return Work(call, 32, 32 * model.cost()["gmacs"] * 1e9, warm_ups=0, rounds=1)


def coils(name: str, count: int, _: Path) -> Work:
    """A method on several coils, warm, beside `bart ecalib` and `pics` at their defaults."""
    model, (kspace, mask) = registry.load(name), scanned(2, count, (256, 256))
    model.expect(math.inf)

    def theirs() -> None:
        bart.run("pics -l1 -r 0.003", kspace[0], bart.run("ecalib -m1", kspace[0], cache=False), cache=False)

    return Work(functools.partial(model.reconstruct, kspace, mask), len(kspace), warm_ups=1, rounds=3, bart=theirs)


def _learner(name: str, **flags: Any) -> Any:
    from recon_tf.training import cluster, stepper

    flags = {"batch_size": _BATCH, "strip_rows": 0, "perceptual_weight": 0} | flags
    settings, slices = Settings(**{**registry.get_recipe(name).defaults, **flags}), open_dataset(None).splits["train"]
    return stepper.make_learner(registry.new_record(name), settings, slices, USUAL_MASK, cluster.join("auto"))


def training(name: str, _: Path, **flags: Any) -> Work:
    """Steps as the trainer takes them, but all of the kind that updates every network. MACs are the graph's own."""
    import tensorflow as tf

    from recon_tf.evaluation import cost
    from recon_tf.training import cluster, stepper

    strips = {"strip_rows": 16} if name == "swinmr" else {}  # a whole slice's activations would not fit in memory
    learner = _learner(name, **strips | flags)
    phase, draw, count = learner.phase(0), learner.draw, learner.settings.batch_size
    learner.phase = lambda _: phase
    learner.draw = draw if learner.fixed_shapes else lambda _, numbers: draw(0, numbers)
    first = draw(0, range(count))
    graph = tf.function(lambda batch: learner.step(batch, phase), autograph=False).get_concrete_function(
        {key: tf.TensorSpec(array.shape) for key, array in first.items()}
    )
    steps = stepper.steps(learner, cluster.join("auto"))
    pixels = count * np.prod(learner.patch_shape()) if learner.fixed_shapes else first["clean"].size
    return Work(functools.partial(next, steps), pixels / 256**2, cost.graph_macs(graph))


def feeding(name: str, _: Path) -> Work:
    """Drawing a batch, which in training runs beside the step."""
    learner, numbers = _learner(name, adversarial_weight=0), iter(range(1000))
    return Work(lambda: [learner.draw(next(numbers), range(_BATCH)) for _ in range(8)], 8 * _BATCH)


def augmentation(_: Path) -> Work:
    """The paper's warps of a batch of 16, with the drawing of their random numbers."""
    import tensorflow as tf

    from sara_gan_tf import augment

    learner, warp = _learner("sara_gan", adversarial_weight=0), tf.function(augment.augment, autograph=False)
    names = ("image", "affine", "elastic", "gamma")
    return Work(lambda: warp(*map(learner.draw(0, range(16)).get, names)).numpy(), 16)


def exported(kind: str, name: str, folder: Path) -> Work:
    """A shipped model's export, run by that format's own runtime."""
    model = registry.load_trained(name)
    if kind == "int8":
        int8.export_int8(model, open_dataset(None), folder / name)
    else:
        formats.export_model(model, folder / name, kind)
    run = formats.open_export(folder / name, "openvino" if kind == "int8" else kind)
    run = functools.partial(run, model.served_inputs(*_kspace()))
    return Work(run, _SLICES, _SLICES * model.cost()["gmacs"] * 1e9)


WORK: dict[str, Callable[[Path], Work]] = {
    **{
        f"{kind.__name__} {name}": functools.partial(kind, name)
        for kind in (inference, cold, training)
        for name in registry.MODELS
    },
    "training sara_gan, VGG, batch 8": functools.partial(training, "sara_gan", batch_size=8, perceptual_weight=0.0025),
    "training vigu4, recompute": functools.partial(training, "vigu4", recompute=True),
    **{f"feeding {name}": functools.partial(feeding, name) for name in ("sara_gan", "vigu4", "cascade")},
    "augmentation": augmentation,
    **{
        f"{count} coils {name}": functools.partial(coils, name, count)
        for count in (8, 32)
        for name in ("cascade", "sense", "grappa", "l1_wavelet")
    },
    **{
        f"{kind} {name}": functools.partial(exported, kind, name)
        for kind in formats.FORMATS
        for name in ("cascade", "sara_gan_gauss1d_30")
    },
    "int8 sara_gan_gauss1d_30": functools.partial(exported, "int8", "sara_gan_gauss1d_30"),
}
