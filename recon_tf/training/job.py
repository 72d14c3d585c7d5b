"""A whole training job, from flags to scores and an exported model."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import command, files, people
from data_prep.dataset import Dataset, open_dataset
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.slice_set import SliceSet
from data_prep.slicing import Slicing
from recon_tf import registry
from recon_tf.evaluation.cases import USUAL_MASK
from recon_tf.plugins import import_plugins
from recon_tf.registry import ZERO_FILLED, load, load_trained
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.training import run_folder
from recon_tf.training.settings import Settings

log = logging.getLogger(__name__)
FLAGS = (Settings, MaskSource, Slicing, ReadOptions)
_LEAST_GAIN_DB = 0.01
_FINE_TUNING_RATE = 0.1  # a full rate would undo more than a short run can relearn
_NO_TEST = (
    "This run has no independent test: there are too few people, so it is scored on the withheld samples that chose "
    "its weights, from the scans that it learned from."
)


def _open(flags: dict[str, Any], slicing: dict | None, reading: dict | None) -> Dataset:
    undersampled = registry.get_recipe(flags["model"]).self_supervised and not flags.get("magnitudes")
    return open_dataset(flags.get("data_dir"), slicing=slicing, reading=reading, undersampled=undersampled)


def _log_data(
    settings: Settings, masks: MaskSource, splits: dict[str, SliceSet], record: RunRecord, folder: Path
) -> None:
    train, references = splits["train"], splits["train"].references()
    sampled = f"{masks} ({record.mask.achieved_rate}% sampled)" if record.mask else "masks of every kind"
    log.info("Training %s with %s, in %s", settings.model, sampled if references else "the scans' own masks", folder)
    if splits["test"]:
        log.info("Split by person: %s.", "; ".join(f"{name} {split}" for name, split in splits.items()))
    else:
        log.info("Too few people to split: %s train, and samples that training never sees validate.", train)
    if count := len(train) - len(references):
        log.info("Training is self-supervised on the %d undersampled slices, which have no reference.", count)
    if len(splits["val"].references()) < len(splits["val"]):
        log.info("Weights are chosen by the error on withheld samples, where a validation slice is undersampled.")


def _splits(settings: Settings, dataset: Dataset) -> dict[str, SliceSet]:
    return registry.get_recipe(settings.model).splits(dataset, settings.magnitudes)


def _run(settings: Settings, masks: MaskSource, dataset: Dataset, folder: Path, record: RunRecord) -> None:
    from recon_tf.training import cluster, loop, stepper

    team, splits = cluster.join(settings.strategy), _splits(settings, dataset)
    stepper.check_fit(settings, team)
    with team.watched():
        learner = stepper.make_learner(record, settings, splits["train"], masks, team)
        weights = checkpoint.named_weights(learner.network)
        if start := None if (folder / checkpoint.STATE).exists() else settings.init_from:
            checkpoint.restore(weights, checkpoint.find_model(start) / checkpoint.BEST)
        with run_folder.claimed(folder, record, settings, masks, dataset) if team.chief else contextlib.nullcontext():
            if team.chief and start:
                checkpoint.save_arrays(folder / checkpoint.START, checkpoint.values(weights), {})
            if team.chief:
                people.write_key(folder, dataset.entries)
            _log_data(settings, masks, splits, record, folder)
            log.info("%s", stepper.describe(learner, team))
            if team.replicas > 1:
                log.info("%d replicas; this is worker %d of %d.", team.replicas, team.worker + 1, team.workers)
            with files.writing(folder):
                loop.Trainer(learner, splits["val"], folder, record, team).run()


def _verdicts(folder: Path, gain: float, where: str) -> list[str]:
    """What the user must not miss, given the lead over zero-filling in dB."""
    verdicts = []
    if not checkpoint.load_notes(folder / checkpoint.BEST)["step"]:
        verdicts.append("Fine-tuning did not lower the validation error enough, so the starting weights are kept.")
    if gain < _LEAST_GAIN_DB:
        verdicts.append(
            f"This model is no better than zero-filling ({gain:+.2f} dB on {where}). "
            "Train it for longer, or on more data, before you use it."
        )
    return verdicts


def _finish(folder: Path, scratch: Path, masks: MaskSource, splits: dict[str, SliceSet]) -> list[str]:
    """Writes the report and the export into `scratch`. Returns the verdicts."""
    from recon_tf.deployment.formats import export_model
    from recon_tf.evaluation import report, scoring, summary, withheld

    log.info("Scoring the %s, then exporting.", "test split" if splits["test"] else "validation samples")
    model = load_trained(folder)
    name, models = model.record.model, {ZERO_FILLED: load(ZERO_FILLED)}
    if (folder / checkpoint.START).exists():
        models[f"{name}_before_fine_tuning"] = before = load_trained(folder, checkpoint.START)
        before.folder = None  # the history is not its own
    models[name] = model
    about: dict[str, Any] = {"self_supervised": any(entry.sampling for entry in splits["train"].entries)}
    test = scoring.unseen(splits["test"], {name: model.record.seen}) if splits["test"] else splits["val"]
    if references := test.references():
        results = scoring.score(models, references, masks)
        gain = np.mean(results.values(name, "psnr")) - np.mean(results.values(ZERO_FILLED, "psnr"))
        about["verdicts"] = _verdicts(folder, float(gain), "the test split")
        results.about |= about
        report.write([results], scratch)
        log.info("Test split: %s", summary.overview(results))
    else:
        means = withheld.means(rows := withheld.score(models, test))
        gain = means[name]["withheld_psnr"] - means[ZERO_FILLED]["withheld_psnr"]
        about["verdicts"] = [_NO_TEST] * (not splits["test"]) + _verdicts(folder, float(gain), "withheld samples")
        withheld.write(models, test, rows, about | {"independent_test": bool(splits["test"])}, scratch)
    export_model(model, scratch / run_folder.SAVED_MODEL)
    return about["verdicts"]


def _list_files(folder: Path) -> None:
    from recon_tf.evaluation import report

    for label, item in (
        ("Report", report.REPORT),
        ("Scores", report.SUMMARY),
        ("Picture", report.PICTURE),
        ("Convergence", run_folder.PLOT),
        ("Best weights", checkpoint.BEST),
        ("SavedModel", run_folder.SAVED_MODEL),
    ):
        log.info("%-13s %s", label + ":", folder / item)
    if plugin := read_record(folder).settings.get("plugin"):
        log.info("The run folder opens only with --plugin %s; the SavedModel needs none.", plugin)


def _settings(flags: dict[str, Any]) -> Settings:
    """The flags over the model's defaults."""
    recipe = registry.get_recipe(flags["model"])
    defaults = {**recipe.defaults, **({} if flags.get("data_dir") else recipe.quick)}
    if flags.get("init_from"):
        defaults["learning_rate"] *= _FINE_TUNING_RATE
    if flags.get("max_minutes") and (defaults | flags)["schedule"] == "decay":
        defaults["epochs"] = None
    return Settings(**defaults | flags)


