"""Trains models for the same time on their short schedules, keeps their records, and tabulates every such record."""

import dataclasses
import json
import logging
from pathlib import Path

from data_prep import command
from data_prep.command import option
from data_prep.dataset import open_dataset
from recon_tf import registry
from recon_tf.evaluation import report, scoring, tables
from recon_tf.evaluation.cases import USUAL_MASK
from recon_tf.registry import ZERO_FILLED, load
from recon_tf.runs import checkpoint
from recon_tf.training import job
from scripts import keep_run

log = logging.getLogger(__name__)
_TEST_SLICES, _VAL_SLICES = 60, 4


@dataclasses.dataclass(frozen=True)
class Options:
    """What to train, and for how long."""

    data_dir: Path | None = option("The output of prepare.", None)
    model: tuple[str, ...] = option("A model to train; repeat it for several. Without it, only the table.", ())
    minutes: int = option("Training time of each model.", 15, least=1)
    precision: str = option("As in the train commands.", "bfloat16")
    runs: Path = option("Where the run folders go.", Path("checkpoints"))


def _train(name: str, run: Path, options: Options) -> None:
    recipe, dataset = registry.get_recipe(name), open_dataset(options.data_dir)
    flags = {**recipe.quick, "model": name, "data_dir": options.data_dir, "run_dir": run, "epochs": 1000}
    flags |= {"max_minutes": options.minutes, "precision": options.precision, "val_slices": _VAL_SLICES}
    job.fit(flags, USUAL_MASK, dataset)
    models = {ZERO_FILLED: load(ZERO_FILLED), name: load(run)}
    report.write([scoring.score(models, dataset.splits["test"].spread(_TEST_SLICES), USUAL_MASK)], run)
    keep_run.main({"run_dir": run})


def _row(name: str, record: Path) -> dict[str, object]:
    scores = json.loads((record / report.SUMMARY).read_text())["models"]
    flags = keep_run.read_flags(record)
    steps = int((record / checkpoint.HISTORY).read_text().splitlines()[-1].partition(",")[0])
    slices = steps * int(flags["batch_size"]) * (int(flags["strip_rows"]) / int(flags["size"]) or 1)
    return {
        "Model": name,
        "Steps": steps,
        "Slices seen": round(slices),
        "PSNR": f"{scores[name]['psnr']:.2f}",
        "Gain": f"{scores[name]['psnr'] - scores[ZERO_FILLED]['psnr']:+.2f}",
        "SSIM": f"{scores[name]['ssim']:.3f}",
    }


def main(flags: dict) -> None:
    """Trains the models that are asked for, and prints the table."""
    options = Options(**flags)
    names = {model: f"{model}_{options.minutes}min" for model in (*registry.MODELS, *options.model)}
    for model in options.model:
        _train(model, options.runs / names[model], options)
    records = {model: keep_run.RECORDS / name for model, name in names.items()}
    log.info("%s", tables.as_markdown([_row(model, record) for model, record in records.items() if record.exists()]))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
