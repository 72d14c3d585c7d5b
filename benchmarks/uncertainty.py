"""The estimated error beside the true one on fully sampled scanner data; and what motion, lesions and time do to it."""

import dataclasses
import io
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import recon_tf
from benchmarks.real_scans import RealCase, Row, read_cases
from data_prep import command, files
from data_prep.command import option
from data_prep.fourier import fftc, ifftc, move_image
from data_prep.masks import accelerated_mask
from data_prep.measurement import measure
from recon_tf.evaluation import error_check, lesions, tables
from recon_tf.inference.survey import Survey
from recon_tf.methods.base import Solution
from recon_tf.methods.uncertainty import TRIALS, ErrorLevel, error_maps, smoothed

_TIMED, _TIMED_SLICES, _DRAWN = ("neck_1coil", "phantom_8coil"), 32, 8


@dataclasses.dataclass(frozen=True)
class Options:
    """Where the data are, and what to run."""

    data: Path = option("The folder of scans of benchmarks.real_scans.")
    output: Path = option("A folder for the tables and the picture.")
    model: str = option("The method whose errors are estimated.", "cascade")


@dataclasses.dataclass(frozen=True)
class Solved:
    """A case with its solution and the estimated error of each pixel."""

    case: RealCase
    solution: Solution
    estimate: np.ndarray

    @classmethod
    def of(cls, model: recon_tf.Reconstructor, case: RealCase, trials: int = TRIALS) -> Solved:
        """With the default settings."""
        (solution,) = model.solve([measure(case.kspace, case.mask)])
        return cls(case, solution, *error_maps(model, [solution], trials=trials))

    @property
    def match(self) -> error_check.Match:
        """Against the whole scan."""
        return error_check.Match.of(self.estimate, self.solution.magnitude, self.case.reference, self.case.inside)


def agreement(name: str, solved: Sequence[Solved]) -> Row:
    """One row of figures over all cases."""
    found = error_check.agreement([one.match for one in solved])
    return {"Estimate": name} | {error_check.HEADINGS[key]: f"{value:.2f}" for key, value in found.items()}


def disturbed(model: recon_tf.Reconstructor, clean: Solved) -> Row:
    """The logged figure at 3x; if the object moves 3 pixels for the last third of the time; and at 8x."""
    case, columns = clean.case, np.arange(clean.case.mask.shape[1])
    moved = move_image(case.kspace, {-1: 3})
    acs = int(np.count_nonzero(case.mask[0] & np.roll(case.mask[0], 1))) + 1
    variants = {
        "motion, lines in order": np.where(columns >= 2 * len(columns) / 3, moved, case.kspace),
        "motion, 3 shots": np.where(np.cumsum(case.mask[0]) % 3 == 0, moved, case.kspace),
    }
    cases = {name: dataclasses.replace(case, kspace=kspace) for name, kspace in variants.items()}
    cases["8x"] = dataclasses.replace(case, mask=accelerated_mask("equispaced", 8, acs, case.mask.shape, 0))
    solved = {"3x": clean} | {name: Solved.of(model, one, trials=1) for name, one in cases.items()}
    row: Row = {"Scan: estimated (true) error": case.peers["scan"]}
    for name, one in solved.items():
        image = one.solution.magnitude
        estimated, true = (ErrorLevel.of(error, image).share for error in (one.estimate, image - case.reference))
        row[name] = f"{estimated:.1%} ({true:.1%})"
    return row


