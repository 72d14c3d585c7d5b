"""Learning from undersampled scans alone, scored on the full scans that it never read. The coils are simulated."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import recon_tf
from data_prep import command, files
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc, ifftc, rss
from data_prep.masks import accelerated_mask
from data_prep.slice_set import SliceSet
from recon_tf.cascade import receivers, simulator
from recon_tf.cascade.fields import complex_normal, smooth_field
from recon_tf.evaluation import metrics, tables
from recon_tf.runs.checkpoint import BEST, load_notes

_COILS, _ACCELERATION, _ACS, _SIDE, _NOISE = 8, 4, 12, 96, 0.004
Row = dict[str, object]
Change = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Options:
    """Where the data are, and what to run."""

    data_dir: Path = option("Images with train, val and test splits.")
    output: Path = option("A new folder for the simulated scans, the runs and the table.")
    parts: str = option("Which of scratch, tagged and heads to run, separated by commas.", "scratch,tagged,heads")
    mask: str = option("How the lines are chosen.", "equispaced", choices=("equispaced", "random"))
    epochs: int = option("Each run's length, in epochs of 20 steps.", 4, least=1)
    precision: str = option("Of training.", "auto")


def tagged(image: np.ndarray) -> np.ndarray:
    """Under a grid of saturation tags, which no training image has."""
    row, column = np.indices(image.shape)
    return image * np.abs(np.cos(0.5 * (row + column)) * np.cos(0.5 * (row - column)))


def scans(slices: SliceSet, count: int, seed: int, change: Change = np.asarray) -> np.ndarray:
    """Full `(slice, coil, row, column)` k-space of evenly spread slices, each with its own coils and phase."""
    chosen, made, shape = slices.spread(count), [], (_SIDE, _SIDE)
    for index in range(len(chosen)):
        rng, first = np.random.default_rng([seed, index]), (slices.size - _SIDE) // 2
        image = np.abs(ifftc(fftc(chosen[index])[first : first + _SIDE, first : first + _SIDE]))
        spins = change(image / image.max()) * np.exp(1j * smooth_field(rng, shape, 1.0))
        maps = receivers.sensitivities(_COILS, shape, (0j, 1 + 1j), rng)[0]
        made.append(fftc(maps * spins) + _NOISE * complex_normal(rng, maps.shape))
    return np.complex64(made)


def as_in_training(slices: SliceSet, count: int) -> np.ndarray:
    """Full k-space from the simulator that trained the shipped weights, where there is little left to learn."""
    chosen, shape = slices.spread(count), (_SIDE, _SIDE)
    return np.complex64(
        [np.add(*simulator.simulate(chosen[n], shape, _COILS, np.random.default_rng(n))) for n in range(count)]
    )


def save(folder: Path, kspace: np.ndarray) -> None:
    """As one scan, named after its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{folder.name}.npy", kspace)


def psnr(model: str | Path, kspace: np.ndarray, mask: np.ndarray) -> float:
    """The mean over slices, inside the object."""
    pairs = zip(rss(ifftc(kspace)), recon_tf.load(model).reconstruct(kspace, mask), strict=True)
    return float(np.mean([metrics.psnr(*(one[metrics.object_mask(pair[0])] for one in pair)) for pair in pairs]))


def train(options: Options, name: str, **flags: object) -> Path:
    """One run on the scans under `name`. Every run has the same steps, each of two strips of 48 rows."""
    return recon_tf.train_model(
        "cascade",
        data_dir=options.output / name,
        run_dir=options.output / f"{name}_run",
        axes="slice,coil,row,column",
        size=_SIDE,
        strip_rows=24,
        batch_size=4,
        val_slices=4,
        epochs=options.epochs,
        precision=options.precision,
        **flags,
    )


def from_scratch(options: Options, splits: dict[str, SliceSet], mask: np.ndarray) -> Iterator[Row]:
    """The same scans, whole or undersampled."""
    full = {name: scans(splits[name], count, count) for name, count in (("train", 20), ("val", 4), ("test", 12))}
    for name, kspace in full.items():
        save(options.output / "supervised" / name, kspace)
        save(options.output / "self_supervised" / name, kspace * mask)
    runs = {
        "Zero-filled": "zero_filled",
        "Supervised": train(options, "supervised", mask=options.mask, acceleration=_ACCELERATION, acs=_ACS),
        "Self-supervised": train(options, "self_supervised"),
    }
    for name, model in runs.items():
        yield {"Test": "from scratch", "Model": name, "PSNR": f"{psnr(model, full['test'], mask):.2f}"}


def fine_tuned(options: Options, name: str, slices: SliceSet, mask: np.ndarray) -> Iterator[Row]:
    """One undersampled scan of eight slices, scored on its own hidden samples."""
    full = scans(slices, 8, 0, tagged) if name == "tagged" else as_in_training(slices, 8)
    save(options.output / name, full * mask)
    run = train(options, name, init_from="cascade")
    for label, model in (("Shipped", "cascade"), (f"Fine-tuned, step {load_notes(run / BEST)['step']}", run)):
        yield {"Test": name, "Model": label, "PSNR": f"{psnr(model, full, mask):.2f}"}


def main(flags: dict) -> None:
    """Writes and prints the table."""
    options, rows = Options(**flags), list[Row]()
    splits, mask = (
        open_dataset(options.data_dir).splits,
        accelerated_mask(options.mask, _ACCELERATION, _ACS, (_SIDE,) * 2, 0),
    )
    for part in options.parts.split(","):
        rows += (
            from_scratch(options, splits, mask)
            if part == "scratch"
            else fine_tuned(options, part, splits["test"], mask)
        )
        files.write_text(options.output / "self_supervised.md", tables.as_markdown(rows))
    print(tables.as_markdown(rows))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
