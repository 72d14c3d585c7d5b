"""How far the estimated error is off on scans simulated from validation slices, and the gain that corrects it."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import recon_tf
from data_prep import command
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc
from data_prep.masks import make_mask
from data_prep.slice_set import SliceSet
from recon_tf import registry
from recon_tf.cascade import anatomy, patterns, simulator
from recon_tf.evaluation import error_check, tables
from recon_tf.evaluation.cases import USUAL_MASK, Case
from recon_tf.methods import uncertainty
from recon_tf.methods.base import zero_filled

_COILS, _SIDES, _LINE_SHARE = (4, 8, 2, 1, 4, 8, 16, 1), (96, 128, 160), 0.7


@dataclasses.dataclass(frozen=True)
class Options:
    """What to calibrate, and on what."""

    model: tuple[str, ...] = option("A method. Repeats.", ("cascade",))
    data_dir: Path | None = option("Images with a val split. Without it, the embedded sample.", None)
    cases: int = option("How many scans are simulated.", 48, least=2)


def simulated(slices: SliceSet, count: int, model: str) -> Iterator[Case]:
    """Scans with the coils, noise and masks of the cascade's training, as far as `model` can take them."""
    record = registry.find_record(model)
    for number in range(count):
        rng, coils = np.random.default_rng(number), _COILS[number % len(_COILS)]
        image, lines = slices[int(rng.integers(len(slices)))], rng.random() < _LINE_SHARE
        if record and record.real_images:
            mask = make_mask("gauss1d" if lines else "gauss2d", rng.uniform(10, 50), image.shape, number)
            yield Case(fftc(image)[None], USUAL_MASK.for_shape(image.shape) if record.mask else mask, image)
        elif coils > 1 or model not in ("sense", "grappa"):
            shape = (side := int(rng.choice(_SIDES)) if coils < 16 else _SIDES[0], side)
            kspace = np.add(*simulator.simulate(anatomy.varied_anatomy(image, rng), shape, coils, rng))
            mask = patterns.random_mask(shape, lines, coils, rng)
            if model == "grappa":
                mask = np.broadcast_to(np.arange(side) % rng.integers(2, 5) == 0, shape)
                mask = mask | (np.abs(np.arange(side) - side // 2) < 12)
            yield Case(kspace, mask, zero_filled(kspace))


def main(flags: dict) -> None:
    """Prints each method's agreement with the gain in use, and the gain that would leave it no bias."""
    options, rows = Options(**flags), []
    slices = open_dataset(options.data_dir, ("val",)).splits["val"]
    for name in options.model:
        model, cases = recon_tf.load(name), list(simulated(slices, options.cases, name))
        model.expect(math.inf)
        solutions = zip(model.solve(case.measurement() for case in cases), cases, strict=True)
        found = error_check.agreement([error_check.match(model, one, case.reference) for one, case in solutions])
        row = {error_check.HEADINGS[key]: f"{value:.2f}" for key, value in found.items()}
        best = f"{uncertainty.GAIN_DB - found['bias_db']:.1f}"
        rows.append({"Method": name, "Cases": len(cases)} | row | {"GAIN_DB with no bias": best})
    print(tables.as_markdown(rows))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
