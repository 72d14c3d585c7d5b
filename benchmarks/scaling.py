"""What a papers' model loses when its input is scaled without the reference, on 48 validation slices."""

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


def main(flags: dict) -> None:
    """Prints the mean PSNR both ways."""
    options = Options(**flags)
    model, mask = load_trained(options.model), np.load(checkpoint.find_model(options.model) / checkpoint.MASK)
    slices, scores = open_dataset(options.data_dir, ("val",)).splits["val"].spread(48), []
    by_slice = registry.MODELS[model.record.model].startswith("vigu")
    for number in range(len(slices)):
        image = slices[number] / (slices[number].max() if by_slice else 1)
        kspace = fftc(image)[None, None] * mask
        as_trained = np.maximum(model.network(zero_filled(kspace)[..., None])[0, ..., 0], 0)
        scores.append((psnr(image, as_trained), psnr(image, model.reconstruct(kspace, mask)[0])))
    log.info("Scaled by the reference: %.2f dB. Without it: %.2f dB.", *np.mean(scores, axis=0))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
