"""The shipped cascades against BART, whose setting for each test is chosen on the val split."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import recon_tf
from benchmarks import bart
from data_prep import command, files
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.fourier import center_fit, fftc, rss
from data_prep.mask_source import read_mask
from recon_tf.evaluation import figures, metrics, tables
from recon_tf.evaluation.cases import USUAL_MASK, Case

log = logging.getLogger(__name__)
MASKS = {f"gauss{n}d {rate}": f"GaussianDistribution{n}DMask_{rate}.mat" for n in (1, 2) for rate in (10, 20, 30)}
MASKS["radial 10"] = "radial_10.mat"
SETTINGS = [
    *(f"-R W:3:0:{w}" for w in (0.0003, 0.001, 0.003, 0.01, 0.03)),
    *(f"-R T:3:0:{w}" for w in (0.003, 0.01, 0.03)),
]
Row = dict[str, object]


@dataclasses.dataclass(frozen=True)
class Options:
    """Where the data are, and what to run."""

    data: Path = option("The folder that holds brain/, contrasts/, kspace/ and masks/.")
    output: Path = option("A folder for the table and the pictures.")
    tests: str = option(
        "Which tests, separated by commas; also by_scan and usual_mask.", "magnitude,eight_coils,withheld"
    )
    cascade: str = option("The complex model.", "cascade")
    cascade_magnitude: str = option("The real-valued model.", "cascade_magnitude")
    split: str = option("The split of brain/ to score; use val while developing.", "test")
    slices: int = option("Slices scored in each test.", 24)
    tuning_slices: int = option("Slices of val that choose BART's setting.", 4)


def _named_images(folder: Path, split: str, count: int) -> list[tuple[str, np.ndarray]]:
    slices = open_dataset(folder, (split,)).splits[split].spread(count)
    return [(entry.name, slices[n] / slices[n].max()) for n, (entry, _) in enumerate(slices.index)]


def _images(folder: Path, split: str, count: int) -> list[np.ndarray]:
    return [image for _, image in _named_images(folder, split, count)]


def _scanned(image: np.ndarray, maps: np.ndarray, noise: float, seed: int) -> np.ndarray:
    """k-space with a smooth phase, and complex noise whose s.d. in each coil is `noise` times the image's peak."""
    rng = np.random.default_rng(seed)
    row, column = np.meshgrid(*(np.linspace(-1, 1, size) for size in image.shape), indexing="ij")
    phase = np.tensordot(rng.uniform(-1.5, 1.5, 5), [row, column, row * column, row**2, column**2], 1)
    kspace = fftc(maps * image * np.exp(1j * phase))
    return np.complex64(kspace + noise * (rng.standard_normal((*kspace.shape, 2)) @ [1, 1j]) / np.sqrt(2))


def _psnr(solve: Callable[[Case], np.ndarray], cases: Sequence[Case]) -> float:
    return float(np.mean([metrics.psnr(case.reference, solve(case)) for case in cases]))


def _bart(setting: str) -> Callable[[Case], np.ndarray]:
    return lambda case: rss(bart.pics(case.kspace * case.mask, setting))


def _ours(model: recon_tf.Reconstructor, denoise: bool = False) -> Callable[[Case], np.ndarray]:
    return lambda case: model.reconstruct(case.kspace[None], case.mask, denoise)[0]


def _compare(
    model: recon_tf.Reconstructor,
    tuning: Sequence[Case],
    scored: Sequence[Case],
    prefix: str = "",
    denoise: bool = False,
) -> Row:
    setting = max((prefix + setting for setting in SETTINGS), key=lambda setting: _psnr(_bart(setting), tuning))
    floor, theirs, ours = (
        _psnr(solve, scored) for solve in (_ours(recon_tf.load("zero_filled")), _bart(setting), _ours(model, denoise))
    )
    scores = {"zero-filled": floor, "BART": theirs, "cascade": ours, "lead": ours - theirs}
    return {name: f"{value:.2f}" for name, value in scores.items()} | {"BART's setting": setting}


def _real_valued(options: Options, groups: dict[str, list[np.ndarray]], masks: dict[str, np.ndarray]) -> Iterator[Row]:
    """Each group of images under each mask, against `pics -c`."""
    model = recon_tf.load(options.cascade_magnitude)
    tuning = _images(options.data / "brain", "val", options.tuning_slices)
    for (group, scored), (name, mask) in itertools.product(groups.items(), masks.items()):
        cases = ([Case(fftc(image)[None], mask, image) for image in images] for images in (tuning, scored))
        yield {"test": f"{group}, {name}", "k-space": "simulated"} | _compare(model, *cases, prefix="-c ")


def _mask_files(options: Options, kind: str = "") -> dict[str, np.ndarray]:
    return {name: read_mask(options.data / "masks" / file) for name, file in MASKS.items() if name.startswith(kind)}


