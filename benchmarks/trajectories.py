"""A model beside `bart pics -t` on radial and spiral scans. BART's tuned scores come from the record."""

import dataclasses
import math
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import recon_tf
from benchmarks import trajectory_cases, tune_bart_trajectories
from benchmarks.bart_trajectories import Pics, Setting
from benchmarks.trajectory_cases import Case
from data_prep import command, files
from data_prep.command import option
from data_prep.fourier import rss
from data_prep.measurement import measure_samples
from recon_tf.evaluation import figures, tables
from recon_tf.methods.trained import Trained


@dataclasses.dataclass(frozen=True)
class Options(tune_bart_trajectories.Options):
    """What to run, and where to write."""

    output: Path = option("A folder for the table and the pictures.", tune_bart_trajectories.RECORD.parent)
    model: str = option("The model to score.", "cascade")
    pictures: bool = option("Also draw each case, which runs BART at its tuned setting.", False)
    timed: bool = option("Also time each case, warm, beside BART's wavelets with its maps given.", False)


def _solved(model: recon_tf.Reconstructor, case: Case) -> np.ndarray:
    """From the bare samples, so that density compensation and maps are part of the work."""
    return next(model.solve([measure_samples(case.samples())])).coil_images


def _cpu_seconds(work: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def _times(model: recon_tf.Reconstructor, case: Case) -> dict[str, str]:
    pics = Pics(case.values, case.points, case.shape)
    pics.maps(1)
    ours, theirs = map(_cpu_seconds, (lambda: _solved(model, case), lambda: pics.coil_images(Setting(), cache=False)))
    return {"CPU s": f"{ours:.2f}", "BART's CPU s": f"{theirs:.2f}", "times faster": f"{theirs / ours:.1f}"}


def _picture(case: Case, ours: np.ndarray, setting: Setting) -> bytes:
    theirs = tune_bart_trajectories.finished(case, Pics(case.values, case.points, case.shape).coil_images(setting))
    images = {"gridding": rss(case.samples().gridded()), "BART": rss(theirs), "model": rss(ours)}
    images |= {} if case.reference is None else {"reference": case.reference}
    figure = Figure((5 * len(images), 5.3), layout="constrained")
    for axes, (name, image) in zip(figure.subplots(1, len(images)), images.items(), strict=True):
        axes.imshow(image**0.7, "gray", vmin=0, vmax=np.percentile(images["BART"], 99.9) ** 0.7)
        axes.set(title=name, xticks=[], yticks=[])
    return figures.png(figure)


def main(flags: dict) -> None:
    """Writes `scores.md`. A case that is not in BART's record gets no lead."""
    options, record = Options(**flags), tune_bart_trajectories.read_record()
    model, rows, leads = recon_tf.load(options.model), [], []
    if options.timed and isinstance(model, Trained):
        model.server.expected = math.inf
    for case in trajectory_cases.read(options.data, options.scan):
        score = case.score(ours := _solved(model, case))
        row = {"case": case.name, "gridding": f"{case.score(case.samples().gridded()):.2f}", "model": f"{score:.2f}"}
        if bart := record.get(case.name):
            row |= {"BART": f"{bart['score']:.2f}", "lead": f"{score - bart['score']:.2f}"}
            leads += [] if case.reference is None else [score - bart["score"]]
            if options.pictures:
                files.write_bytes(options.output / f"{case.name}.png", _picture(case, ours, Setting(**bart["setting"])))
        rows.append(row | (_times(model, case) if options.timed else {}))
        print(*rows[-1].values(), sep=" | ", flush=True)
    summary = (
        f"\n{len(leads)} heads: mean lead {statistics.fmean(leads):.2f} dB, worst {min(leads):.2f}.\n" if leads else ""
    )
    files.write_text(options.output / "scores.md", tables.as_markdown(rows) + summary)
    print(summary)


if __name__ == "__main__":
    command.run(__doc__, main, Options)
