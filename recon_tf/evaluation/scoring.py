"""Scores models on a set of slices, a few slices at a time."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from data_prep.command import track
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.evaluation import cases, metrics
from recon_tf.reconstructor import Reconstructor

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Solved:
    """One slice with every model's image of it."""

    label: str
    case: cases.Case
    images: dict[str, np.ndarray]


@dataclasses.dataclass
class Results:
    """What an evaluation found.

    Attributes:
        rows: One per model and slice.
        about: The data, the mask and the noise.
        extras: Scores of a model that are not means over slices.
        pictures: Slices to draw, by caption.
    """

    models: Mapping[str, Reconstructor]
    rows: list[dict[str, Any]]
    about: dict[str, Any]
    extras: dict[str, dict[str, Any]]
    pictures: dict[str, Solved]

    def values(self, model: str, column: str) -> list[Any]:
        """One column of a model's rows."""
        return [row[column] for row in self.rows if row["model"] == model]


def _solve_all(
    models: Mapping[str, Reconstructor], slices: SliceSet, masks: MaskSource, noise_db: float | None, seconds: dict
) -> Iterator[Solved]:
    places = iter(slices.index)
    for batch in cases.batches(cases.make_case(slices, n, masks, noise_db) for n in range(len(slices))):
        images = {}
        for name, model in models.items():
            start = time.perf_counter()
            images[name] = cases.solve(model, batch)
            seconds[name].append((time.perf_counter() - start) / len(batch))
            if not np.isfinite(images[name][0]).all():
                raise InputError(f"{name} gives images that are not finite; its weights are unusable")
        for number, case in enumerate(batch):
            entry, place = next(places)
            label = f"{entry.name}, {entry.plane} slice {entry.positions[place]}"
            yield Solved(label, case, {name: images[name][number] for name in models})


def _describe(slices: SliceSet, masks: MaskSource, noise_db: float | None) -> dict[str, Any]:
    measured = {entry.measured and not slices.magnitudes for entry, _ in slices.index}
    return {
        "kspace": " and ".join(cases.MEASURED if kind else cases.SIMULATED for kind in sorted(measured)),
        "mask": masks.describe(slices[0].shape[-2:]),
        "noise_db": noise_db,
        "slices": len(slices),
        "people": len({entry.person for entry, _ in slices.index}),
    }


def _per_volume(volume: list[Solved], name: str) -> dict[str, float]:
    references = np.stack([solved.case.reference for solved in volume])
    return metrics.volume_scores(references, np.stack([solved.images[name] for solved in volume]))


def score(
    models: Mapping[str, Reconstructor],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None = None,
    per_volume: bool = False,
) -> Results:
    """Scores every model on every slice. `per_volume` adds fastMRI's protocol."""
    results = Results(models, [], _describe(slices, masks, noise_db), {name: {} for name in models}, {})
    first = cases.make_case(slices, 0, masks)
    for name, model in models.items():
        for caveat in model.caveats(masks.for_shape(first.mask.shape), cases.MEASURED in results.about["kspace"]):
            log.warning("Note: %s %s.", name, caveat)
    seconds: dict[str, list[float]] = {name: [] for name in models}
    volumes: dict[str, list[dict[str, float]]] = {name: [] for name in models}
    solutions = track(_solve_all(models, slices, masks, noise_db, seconds), "Scoring", len(slices))
    typical, worst = (np.inf, None), dict.fromkeys(models, (np.inf, None))
    for _, run in itertools.groupby(zip(solutions, slices.index, strict=True), lambda pair: pair[1][0].offset):
        volume = []
        for solved, (entry, place) in run:
            where = {"scan": entry.name, "person": entry.person, "plane": entry.plane, "slice": entry.positions[place]}
            for name, image in solved.images.items():
                results.rows.append({"model": name, **where, **metrics.slice_scores(solved.case.reference, image)})
                worst[name] = min(worst[name], (results.rows[-1]["psnr"], solved), key=lambda pair: pair[0])
            typical = min(typical, (abs(place / len(entry.positions) - 0.65), solved), key=lambda pair: pair[0])
            volume += [solved] if per_volume else []
        for name in models if per_volume else ():
            volumes[name].append(_per_volume(volume, name))
    for name in models:
        results.extras[name]["seconds_per_slice"] = float(np.median(seconds[name]))
        if per_volume:
            results.extras[name]["per_volume"] = {k: float(np.mean([v[k] for v in volumes[name]])) for k in volumes[name][0]}
    chosen = {"Example": typical[1]} | {f"Worst slice of {name}": solved for name, (_, solved) in worst.items()}
    for caption, solved in chosen.items():
        if solved and all(solved is not other for other in results.pictures.values()):
            results.pictures[caption] = solved
    return results
