"""A whole evaluation, from flags to its report or its saved inputs."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_prep import command, outputs, people
from data_prep.command import option
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.slice_set import SliceSet
from data_prep.slicing import Slicing
from data_prep.splits import SPLITS
from recon_tf.evaluation import entrants
from recon_tf.evaluation.entrants import Entrant
from recon_tf.evaluation.mask_list import MaskList
from recon_tf.plugins import import_plugins
from recon_tf.registry import default_model
from recon_tf.runs import checkpoint

if TYPE_CHECKING:
    from recon_tf.evaluation.scoring import Results

log = logging.getLogger(__name__)
Rows = dict[str, list[Entrant]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What to score, and on what."""

    model: tuple[str, ...] = option("[LABEL=]M: a run folder, a SavedModel or a method's name. Repeats.", ())
    reconstructions: tuple[str, ...] = option("LABEL=DIR: another program's results for --save_inputs. Repeats.", ())
    plugin: tuple[str, ...] = option("The Python file or module that registers your own network. Repeats.", ())
    data_dir: Path | None = option("Scans, or the output of prepare. Without it, the embedded sample.", None)
    output_dir: Path | None = option("Where the report goes.", None)
    save_inputs: Path | None = option("A folder for the undersampled cases, as fastMRI-style .h5 files.", None)
    scores: str | None = option("The printed table's columns, such as psnr,nmse; by default psnr,ssim.", None)
    split: str = option("The split to score, if the data has splits.", "test", choices=SPLITS)
    max_slices: int | None = option("Score only this many slices, evenly spread.", None, least=1)
    noise_db: float | None = option("Add noise this many dB below the signal, before undersampling.", None, least=0)
    magnitudes: bool = option("Simulate from measured scans' magnitude images, as the papers do.", False)
    denoise: bool = option("Score each method's own image, in place of the one that keeps every sample.", False)
    any_mask: bool = option("Let a model that was trained for one mask take another kind or rate.", False)
    inside: bool = option("Score only the pixels inside the object, and not the background's noise.", False)
    per_volume: bool = option("Also score by fastMRI's per-volume protocol.", False)
    lesions: bool = option("Also report how much of small inserted lesions' contrast each model recovers.", False)
    uncertainty: bool = option("Also report how well each model's estimated error matches its true one.", False)
    fid: bool = option("Also compute the Fréchet Inception distance.", False)
    inception_weights: Path | None = option("model.safetensors of timm/inception_v3.tv_in1k, for use offline.", None)
    overwrite: bool = option("Replace files in the output folders that this command did not write.", False)
    order: tuple[str, ...] = ()

    @property
    def scored(self) -> bool:
        """False if only the inputs are wanted."""
        return bool(self.output_dir or not self.save_inputs)

    def entrants(self) -> list[Entrant]:
        """The models and the stored results, as they came."""
        parsed = {
            "model": map(entrants.from_model_flag, self.model),
            "reconstructions": map(entrants.from_results_flag, self.reconstructions),
        }
        return [next(parsed[name]) for name in self.order if name in parsed]


FLAGS = (Options, MaskList, Slicing, ReadOptions)


def _columns(options: Options) -> list[str]:
    from recon_tf.evaluation.printed import SCORES, USUAL_SCORES

    if options.scores is None:
        return [*USUAL_SCORES, *["fid"] * options.fid]
    chosen = list(dict.fromkeys(options.scores.lower().replace(",", " ").split()))
    if not chosen or set(chosen) - set(SCORES):
        raise InputError(f"--scores is {options.scores!r}; choose from {', '.join(SCORES)}")
    return chosen


def _unseen(slices: SliceSet, rows: Rows) -> SliceSet:
    from recon_tf.evaluation import scoring

    seen = {name: {mark for one in row if one.record for mark in one.record.seen} for name, row in rows.items()}
    return scoring.unseen(slices, seen)


def _save_inputs(
    options: Options, folder: Path, slices: SliceSet, masks: Sequence[MaskSource], inputs: outputs.Inputs
) -> None:
    from recon_tf.evaluation import saved_inputs

    scans = [scan for one in masks for scan in saved_inputs.by_scan(slices, one, options.noise_db)]
    names = [scan.file_name for scan in scans]
    output = outputs.Output(folder, inputs, options.overwrite)
    with output.staged("save_inputs", names, whole_folder=False, source=None) as scratch:  # a name fixes its content
        saved_inputs.save(scans, scratch)
    people.write_key(folder, slices.entries)
    log.info(
        "Wrote %d files to %s. Save each one's images under its stem in another folder, and give that folder as "
        "--reconstructions LABEL=DIR, with the same data and mask flags.",
        len(scans),
        folder,
    )