def magnitude(options: Options) -> Iterator[Row]:
    """Real-valued images with the papers' masks."""
    folders = ("brain", "contrasts") if options.split == "test" else ("brain",)
    groups = {f"{it}/{options.split}": _images(options.data / it, options.split, options.slices) for it in folders}
    return _real_valued(options, groups, _mask_files(options))


def by_scan(options: Options) -> Iterator[Row]:
    """The gauss2d rows of contrasts/test, for each scan by itself."""
    groups = collections.defaultdict(list)
    for name, image in _named_images(options.data / "contrasts", "test", options.slices):
        groups[name].append(image)
    return _real_valued(options, groups, _mask_files(options, "gauss2d"))


def usual_mask(options: Options) -> Iterator[Row]:
    """Real-valued images with our own gauss1d 30 mask, which the papers' models are trained for."""
    groups = {f"brain/{options.split}": _images(options.data / "brain", options.split, options.slices)}
    return _real_valued(options, groups, {str(USUAL_MASK): USUAL_MASK.for_shape((256, 256))})


def eight_coils(options: Options) -> Iterator[Row]:
    """BART's coil maps, every fourth line plus 24 central ones, denoised and scored against the noise-free image."""
    mask, maps = center_fit(np.ones((256, 24), bool), (256, 256)) | (np.arange(256) % 4 == 0), bart.coil_maps(256)
    cases = (
        [
            Case(_scanned(image, maps, 0.005, seed), mask, image)
            for seed, image in enumerate(_images(options.data / "brain", *part))
        ]
        for part in (("val", options.tuning_slices), (options.split, options.slices))
    )
    row = _compare(recon_tf.load(options.cascade), *cases, denoise=True)
    yield {"test": f"brain/{options.split}, 8 coils, 4x", "k-space": "simulated"} | row


def _withheld_error(predict: Callable[[np.ndarray, np.ndarray], np.ndarray], kspace: np.ndarray, seed: int) -> float:
    """The NMSE, in dB, of predicting a tenth of the samples outside the central 24x24."""
    mask = kspace[0] != 0
    hidden = (
        mask & ~center_fit(np.ones((24, 24), bool), mask.shape) & (np.random.default_rng(seed).random(mask.shape) < 0.1)
    )
    kept = mask & ~hidden
    predicted = fftc(predict(kspace * kept, kept))
    # BART's transform differs from ours by a sign at some sizes, so each prediction gets one fitted complex factor.
    predicted *= np.vdot(predicted[:, kept], kspace[:, kept]) / np.vdot(predicted[:, kept], predicted[:, kept])
    return float(10 * np.log10(metrics.nmse(kspace[:, hidden], predicted[:, hidden])))


def withheld(options: Options) -> Iterator[Row]:
    """A measured, undersampled 8-coil head with no reference. Lower is better; the lead is BART's error minus ours."""
    kspace = np.load(options.data / "kspace/brain_t1_8coil_UNDERSAMPLED.npy")
    mask, model = kspace[0] != 0, recon_tf.load(options.cascade)
    images = _images(options.data / "brain", "val", options.tuning_slices)
    maps = center_fit(bart.coil_maps(256), mask.shape)
    tuning = [_scanned(center_fit(image, mask.shape), maps, 0.005, seed) * mask for seed, image in enumerate(images)]

    def theirs(setting: str, scans: Sequence[np.ndarray]) -> float:
        return float(
            np.mean([_withheld_error(lambda k, _: bart.pics(k, setting), one, n) for n, one in enumerate(scans)])
        )

    setting = min(SETTINGS, key=lambda setting: theirs(setting, tuning))
    ours = np.mean(
        [_withheld_error(lambda k, kept: model.estimate(k[None], kept)[0], kspace, seed) for seed in range(5)]
    )
    shown = {"BART": rss(bart.pics(kspace, setting)), "cascade": model.reconstruct(kspace[None], mask)[0]}
    files.write_bytes(options.output / "withheld.png", figures.side_by_side(shown))
    scores = {"zero-filled": 0, "BART": theirs(setting, [kspace] * 5), "cascade": ours}
    row = {name: f"{value:.2f}" for name, value in (scores | {"lead": scores["BART"] - ours}).items()}
    yield {"test": "8-coil head, error of withheld samples", "k-space": "measured"} | row | {"BART's setting": setting}


def main(flags: dict) -> None:
    """Runs the tests and writes their table."""
    options, rows = Options(**flags), []
    known = {test.__name__: test for test in (magnitude, by_scan, usual_mask, eight_coils, withheld)}
    for name in options.tests.split(","):
        for row in known[name](options):
            rows.append(row)
            log.info(" | ".join(map(str, row.values())))
    files.write_text(options.output / "versus_bart.md", tables.as_markdown(rows))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
