"""What a Pulseq sequence file says of each of its readouts, whatever their trajectory."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal

MAX_FOV_M = 5  # Old files give their field of view in millimetres.


@dataclasses.dataclass(frozen=True)
class Sequence:
    """Each list and array has one entry for each ADC event, in order. Axes are Pulseq's x, y and z.

    Attributes:
        k: `(sample, 3)` cycles per metre.
        times_ms: `(sample,)`, since the excitation.
        excitation_ms: When that excitation was.
        offset_mm: `(3,)`: where it put its slice.
        labels: The values of each label that the sequence uses.
        fov_mm: `(3,)` for the whole sequence, or zeros if it defines none.
        thickness_mm: Of a slice, or 0.
    """

    k: list[np.ndarray]
    times_ms: list[np.ndarray]
    excitation_ms: np.ndarray
    offset_mm: np.ndarray
    labels: dict[str, np.ndarray]
    fov_mm: np.ndarray
    thickness_mm: float

    def label(self, name: str) -> np.ndarray:
        """A label's values; zeros if it is not used."""
        return self.labels.get(name, np.zeros(len(self.k), int))

    def select(self, events: np.ndarray) -> Sequence:
        """The sequence of the ADC events with these indices."""
        return dataclasses.replace(
            self,
            k=[self.k[n] for n in events],
            times_ms=[self.times_ms[n] for n in events],
            excitation_ms=self.excitation_ms[events],
            offset_mm=self.offset_mm[events],
            labels={name: values[events] for name, values in self.labels.items()},
        )

    def matched(self, samples: np.ndarray) -> tuple[Sequence, np.ndarray]:
        """The event of each of a raw file's readouts, given their lengths, and the run that it was part of.

        The scanner may repeat a sequence, and flags noise and navigator events so that they are not among the readouts.
        """
        lengths = np.array([len(k) for k in self.k])
        for events in (np.flatnonzero(self.label("NOISE") + self.label("NAV") == 0), np.arange(len(lengths))):
            runs, rest = divmod(len(samples), max(len(events), 1))
            if not rest and np.array_equal(np.tile(lengths[events], runs), samples):
                return self.select(np.tile(events, runs)), np.repeat(np.arange(runs), len(events))
        ours, theirs = (f"{len(one)} of up to {one.max()} samples" for one in (samples, lengths))
        raise Refusal(f"its readouts, {ours}, are not those of its Pulseq file, {theirs}: see --seq")


def read(path: Path) -> Sequence:
    """Plays a `.seq` file."""
    import pypulseq

    with checks.reading(path, "a Pulseq sequence"):
        if not path.is_file():
            raise Refusal("no such file")
        sequence = pypulseq.Sequence()
        sequence.read(str(path))
        _name_refocusing(sequence)
        blocks = map(sequence.get_block, sequence.block_events)
        lengths = [int(block.adc.num_samples) for block in blocks if block.adc is not None]
        excited, pulses = sequence.rf_times()[:2]
        if not lengths or not len(excited):
            raise Refusal("has no excitation or no readout")
        checks.check_loadable((3, sum(lengths)))
        k, *_, times = sequence.calculate_kspace()
        gradients = np.stack([g(excited) if g else np.zeros(len(excited)) for g in sequence.get_gradients()], axis=1)
        labels = sequence.evaluate_labels(evolution="adc")
        fov = np.zeros(3) + sequence.definitions.get("FOV", 0)
        thickness = 1000 * float(sequence.definitions.get("SliceThickness", 0))
    starts = np.cumsum([0, *lengths[:-1]])
    shots = np.maximum(np.searchsorted(excited, times[starts]) - 1, 0)
    excitation_ms, strength = 1000 * np.array(excited)[shots], np.square(gradients).sum(1, keepdims=True)
    return Sequence(
        k=np.split(k.T, starts[1:]),
        times_ms=np.split(1000 * times - np.repeat(excitation_ms, lengths), starts[1:]),
        excitation_ms=excitation_ms,
        offset_mm=(1000 * pulses[0][:, None] * gradients / np.where(strength, strength, 1))[shots],
        labels={name: np.asarray(values, int) for name, values in labels.items()},
        fov_mm=fov if fov.max() > MAX_FOV_M else 1000 * fov,
        thickness_mm=thickness,
    )


def _name_refocusing(sequence: Any) -> None:
    """Pulses above 90 degrees refocus, unless the file states their use. pypulseq would take them for excitations."""
    for number, fields in sequence.rf_library.data.items():
        pulse = sequence.rf_from_lib_data(fields)
        turns = abs(np.sum(pulse.signal[:-1] * np.diff(pulse.t)))
        if sequence.rf_library.type.get(number, "u") == "u" and 360 * turns > 90.5:
            sequence.rf_library.type[number] = "r"
    sequence.block_cache.clear()
