"""A model beside BART and GRAPPA on fully sampled scanner data, scored inside the object."""

import csv
import dataclasses
import functools
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import recon_tf
from benchmarks import bart
from data_prep import command, files
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc, ifftc, rss
from recon_tf.cascade import anatomy, simulator
from recon_tf.evaluation import figures, tables

log = logging.getLogger(__name__)
Row = dict[str, object]


@dataclasses.dataclass(frozen=True)
class Options:
    """Where the data are, and what to run."""

    data: Path = option("A folder of .npz scans (kspace, inside, mask_*), with the peers' tuned scores in PEERS.tsv.")
    output: Path = option("A folder for the tables and the pictures.")
    model: str = option("The model to score.", "cascade")
    pictures: int = option("How many cases are drawn, the worst first.", 6)


@dataclasses.dataclass(frozen=True)
class RealCase:
    """A scan's `(coil, row, column)` k-space, one of its masks, the object's pixels, and its row of `PEERS.tsv`."""

    kspace: np.ndarray
    mask: np.ndarray
    inside: np.ndarray
    peers: dict[str, str]

    @functools.cached_property
    def reference(self) -> np.ndarray:
        """The root sum of squares of the whole scan."""
        return rss(ifftc(self.kspace))

    def psnr(self, image: np.ndarray) -> float:
        """Inside the object, with the reference's maximum as the peak."""
        return float(10 * np.log10(self.reference.max() ** 2 / np.mean((image - self.reference)[self.inside] ** 2)))

    def best_recorded(self) -> float:
        """The better of the tuned peers' scores."""
        return max(float(self.peers[name]) for name in ("bart", "grappa") if self.peers[name])

    def solved_by(self, model: recon_tf.Reconstructor) -> np.ndarray:
        """A model's image, with its default settings."""
        return model.reconstruct(self.kspace[None], self.mask)[0]


def read_cases(folder: Path) -> list[RealCase]:
    """One for each row of `PEERS.tsv`."""
    cases = []
    for row in csv.DictReader((folder / "PEERS.tsv").read_text().splitlines(), delimiter="\t"):
        with np.load(folder / f"{row['scan']}.npz") as scan:
            cases.append(RealCase(scan["kspace"], scan[f"mask_{row['mask']}"], scan["inside"], row))
    return cases


def _bart(case: RealCase) -> np.ndarray:
    """At the case's tuned setting, such as `m2 W:3:0:0.003+dc`: sets of maps, regulariser, and samples put back."""
    sets, regulariser = case.peers["bart_setting"].split()
    coils = bart.pics(case.kspace * case.mask, f"-R {regulariser.removesuffix('+dc')}", sets=int(sets[1:]))
    return rss(ifftc(np.where(case.mask, case.kspace, fftc(coils))) if regulariser.endswith("+dc") else coils)


def _summary(rows: Sequence[Row]) -> Iterator[Row]:
    groups: dict[str, Callable[[Row], bool]] = {
        "several coils": lambda row: row["coils"] != 1,
        "several coils, people only": lambda row: row["coils"] != 1 and "phantom" not in str(row["scan"]),
        "one coil": lambda row: row["coils"] == 1,
    }
    for name, belongs in groups.items():
        if leads := [float(str(row["lead"])) for row in rows if belongs(row)]:
            yield {
                "cases": name,
                "count": len(leads),
                "mean lead": f"{np.mean(leads):.2f}",
                "worst": f"{min(leads):.2f}",
            }


def undersampled(cases: Sequence[RealCase], model: recon_tf.Reconstructor, options: Options) -> list[Row]:
    """Scores every case, and draws the worst."""
    rows, results, zero_filled, grappa = [], [], recon_tf.load("zero_filled"), recon_tf.load("grappa")
    for case in cases:
        images = {"zero-filled": case.solved_by(zero_filled), "BART": _bart(case)}
        images |= {"grappa": case.solved_by(grappa)} if case.peers["grappa"] else {}
        images[model.name] = ours = case.solved_by(model)
        row: Row = {"scan": case.peers["scan"], "mask": case.peers["mask"], "coils": len(case.kspace)}
        row |= {name: f"{case.psnr(image):.2f}" for name, image in images.items()}
        # At sizes that are no multiple of 4, BART's recorded scores suffer from a shift that `bart.pics` undoes.
        lead = case.psnr(ours) - max(case.best_recorded(), case.psnr(images["BART"]))
        rows.append(row | {"best recorded": f"{case.best_recorded():.2f}", "lead": f"{lead:.2f}"})
        results.append((lead, case, images))
        log.info(" | ".join(map(str, rows[-1].values())))
    for rank, (_, case, images) in enumerate(sorted(results, key=lambda result: result[0])[: options.pictures], 1):
        name = f"{rank:02}_{case.peers['scan']}_{case.peers['mask']}.png"
        files.write_bytes(options.output / name, figures.png(figures.comparison(case.reference, case.mask, images)))
    return rows


def partial_fourier(scans: Sequence[RealCase], model: recon_tf.Reconstructor) -> Iterator[Row]:
    """The first 6/8 of each scan's phase-encoding lines."""
    for scan in scans:
        columns = scan.mask.shape[1]
        kept = round(0.75 * columns)
        case = dataclasses.replace(scan, mask=np.broadcast_to(np.arange(columns) < kept, scan.mask.shape))
        images = {
            "zero-filled": rss(ifftc(case.kspace * case.mask)),
            "bart homodyne": rss(bart.run(f"homodyne 1 {kept / columns}", case.kspace * case.mask)),
            model.name: case.solved_by(model),
        }
        yield {"scan": case.peers["scan"]} | {name: f"{case.psnr(image):.2f}" for name, image in images.items()}


def beside_simulated(scans: Sequence[RealCase]) -> bytes:
    """Each scan's magnitude, phase and k-space, above those of a simulated one with its size and coils."""
    slices, figure = (
        open_dataset(None, ("train",)).splits["train"],
        Figure((1.6 * len(scans), 10), layout="constrained"),
    )
    grid = figure.subplots(6, len(scans), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for seed, (scan, column) in enumerate(zip(scans, grid.T, strict=True)):
        rng = np.random.default_rng(seed)
        image = anatomy.varied_anatomy(slices[int(rng.integers(len(slices)))], rng)
        made = np.add(*simulator.simulate(image, scan.mask.shape, len(scan.kspace), rng))
        for name, kspace, axes in ((scan.peers["scan"], scan.kspace, column[:3]), ("simulated", made, column[3:])):
            axes[0].imshow(rss(ifftc(kspace)) ** 0.7, "gray")
            axes[0].set_title(name, fontsize=7)
            axes[1].imshow(np.angle(ifftc(kspace[0])), "twilight", interpolation="nearest")
            axes[2].imshow(np.log10(rss(kspace) / rss(kspace).max() + 1e-6), "gray", vmin=-4)
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def main(flags: dict) -> None:
    """Writes the tables and the pictures."""
    options = Options(**flags)
    cases, model = read_cases(options.data), recon_tf.load(options.model)
    scans, rows = list({case.peers["scan"]: case for case in cases}.values()), undersampled(cases, model, options)
    parts = [list(_summary(rows)), rows, list(partial_fourier(scans, model))]
    files.write_text(options.output / "real_scans.md", "\n".join(map(tables.as_markdown, parts)))
    files.write_bytes(options.output / "simulated.png", beside_simulated(scans))
    print(tables.as_markdown(parts[0]))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