def fit(flags: dict[str, Any], masks: MaskSource, dataset: Dataset) -> Path:
    """Trains, or resumes, the model that `flags` (fields of `Settings`) describe. Returns the run folder."""
    from recon_tf.evaluation import scoring

    recipe, settings = registry.get_recipe(flags["model"]), _settings(flags)
    folder = settings.run_dir or run_folder.default_folder(settings, masks)
    if (folder / checkpoint.STATE).exists() and (folder / checkpoint.RECORD).exists():
        settings = _settings({"discriminator_norm": read_record(folder).settings["discriminator_norm"]} | flags)
    if not masks and recipe.method.magnitude_only:
        raise InputError(f"{settings.model} is trained for one mask: give --mask and --rate, or --mask_file")
    if settings.random_masks and masks and not masks.seeded:
        raise InputError(f"--random_masks needs a --mask that is drawn at random, and {masks} has only one pattern")
    splits, record = _splits(settings, dataset), run_folder.make_record(settings, masks, dataset, recipe)
    if masks and not splits["train"].references():
        raise InputError("the scans are already undersampled; leave out the mask flags, and their own masks are used")
    measured = (entry for split in splits.values() if masks and split.any_measured for entry in split.entries)
    for shape in {(entry.shape[-2], entry.shape[-1]) for entry in measured}:
        masks.for_shape(shape)  # refuses early
    if settings.data_dir is None:
        log.info("No --data_dir: using the embedded three-person sample and a short schedule, not the paper's.")
    run_folder.check_usable(folder, record)
    if (folder / checkpoint.STATE).exists():
        stored = read_record(folder)
        record = dataclasses.replace(record.after(stored), network=stored.network)
    elif settings.init_from:  # whoever the first weights learned from can never be a test person of this run either
        record = record.after(read_record(checkpoint.find_model(settings.init_from)))
    if splits["test"]:
        scoring.unseen(splits["test"], {settings.init_from or settings.model: record.seen}, quiet=True)  # refuses early
    _run(settings, masks, dataset, folder, record)
    return folder


def is_chief(flags: dict[str, Any]) -> bool:
    """Whether this process is the one that writes, after a `fit` with these flags."""
    from recon_tf.training import cluster

    return cluster.join(flags.get("strategy", Settings.strategy)).chief


def train(flags: dict[str, Any], masks: MaskSource, slicing: dict | None = None, reading: dict | None = None) -> Path:
    """As `fit` on the data that `flags` name, and then scores the test split and exports the model."""
    dataset = _open(flags, slicing, reading)
    folder = fit(flags, masks, dataset)
    if is_chief(flags):
        with run_folder.results(folder, _settings(flags), masks) as scratch:
            verdicts = _finish(folder, scratch, masks or USUAL_MASK, _splits(_settings(flags), dataset))
        _list_files(folder)
        for verdict in verdicts:
            log.warning(verdict)
    return folder


def train_model(model: str, **options: Any) -> Path:
    """Trains or resumes any model, given a train command's flags. Returns the run folder, with no report or export."""
    flags, mask, slicing, reading = command.parse_options(FLAGS, options | {"model": model.lower()})
    import_plugins(flags.get("plugin"))
    return fit(flags, MaskSource(**mask), _open(flags, slicing, reading))


def _main(models: list[str], flags: dict, mask: dict, slicing: dict, reading: dict) -> None:
    if "plugin" in flags:
        import_plugins(flags["plugin"])
        models = [*reversed(registry.REGISTERED), *models]
    model = flags.get("model", models[0]).lower()
    if model not in models:
        raise InputError(f"--model is {model!r}; this command trains {', '.join(models)}, or your own with --plugin")
    train(flags | {"model": model}, MaskSource(**mask), slicing, reading)


def run_command(package: str, summary: str) -> None:
    """The train command of one package."""
    models = registry.model_names(package)
    summary += f"\nModels: {', '.join(models)}. The first is the default; each has its own training defaults."
    command.run(summary, functools.partial(_main, models), *FLAGS)
