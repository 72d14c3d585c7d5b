"""Scores models on a set of slices, a few slices at a time."""

import collections
import dataclasses
import functools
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
from recon_tf.evaluation import cases, metrics, plausibility
from recon_tf.evaluation.stored_results import StoredResults
from recon_tf.methods.base import Reconstructor
from recon_tf.methods.outside import Exported, Function

log = logging.getLogger(__name__)
Method = Reconstructor | StoredResults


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
        pictures: Slices to draw: an example under None, and a model's worst under its name.
        labels: What tables and figures call each model.
    """

    models: Mapping[str, Method]
    rows: list[dict[str, Any]]
    about: dict[str, Any]
    extras: dict[str, dict[str, Any]]
    pictures: dict[str | None, Solved]
    labels: Mapping[str, str]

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


def solvers(models: Mapping[str, Method]) -> dict[str, Reconstructor]:
    """The methods that can take a new case, which stored results cannot."""
    return {name: model for name, model in models.items() if isinstance(model, Reconstructor)}


def _solve_all(
    models: Mapping[str, Method],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None,
    denoise: bool,
    seconds: dict,
) -> Iterator[Solved]:
    first = 0
    for batch in cases.batches(cases.make_case(slices, n, masks, noise_db) for n in range(len(slices))):
        images = {}
        for name, model in models.items():
            if isinstance(model, StoredResults):
                images[name] = [model.image(n, case.reference.shape) for n, case in enumerate(batch, first)]
                continue
            start = time.perf_counter()
            images[name] = cases.solve(model, batch, denoise)
            seconds[name].append((time.perf_counter() - start) / len(batch))
            if not all(np.isfinite(image).all() for image in images[name]):
                raise InputError(f"{name} gives images that are not finite, so it cannot be scored")
        for number, case in enumerate(batch):
            yield Solved(*slices.index[first + number], case, {name: images[name][number] for name in models})
        first += len(batch)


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
        self._kept: dict[str | None, tuple[float, Solved]] = {}

    def add(self, solved: Solved) -> None:
        ranks: dict[str | None, float] = {None: abs(solved.place / len(solved.entry.positions) - 2 / 3)}
        ranks |= {name: metrics.psnr(solved.case.reference, x) for name, x in solved.images.items()}
        for key, rank in ranks.items():
            if key not in self._kept or rank < self._kept[key][0]:
                self._kept[key] = rank, solved

    def finish(self, results: Results) -> None:
        for key, (_, solved) in self._kept.items():
            if all(solved is not other for other in results.pictures.values()):
                results.pictures[key] = solved


class _Scale:
    """Notes it when a user's function, or a SavedModel that we know nothing of, changes the images' scale."""

    def __init__(self, models: Mapping[str, Method]) -> None:
        self._gains: dict[str, list[float]] = {
            name: [] for name, model in models.items() if isinstance(model, Function) or _of_unknown_origin(model)
        }

    def add(self, solved: Solved) -> None:
        for name, gains in self._gains.items():
            gains.append(plausibility.gain(solved.images[name][None], *plausibility.known_images([solved.case])))

    def finish(self, results: Results) -> None:
        for name, gains in self._gains.items():
            _note(results, name, plausibility.scale_notes([float(np.median(gains))]))


def _of_unknown_origin(model: Method) -> bool:
    return isinstance(model, Exported) and not model.record.seen


def _note(results: Results, name: str, notes: Sequence[str]) -> None:
    for note in notes:
        log.warning("Note: %s %s.", name, note)
        results.extras[name].setdefault("notes", []).append(note)


def _one_of_each_shape(slices: SliceSet) -> list[int]:
    firsts = {tuple(entry.shape): index for index, (entry, _) in reversed(list(enumerate(slices.index)))}
    return sorted(firsts.values())


def check_masks(models: Mapping[str, Method], slices: SliceSet, masks: MaskSource) -> None:
    """Refuses a model that was trained for another kind or rate of mask."""
    for index in _one_of_each_shape(slices):
        given = cases.make_case(slices, index, masks).measurement()
        for model in solvers(models).values():
            next(model.fitting([given], masks))


def _add_caveats(results: Results, slices: SliceSet, masks: MaskSource) -> None:
    """Adds `notes`, and `trained_for` to a model whose own mask is none of those that it is about to get."""
    patterns = [masks.for_shape(slices[index].shape[-2:]) for index in _one_of_each_shape(slices)]
    for name, model in results.models.items():
        if isinstance(model, StoredResults):
            _note(results, name, model.notes)
            continue
        nearest = min(patterns, key=functools.partial(model.other_mask, source=masks))
        _note(results, name, model.caveats(nearest, MEASURED in results.about["kspace"], masks))
        _note(results, name, ["has no record of whom it learned from"] * _of_unknown_origin(model))
        if trained_for := model.other_mask(nearest, masks):
            results.extras[name]["trained_for"] = trained_for


def score(
    models: Mapping[str, Method],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None = None,
    collectors: Sequence[Collector] = (),
    denoise: bool = False,
    inside: bool = False,
) -> Results:
    """Scores every model on every slice: with `denoise` its own image, and with `inside` only the object's pixels."""
    about = _describe(slices, masks, noise_db) | {"denoise": denoise, "inside": inside}
    results = Results(models, [], about, {name: {} for name in models}, {}, {name: name for name in models})
    _add_caveats(results, slices, masks)
    seconds: dict[str, list[float]] = {name: [] for name in models}
    collectors = [*collectors, _Pictures(), _Scale(models)]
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
    for name, model in solvers(models).items():
        results.extras[name] |= model.cost() | {"seconds_per_slice": float(np.median(seconds[name]))}
    return results
