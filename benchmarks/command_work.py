"""What the speed benchmark times as whole processes."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from benchmarks.model_work import Work, scanned
from data_prep.dataset import SAMPLE, open_dataset
from data_prep.fourier import ifftc
from data_prep.nufft import Trajectory
from recon_tf.cascade import simulator
from recon_tf.cascade.trajectory_shapes import golden_radial
from recon_tf.deployment.formats import FORMATS

# A child's peak memory starts from its parent's, so a small process stands between the benchmark and the command.
_WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def process(line: str, folder: Path) -> Work:
    """Runs Python with `line`, in which `{in}` is `folder` and `{out}` a new, empty one."""
    peaks: list[int] = []

    def call() -> None:
        with tempfile.TemporaryDirectory() as out:
            words = [word.format(**{"in": folder, "out": out, "sample": SAMPLE}) for word in line.split()]
            peaks.append(int(subprocess.check_output([sys.executable, "-c", _WATCH, sys.executable, *words])))

    return Work(call, warm_ups=0, peaks=peaks)


def reconstruct(model: str, slices: int, coils: int, shape: tuple[int, int], folder: Path) -> Work:
    """A fastMRI file at 4x, to NIfTI. Slices larger than 320x320 are cropped to that, as fastMRI's targets are."""
    kspace, _ = scanned(min(slices, 6), coils, shape)
    with h5py.File(folder / "scan.h5", "w") as file:
        stored = file.create_dataset("kspace", (slices, coils, *shape), np.complex64)
        file.create_dataset("reconstruction_rss", (slices, *np.minimum(shape, 320)), np.float32)
        for number in range(slices):
            stored[number] = kspace[number % len(kspace)]
    return process(
        f"-m recon_tf.reconstruct --model {model} --input {{in}}/scan.h5 --output {{out}}/scan.nii.gz", folder
    )


def radial(model: str, slices: int, folder: Path) -> Work:
    """Golden-angle spokes at 4x, for 8 coils and a 256x256 image, from NumPy files to NIfTI."""
    points, image = golden_radial(256, 4), open_dataset(None, ("val",)).splits["val"][8]
    signal = simulator.simulate(image, (256, 256), 8, np.random.default_rng(0)).signal
    values = Trajectory(points.reshape(-1, 2), (256, 256)).forward(ifftc(signal)).reshape(8, *points.shape[:2])
    np.save(folder / "points.npy", points)
    np.save(folder / "scan.npy", np.broadcast_to(np.complex64(values), (slices, *values.shape)))
    flags = "--input {in}/scan.npy --trajectory {in}/points.npy --axes slice,coil,spoke,sample --output {out}/a.nii.gz"
    return process(f"-m recon_tf.reconstruct --model {model} --matrix 256 {flags}", folder)


def train(volumes: int, epochs: int, folder: Path) -> Work:
    """A tiny network on volumes of 16 slices, so that the data and the loop decide the memory."""
    rng = np.random.default_rng(0)
    for split, count in (("train", volumes), ("val", 1), ("test", 1)):
        (folder / split).mkdir()
        for number in range(count):
            np.save(folder / split / f"{split}{number}.npy", rng.random((16, 256, 256), np.float32))
    flags = f"--tiny --adversarial_weight 0 --perceptual_weight 0 --val_slices 2 --epochs {epochs}"
    return process(f"-m sara_gan_tf.train --mask gauss1d --rate 30 --data_dir {{in}} --run_dir {{out}} {flags}", folder)


_LINES = {
    "--help": "-m sara_gan_tf.train --help",
    "import tensorflow": "-c __import__('tensorflow')",
    "prepare": "-m data_prep.prepare --input {sample} --output {out}/slices",
    "evaluate": "-m recon_tf.evaluate --model cascade_magnitude --mask gauss1d --rate 30 --output_dir {out}",
    **{f"export {kind}": f"-m recon_tf.export --model cascade --format {kind} --output {{out}}/x" for kind in FORMATS},
}
WORK: dict[str, Callable[[Path], Work]] = {
    **{f"command {name}": functools.partial(process, line) for name, line in _LINES.items()},
    **{
        f"command train {16 * volumes} slices, {epochs} epochs": functools.partial(train, volumes, epochs)
        for volumes, epochs in ((15, 1), (150, 1), (1, 5), (1, 50))
    },
    **{
        f"command {model} {slices}x{coils}x{shape[0]}x{shape[1]}": functools.partial(
            reconstruct, model, slices, coils, shape
        )
        for model in ("cascade", "sense", "grappa")
        for slices in (1, 30, 300)
        for coils, shape in ((1, (256, 256)), (8, (256, 256)), (32, (256, 256)), (15, (640, 372)))
        if model == "cascade" or coils > 1
    },
    **{
        f"command radial {model} {slices}": functools.partial(radial, model, slices)
        for model in ("cascade", "zero_filled")
        for slices in (1, 30, 300)
    },
}
