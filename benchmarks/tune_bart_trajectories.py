"""Tunes `bart pics -t` on the answers of the non-Cartesian cases, and records every score. It takes a while."""

import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np

from benchmarks import trajectory_cases
from benchmarks.bart_trajectories import Pics, Setting
from benchmarks.trajectory_cases import Case
from data_prep import command, files
from data_prep.command import option

RECORD = Path(__file__).parent / "records" / "trajectories" / "bart.json"
_FITTING_STEPS = 4
_WORTH_A_SET = 0.1  # dB; a second set of maps that gains less is not carried to the next trajectory


@dataclasses.dataclass(frozen=True)
class Options:
    """Which cases."""

    data: Path = option("The folder with real/ (.npz scans: kspace, inside) and trajectories/.")
    scan: tuple[str, ...] = option("Only this scan; may be repeated.", ())


def finished(case: Case, coil_images: np.ndarray) -> np.ndarray:
    """BART's images at the scale that fits the samples, and with those put back if that scores better."""
    samples = case.samples()
    gridded, again = samples.gridded(), samples.trajectory.normal(coil_images)
    gain = np.vdot(coil_images, gridded).real / np.vdot(coil_images, again).real
    kept = gain * coil_images + samples.trajectory.solve(gridded - gain * again, _FITTING_STEPS)
    return max(gain * coil_images, kept, key=case.score)


def read_record() -> dict[str, dict]:
    """For each case's name: BART's best `score`, its `setting`, and all that were `tried`."""
    return json.loads(RECORD.read_text()) if RECORD.exists() else {}


def _tune(case: Case, start: Setting, widely: bool) -> Setting:
    pics = Pics(case.values, case.points, case.shape)
    scores = pics.search(lambda images: case.score(finished(case, images)), start, widely)
    best, tried = max(scores, key=scores.__getitem__), {str(one): round(score, 2) for one, score in scores.items()}
    entry = {"score": tried[str(best)], "setting": dataclasses.asdict(best), "tried": tried}
    files.write_json(RECORD, dict(sorted((read_record() | {case.name: entry}).items())))
    return max(scores, key=lambda setting: scores[setting] - _WORTH_A_SET * setting.sets)


def main(flags: dict) -> None:
    """A head's first trajectory gets the wide search, and the others start from its result."""
    options = Options(**flags)
    for scan, cases in itertools.groupby(trajectory_cases.read(options.data, options.scan), lambda case: case.scan):
        best = Setting()
        for number, case in enumerate(cases):
            best = _tune(case, best, widely=not number and scan != trajectory_cases.HEART)


if __name__ == "__main__":
    command.run(__doc__, main, Options)