def _score(options: Options, rows: Rows, slices: SliceSet, masks: Sequence[MaskSource]) -> list[Results]:
    from recon_tf.evaluation import error_check, fid, lesions, saved_inputs, scoring
    from recon_tf.evaluation.stored_results import StoredResults

    load = functools.cache(Entrant.load)

    def method(row: list[Entrant], mask: MaskSource) -> scoring.Method:
        if not row[0].stored:
            return load(entrants.for_mask(row, mask))
        folders = [one.folder for one in row if one.folder]
        return StoredResults(row[0].name, folders, saved_inputs.by_scan(slices, mask, options.noise_db))

    every = {mask: {name: method(row, mask) for name, row in rows.items()} for mask in masks}  # faults come first
    for mask, models in () if options.any_mask else every.items():
        scoring.check_masks(models, slices, mask)
    found, labels = [], entrants.short_names(rows)
    for mask, models in every.items():
        collectors: list[scoring.Collector] = [scoring.PerVolume()] if options.per_volume else []
        collectors += [fid.Fid(options.inception_weights)] if options.fid or "fid" in _columns(options) else []
        results = scoring.score(models, slices, mask, options.noise_db, collectors, options.denoise, options.inside)
        for key, check in {"lesions": lesions.recovered_contrast, "uncertainty": error_check.check}.items():
            if getattr(options, key):
                checked = check(scoring.solvers(models), slices, mask, options.noise_db, options.denoise)
                for name, figures in checked.items():
                    results.extras[name][key] = figures
        results.labels = labels
        found.append(results)
    return found


def _rows_and_slices(options: Options, listed: list[Entrant], slicing: dict, reading: dict) -> tuple[Rows, SliceSet]:
    from data_prep.dataset import open_dataset

    slices = open_dataset(options.data_dir, (options.split,), slicing, reading).splits[options.split]
    slices = slices.as_magnitudes() if options.magnitudes else slices
    if options.scored and not listed:
        listed = [entrants.from_model_flag(default_model(real=not slices.measured(0)))]
    rows = entrants.as_rows(listed)
    return rows, (_unseen(slices, rows) if options.split == "test" else slices).spread(options.max_slices)


def _check_places(options: Options) -> None:
    if options.output_dir and (options.output_dir / checkpoint.RECORD).exists():
        raise InputError(f"{options.output_dir} is a run folder, which has its own report; choose another --output_dir")
    if options.save_inputs and outputs.Inputs([options.data_dir]).near(options.save_inputs / "scan.h5"):
        raise InputError(
            f"{options.save_inputs} is inside the data, where its files would pass for scans; choose another"
        )


def run(flags: dict, mask: dict, slicing: dict, reading: dict, given: Sequence[tuple[str, Any]] = ()) -> dict[str, Any]:
    """Does what the flags ask, with the `given` labels and methods too. Returns the summary, if anything was scored."""
    from recon_tf.evaluation import report, summary

    options, masks = Options(**flags), MaskList(**mask).sources()
    columns, every_flag = _columns(options), (flags, mask, slicing, reading, {"given": [name for name, _ in given]})
    _check_places(options)
    import_plugins(*options.plugin)
    listed = [*(entrants.from_source(*pair) for pair in given), *options.entrants()]
    reads = [*mask.get("mask_file", ()), *(path for one in listed for path in one.files)]
    with contextlib.ExitStack() as stack:
        if options.output_dir:
            scratch = stack.enter_context(outputs.claim(options.output_dir, report.FILES, *every_flag, reads=reads))
        rows, slices = _rows_and_slices(options, listed, slicing, reading)
        for one in masks:
            one.for_shape(slices[0].shape[-2:])
        if options.save_inputs:
            _save_inputs(options, options.save_inputs, slices, masks, outputs.inputs_of(*every_flag, more=reads))
        if not options.scored:
            return {}
        results = _score(options, rows, slices, masks)
        log.info("%s", "\n".join(map(summary.overview, results)))
        if options.output_dir:
            report.write(results, scratch, columns)
            people.write_key(options.output_dir, slices.entries)
    if options.output_dir:
        log.info("Report: %s", options.output_dir / report.REPORT)
    return summary.combined(list(map(summary.summarize, results)))


def compare(models: Mapping[str, Any], **options: Any) -> dict[str, Any]:
    """Scores methods as the command does, and returns the content of `summary.json`.

    Args:
        models: By label: what `load` takes or returns, or a function with the arguments and result of `reconstruct`.
            A list holds one run for each mask.
        options: The command's flags, with a list for one that repeats. Without `output_dir`, nothing is written.
    """
    flags, mask, slicing, reading = command.parse_options(FLAGS, options)
    return run(flags, mask, slicing, reading, command.each_value(models))
