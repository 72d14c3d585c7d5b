"""Trains and scores every cell of a paper's tables, and prints our figures beside the published ones.

Finished runs are skipped and interrupted ones resume. Training flags apply to every run.
"""

import dataclasses
import logging
import os
from pathlib import Path

from data_prep import command, files, flagfiles, outputs, people
from data_prep.command import option
from data_prep.errors import InputError
from data_prep.readers import ReadOptions
from data_prep.slicing import Slicing
from recon_tf import registry
from recon_tf.evaluation import published
from recon_tf.runs.record import read_record
from recon_tf.training.settings import Settings

log = logging.getLogger(__name__)
_JOB, _SOURCE, _LIST, _FLAGFILES = published.JOB, "data_source.txt", "runs.txt", "flagfiles"
_TABLES = ("table.csv", "table.md", "table.tex")
_REFUSED = ("model", "run_dir", "plugin")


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
    folder, note = options.output_dir / "data", options.output_dir / _SOURCE
    origin = os.path.realpath(source) if source else "the embedded sample"
    with files.scratch(options.output_dir, folder.name, wait=True):  # of several workers, the first prepares
        if not (folder / dataset.INDEX_NAME).exists():
            how = Slicing(**(published.PROTOCOLS[options.paper] if source else {}) | slicing)
            prepared = dataset.prepare_dataset(source or dataset.SAMPLE, folder, how, ReadOptions(**reading))
            people.write_key(options.output_dir, prepared.entries)
        if not os.path.lexists(note):
            files.write_bytes(note, os.fsencode(origin))
    if (first := os.fsdecode(note.read_bytes())) != origin:
        raise InputError(f"{options.output_dir} holds runs on {first}; choose a new --output_dir")
    return folder


def _list_runs(runs: dict[published.Cell, dict], options: Options, scratch: Path) -> None:
    lines = []
    for cell, flags in runs.items():
        flagfile = Path(_FLAGFILES, f"{cell.run_name}.txt")
        values = flags | dataclasses.asdict(cell.masks(options.mask_file))
        text = flagfiles.format_flags({k: files.real(v) if isinstance(v, Path) else v for k, v in values.items()})
        files.write_bytes(scratch / flagfile, os.fsencode(text))
        lines.append(
            f"{registry.MODELS[cell.model].partition('.')[0]}.train {files.real(options.output_dir) / flagfile}\n"
        )
    files.write_bytes(scratch / _LIST, os.fsencode("".join(lines)))
    log.info("Listed %d runs in %s: a module and a flagfile on each line.", len(lines), options.output_dir / _LIST)


def _output(options: Options, flags: dict, training: dict) -> outputs.Output:
    """The output folder. One with our reports or flagfiles, but no ledger, is from an earlier release."""
    folder = options.output_dir
    output = outputs.Output(folder, outputs.inputs_of(flags, training), training.get("overwrite", False))
    earlier: tuple[str, ...] = ()
    for names, sign in ((_TABLES, "reports/*/summary.json"), ((_LIST, _FLAGFILES), f"{_FLAGFILES}/*_*.txt")):
        earlier += names if any(folder.glob(sign)) else ()
    output.adopt(_JOB, earlier)
    output.check(_JOB, [_LIST] if options.list_runs else _TABLES)
    return output


def main(flags: dict, training: dict, slicing: dict, reading: dict) -> None:
    """Reproduces one paper."""
    from data_prep.dataset import open_dataset
    from recon_tf.evaluation import latex, printed, scoring, tables
    from recon_tf.training import job

    options = Options(**flags)
    if set(_REFUSED) & set(training):
        raise InputError("reproduce takes --models and --output_dir, not --model, --run_dir or --plugin")
    cells = published.grid(options.paper, options.models, options.masks, options.mask_file)
    output = _output(options, flags, training)
    data, folder = _prepared(options, training.get("data_dir"), slicing, reading), options.output_dir / "runs"
    dataset = open_dataset(data, slicing=slicing)
    output.reserve(_JOB, ["runs/"])
    magnitudes = training.setdefault("magnitudes", True)
    training |= {"data_dir": data} if "data_dir" in training else {}
    trained = (cell for cell in cells if cell.model != registry.ZERO_FILLED and not cell.noise_db)
    runs = {cell: training | {"model": cell.model, "run_dir": folder / cell.run_name} for cell in trained}
    if options.list_runs:
        with output.staged(_JOB, [_LIST]) as scratch:
            return _list_runs(runs, options, scratch)
    for cell, settings in runs.items():
        job.fit(settings, cell.masks(options.mask_file), dataset)
    if not job.is_chief(training):
        return
    seen = {cell.run_name: read_record(folder / cell.run_name).seen for cell in runs}
    test = dataset.splits["test"].as_magnitudes() if magnitudes else dataset.splits["test"]
    test, rows = scoring.unseen(test, seen).spread(options.max_slices), []
    for name in dict.fromkeys(cell.test_name for cell in cells):
        shared = [cell for cell in cells if cell.test_name == name]
        masks, report = shared[0].masks(options.mask_file), output.below(Path("reports", name))
        rows += published.score_test(shared, test, masks, folder, report, options.inception_weights)
    for_print = latex.render(printed.from_rows(rows, "model", ("mask", "noise, dB")))
    with output.staged(_JOB, _TABLES) as scratch:
        for suffix, text in {".csv": tables.as_csv(rows), ".md": tables.as_markdown(rows), ".tex": for_print}.items():
            files.write_text(scratch / f"table{suffix}", text)
    log.info("%s", tables.as_markdown(rows))
    log.info("The published figures come from other data and full-length training; compare gains over zero-filling.")


FLAGS = (Options, Settings, Slicing, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS, unlisted=_REFUSED)