def with_lesions(model: recon_tf.Reconstructor, healthy: Sequence[Solved]) -> Iterator[Row]:
    """By diameter: how much contrast is lost, and what the estimate says within the lesion."""
    found: dict[int, list[tuple[float, ...]]] = {}
    for seed, one in enumerate(healthy):
        discs = lesions.place_lesions(one.case.reference, np.random.default_rng(seed))
        gain = np.float32(1) + sum(np.float32(contrast) * disc for (_, contrast), disc in discs.items())
        ill = Solved.of(model, dataclasses.replace(one.case, kspace=fftc(ifftc(one.case.kspace) * gain)))
        for (diameter, _), disc in discs.items():
            shown = (ill.solution.magnitude - one.solution.magnitude)[disc].sum()
            planes = (ill.estimate, one.estimate, ill.solution.magnitude - ill.case.reference)
            now, before, true = (np.sqrt(np.mean(plane[disc] ** 2)) for plane in planes)
            lost = 1 - shown / (ill.case.reference - one.case.reference)[disc].sum()
            found.setdefault(diameter, []).append((lost, now / before, true / now))
    for diameter, values in sorted(found.items()):
        lost, rise, excess = np.array(values).T
        yield {
            "Lesion, pixels": diameter,
            "Count": len(values),
            "Contrast lost: median (most)": f"{np.median(lost):.0%} ({lost.max():.0%})",
            "Estimate over that with no lesion: median": f"{np.median(rise):.2f}",
            "True error over estimate: median (most)": f"{np.median(excess):.1f} ({excess.max():.1f})",
        }


def cost(model: recon_tf.Reconstructor, case: RealCase) -> Row:
    """The CPU time of each estimate on a scan of 32 slices, over that of reconstructing them."""
    row: Row = {"Time added to 32 slices": case.peers["scan"]}
    start = time.process_time()
    solutions = list(model.solve(measure(case.kspace, case.mask) for _ in range(_TIMED_SLICES)))
    images, plain = np.stack([one.magnitude for one in solutions]), time.process_time() - start
    for name, mapped in (("Logged figure", False), ("Map", True)):
        start, survey = time.process_time(), Survey(model, False, images.shape, mapped)
        for number, solution in enumerate(solutions):
            survey.add(number, solution)
        survey.finish(images)
        row[name] = f"{(time.process_time() - start) / plain:.0%}"
    return row


def picture(solved: Sequence[Solved]) -> bytes:
    """Each result, above its true and estimated errors on one scale."""
    figure = Figure((2.2 * len(solved), 7), layout="constrained")
    grid = figure.subplots(3, len(solved), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for one, (top, middle, bottom) in zip(solved, grid.T, strict=True):
        true = np.sqrt(smoothed((one.solution.magnitude - one.case.reference) ** 2, 2))
        top.imshow(one.solution.magnitude, "gray")
        top.set_title(f"{one.case.peers['scan']}, {one.case.peers['mask']}", fontsize=8)
        for axes, error in ((middle, true), (bottom, one.estimate)):
            axes.imshow(error, "inferno", vmin=0, vmax=true.max())
    for axes, label in zip(grid[:, 0], ("Result", "True error", "Estimate"), strict=True):
        axes.set_ylabel(label)
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def main(flags: dict) -> None:
    """Writes the tables and the picture."""
    options = Options(**flags)
    cases, model = read_cases(options.data), recon_tf.load(options.model)
    model.expect(math.inf)
    mapped = [Solved.of(model, case) for case in cases]
    cheap = [Solved(one.case, one.solution, *error_maps(model, [one.solution], trials=1)) for one in mapped]
    people = [one for one in mapped if "phantom" not in one.case.peers["scan"]]
    heads = [one for one in mapped if one.case.peers["scan"].startswith(("brain", "head"))]
    parts = [
        [agreement("Map", mapped), agreement("Map, people only", people), agreement("One trial, as logged", cheap)],
        [disturbed(model, one) for one in cheap if one.case.peers["mask"] == "r3"],
        list(with_lesions(model, [one for one in heads if one.case.peers["mask"] in ("r4", "gauss1d", "poisson")])),
        [
            cost(model, case)
            for case in {one.peers["scan"]: one for one in cases}.values()
            if case.peers["scan"] in _TIMED
        ],
        [{key: one.case.peers[key] for key in ("scan", "mask")} | vars(one.match) for one in mapped],
    ]
    files.write_text(options.output / "uncertainty.md", "\n".join(map(tables.as_markdown, parts)))
    files.write_bytes(options.output / "uncertainty.png", picture(mapped[1 :: max(1, len(mapped) // _DRAWN)]))
    print("\n".join(map(tables.as_markdown, parts[:-1])))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
