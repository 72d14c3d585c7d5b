"""Scores models on a set of slices, a few slices at a time."""

import collections
import dataclasses
import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from data_prep.command import track
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.measurement import MEASURED, SIMULATED
from data_prep.slice_set import Entry, SliceSet
from recon_tf.evaluation import cases, metrics
from recon_tf.methods.base import Reconstructor

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Solved:
    """The slice at `place` of an entry, with every model's image of it."""

    entry: Entry
    place: int
    case: cases.Case
    images: dict[str, np.ndarray]

    @property
    def label(self) -> str:
        """Names the slice."""
        return f"{self.entry.name}, {self.entry.plane} slice {self.entry.positions[self.place]}"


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


def unseen(slices: SliceSet, seen: Mapping[str, Collection[str]], quiet: bool = False) -> SliceSet:
    """Leaves out everyone whom a model has learned from, given each model's `RunRecord.seen`."""
    people = {
        name: {entry.person: entry.told for entry in slices.entries if {entry.digest, *entry.clues} & known}
        for name, known in zip(seen, map(frozenset, seen.values()), strict=True)
    }
    who = "; ".join(f"{name}: {', '.join(sorted(found.values()))}" for name, found in people.items() if found)
    who += ". If these are other people with the same labels or names, name their study with --cohort"
    kept = [entry for entry in slices.entries if not any(entry.person in found for found in people.values())]
    if not kept:
        raise InputError(f"all of the test people were used to train or validate {who}")
    if len(kept) < len(slices.entries) and not quiet:
        log.warning("Left out of the test, as used to train or validate %s.", who)
    return SliceSet(slices.file, kept, slices.size, slices.magnitudes)


def _solve_all(
    models: Mapping[str, Reconstructor],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None,
    denoise: bool,
    seconds: dict,
) -> Iterator[Solved]:
    places = iter(slices.index)
    for batch in cases.batches(cases.make_case(slices, n, masks, noise_db) for n in range(len(slices))):
        images = {}
        for name, model in models.items():
            start = time.perf_counter()
            images[name] = cases.solve(model, batch, denoise)
            seconds[name].append((time.perf_counter() - start) / len(batch))
            if not all(np.isfinite(image).all() for image in images[name]):
                raise InputError(f"{name} gives images that are not finite; its weights are unusable")
        for number, case in enumerate(batch):
            yield Solved(*next(places), case, {name: images[name][number] for name in models})


def _describe(slices: SliceSet, masks: MaskSource, noise_db: float | None) -> dict[str, Any]:
    measured = set(map(slices.measured, range(len(slices))))
    return {
        "kspace": " and ".join(MEASURED if kind else SIMULATED for kind in sorted(measured)),
        "mask": masks.describe(slices[0].shape[-2:]),
        "noise_db": noise_db,
        "slices": len(slices),
        "people": len({entry.person for entry, _ in slices.index}),
    }


class Collector(Protocol):
    """Sees every slice, and adds what it finds to the results."""

    def add(self, solved: Solved) -> None: ...

    def finish(self, results: Results) -> None: ...


class PerVolume:
    """fastMRI's protocol: one score per volume, then their mean."""

    def __init__(self) -> None:
        self._volume: list[Solved] = []
        self._scores: dict[str, list[dict[str, float]]] = collections.defaultdict(list)

    def _close_volume(self) -> None:
        references = np.stack([solved.case.reference for solved in self._volume])
        for name in self._volume[0].images:
            images = np.stack([solved.images[name] for solved in self._volume])
            self._scores[name].append(metrics.volume_scores(references, images))
        self._volume = []

    def add(self, solved: Solved) -> None:
        """Holds one volume at a time."""
        if self._volume and self._volume[0].entry is not solved.entry:
            self._close_volume()
        self._volume.append(solved)

    def finish(self, results: Results) -> None:
        """Adds `per_volume`."""
        self._close_volume()
        for name, scores in self._scores.items():
            results.extras[name]["per_volume"] = {
                key: float(np.mean([one[key] for one in scores])) for key in scores[0]
            }


class _Pictures:
    """Keeps an example from two thirds of the way up a volume, and each model's worst slice."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[float, Solved]] = {}

    def add(self, solved: Solved) -> None:
        ranks = {"Example": abs(solved.place / len(solved.entry.positions) - 2 / 3)}
        ranks |= {f"Worst slice of {name}": metrics.psnr(solved.case.reference, x) for name, x in solved.images.items()}
        for caption, rank in ranks.items():
            if caption not in self._kept or rank < self._kept[caption][0]:
                self._kept[caption] = rank, solved

    def finish(self, results: Results) -> None:
        for caption, (_, solved) in self._kept.items():
            if all(solved is not other for other in results.pictures.values()):
                results.pictures[caption] = solved


def score(
    models: Mapping[str, Reconstructor],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None = None,
    collectors: Sequence[Collector] = (),
    denoise: bool = False,
    inside: bool = False,
) -> Results:
    """Scores every model on every slice: with `denoise` its own image, and with `inside` only the object's pixels."""
    about = _describe(slices, masks, noise_db) | {"denoise": denoise, "inside": inside}
    results = Results(models, [], about, {name: {} for name in models}, {})
    for name, model in models.items():
        for caveat in model.caveats(masks.for_shape(slices[0].shape[-2:]), MEASURED in results.about["kspace"]):
            log.warning("Note: %s %s.", name, caveat)
    seconds: dict[str, list[float]] = {name: [] for name in models}
    collectors = [*collectors, _Pictures()]
    for solved in track(_solve_all(models, slices, masks, noise_db, denoise, seconds), "Scoring", len(slices)):
        entry = solved.entry
        where = {
            "scan": entry.name,
            "person": entry.person,
            "plane": entry.plane,
            "slice": entry.positions[solved.place],
        }
        pixels = metrics.object_mask(solved.case.reference) if inside else None
        for name, image in solved.images.items():
            results.rows.append({"model": name, **where, **metrics.slice_scores(solved.case.reference, image, pixels)})
        for collector in collectors:
            collector.add(solved)
    for collector in collectors:
        collector.finish(results)
    for name, model in models.items():
        results.extras[name] |= model.cost() | {"seconds_per_slice": float(np.median(seconds[name]))}
    return results
