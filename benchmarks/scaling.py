"""What the scale of its input does to a papers' model, on 48 validation slices."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from data_prep import command
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc
from recon_tf import registry
from recon_tf.evaluation.metrics import psnr
from recon_tf.methods.base import zero_filled
from recon_tf.registry import load_trained
from recon_tf.runs import checkpoint

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """What to score."""

    model: str = option("A run folder or a shipped model.")
    data_dir: Path = option("Scans with a val split.")
    peak: tuple[float, ...] = option("Try this peak in place of the model's own; repeat it for several.", ())


def main(flags: dict) -> None:
    """Prints the mean PSNR with each fixed peak, and with the reference's scale."""
    options = Options(**flags)
    model, mask = load_trained(options.model), np.load(checkpoint.find_model(options.model) / checkpoint.MASK)
    slices = open_dataset(options.data_dir, ("val",)).splits["val"].spread(48)
    images = np.stack([slices[number] for number in range(len(slices))])
    if registry.MODELS[model.record.model].startswith("vigu"):
        images /= images.max((1, 2), keepdims=True)
    kspace = fftc(images)[:, None] * mask
    for peak in options.peak or (model.record.input_peak,):
        scaled = registry.wrap(model.network, dataclasses.replace(model.record, input_peak=peak))
        scores = [*map(psnr, images, scaled.reconstruct(kspace, mask), strict=True)]
        log.info("A peak of %g: %.2f dB.", peak, np.mean(scores))
    as_trained = (np.maximum(model.network(one[None, ..., None])[0, ..., 0], 0) for one in zero_filled(kspace))
    log.info("Scaled by the reference: %.2f dB.", np.mean([*map(psnr, images, as_trained, strict=True)]))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
