"""Scores models against zero-filling on fully sampled scans, and writes report.html, slices.csv and summary.json."""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, outputs, people
from data_prep.command import option
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.slicing import Slicing
from data_prep.splits import SPLITS
from recon_tf.registry import ZERO_FILLED, default_model, find_record, load
from recon_tf.runs import checkpoint

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What to score, and on what."""

    model: tuple[str, ...] = option("A run folder, a shipped model or a classical method; repeat it to compare.", ())
    data_dir: Path | None = option("Scans, or the output of prepare. Without it, the embedded sample.", None)
    output_dir: Path = option("Where the report goes.")
    split: str = option("The split to score, if the data has splits.", "test", choices=SPLITS)
    max_slices: int | None = option("Score only this many slices, evenly spread.", None, least=1)
    noise_db: float | None = option("Add noise this many dB below the signal, before undersampling.", None, least=0)
    magnitudes: bool = option("Simulate from measured scans' magnitude images, as the papers do.", False)
    denoise: bool = option("Score each method's own image, in place of the one that keeps every sample.", False)
    inside: bool = option("Score only the pixels inside the object, and not the background's noise.", False)
    per_volume: bool = option("Also score by fastMRI's per-volume protocol.", False)
    lesions: bool = option("Also report how much of small inserted lesions' contrast each model recovers.", False)
    fid: bool = option("Also compute the Fréchet Inception distance.", False)
    inception_weights: Path | None = option("model.safetensors of timm/inception_v3.tv_in1k, for use offline.", None)
    overwrite: bool = option("Replace files in --output_dir that this command did not write.", False)


def _seen(model: str) -> frozenset[str]:
    return record.seen if (record := find_record(model)) else frozenset()


def _evaluate(options: Options, masks: MaskSource, slicing: dict, reading: dict, scratch: Path) -> str:
    from data_prep.dataset import open_dataset
    from recon_tf.evaluation import fid, lesions, report, scoring

    seen = {name: _seen(name) for name in options.model}
    slices = open_dataset(options.data_dir, (options.split,), slicing, reading).splits[options.split]
    slices = slices.as_magnitudes() if options.magnitudes else slices
    if not seen:
        default = default_model(real=not slices.measured(0))
        seen = {default: _seen(default)}
    slices = (scoring.unseen(slices, seen) if options.split == "test" else slices).spread(options.max_slices)
    masks.for_shape(slices[0].shape[-2:])
    models = {name: load(name) for name in dict.fromkeys((ZERO_FILLED, *seen))}
    collectors: list[scoring.Collector] = [scoring.PerVolume()] if options.per_volume else []
    collectors += [fid.Fid(options.inception_weights)] if options.fid else []
    results = scoring.score(models, slices, masks, options.noise_db, collectors, options.denoise, options.inside)
    if options.lesions:
        recovered = lesions.recovered_contrast(models, slices, masks, options.noise_db, options.denoise)
        for name, shares in recovered.items():
            results.extras[name]["lesions"] = shares
    report.write(results, scratch)
    people.write_key(options.output_dir, slices.entries)
    return report.overview(results)


def main(flags: dict, mask: dict, slicing: dict, reading: dict) -> None:
    """Evaluates, and prints the means."""
    from recon_tf.evaluation import report

    options, masks = Options(**flags), MaskSource(**mask)
    if (options.output_dir / checkpoint.RECORD).exists():
        raise InputError(f"{options.output_dir} is a run folder, which has its own report; choose another --output_dir")
    models = checkpoint.model_files(*options.model)
    with outputs.claim(options.output_dir, report.FILES, flags, mask, slicing, reading, reads=models) as scratch:
        overview = _evaluate(options, masks, slicing, reading, scratch)
    log.info("%s\nReport: %s", overview, options.output_dir / report.REPORT)


FLAGS = (Options, MaskSource, Slicing, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
