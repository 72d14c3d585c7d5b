"""Trains and scores every cell of a paper's tables, and prints our figures beside the published ones.

Finished runs are skipped and interrupted ones resume. Training flags apply to every run.
"""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, files
from data_prep.command import option
from data_prep.errors import InputError
from data_prep.readers import ReadOptions
from data_prep.slicing import Slicing
from recon_tf import registry
from recon_tf.evaluation import published
from recon_tf.runs.record import read_record
from recon_tf.training.settings import Settings

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """Which cells, and where they go."""

    paper: str = option("The paper.", choices=tuple(published.PROTOCOLS))
    output_dir: Path = option("Where the slices, runs, reports and table go.")
    models: str | None = option("Only these models, separated by commas.", None)
    masks: str | None = option("Only these masks, such as gauss1d_30,gauss2d_10.", None)
    mask_file: Path | None = option("A mask file in place of the paper's masks, or of the one in --masks.", None)
    max_slices: int | None = option("Score only this many test slices, evenly spread.", None, least=1)
    inception_weights: Path | None = option("model.safetensors of timm/inception_v3.tv_in1k, for use offline.", None)
    list_runs: bool = option("Write each run's flagfile and a list of commands for a job array; train nothing.", False)


def _prepared(options: Options, source: Path | None, slicing: dict, reading: dict) -> Path:
    """The folder of slices, cut by the paper's protocol on first use."""
    from data_prep import dataset

    if source and (source / dataset.INDEX_NAME).exists():
        return source
    folder, note = options.output_dir / "data", options.output_dir / "data_source.txt"
    origin = str(source.resolve()) if source else "the embedded sample"
    if not (folder / dataset.INDEX_NAME).exists():
        protocol = published.PROTOCOLS[options.paper] if source else {}
        dataset.prepare_dataset(source or dataset.SAMPLE, folder, Slicing(**protocol | slicing), ReadOptions(**reading))
    if not note.exists():
        files.write_text(note, origin)
    if (first := note.read_text(encoding="utf-8")) != origin:
        raise InputError(f"{options.output_dir} holds runs on {first}; choose a new --output_dir")
    return folder


def _list_runs(runs: dict[published.Cell, dict], options: Options) -> None:
    lines = []
    for cell, flags in runs.items():
        flagfile = (options.output_dir / "flagfiles" / f"{cell.run_name}.txt").resolve()
        values = flags | dataclasses.asdict(cell.masks(options.mask_file))
        files.write_text(
            flagfile, command.format_flags({k: v.resolve() if isinstance(v, Path) else v for k, v in values.items()})
        )
        lines.append(f"{registry.MODELS[cell.model].partition('.')[0]}.train {flagfile}\n")
    files.write_text(options.output_dir / "runs.txt", "".join(lines))
    log.info("Listed %d runs in %s: a module and a flagfile on each line.", len(lines), options.output_dir / "runs.txt")


def main(flags: dict, training: dict, slicing: dict, reading: dict) -> None:
    """Reproduces one paper."""
    from data_prep.dataset import open_dataset
    from recon_tf.evaluation import scoring, tables
    from recon_tf.training import job

    options = Options(**flags)
    if {"model", "run_dir"} & set(training):
        raise InputError("reproduce takes --models and --output_dir, not --model or --run_dir")
    cells = published.grid(options.paper, options.models, options.masks, options.mask_file)
    data, folder = _prepared(options, training.get("data_dir"), slicing, reading), options.output_dir / "runs"
    dataset = open_dataset(data, slicing=slicing)
    training |= {"data_dir": data} if "data_dir" in training else {}
    trained = (cell for cell in cells if cell.model != registry.ZERO_FILLED and not cell.noise_db)
    runs = {cell: training | {"model": cell.model, "run_dir": folder / cell.run_name} for cell in trained}
    if options.list_runs:
        return _list_runs(runs, options)
    for cell, settings in runs.items():
        job.fit(settings, cell.masks(options.mask_file), dataset)
    if not job.is_chief(training):
        return
    seen = {cell.run_name: read_record(folder / cell.run_name).seen_scans for cell in runs}
    test, rows = scoring.unseen(dataset.splits["test"].as_magnitudes(), seen).spread(options.max_slices), []
    for name in dict.fromkeys(cell.test_name for cell in cells):
        shared = [cell for cell in cells if cell.test_name == name]
        masks, report = shared[0].masks(options.mask_file), options.output_dir / "reports" / name
        rows += published.score_test(shared, test, masks, folder, report, options.inception_weights)
    for suffix, render in tables.FORMATS.items():
        files.write_text(options.output_dir / f"table{suffix}", render(rows))
    log.info("%s", tables.as_markdown(rows))
    log.info("The published figures come from other data and full-length training; compare gains over zero-filling.")


FLAGS = (Options, Settings, Slicing, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
