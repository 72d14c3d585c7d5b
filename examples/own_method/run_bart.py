"""Reconstructs each saved input with BART, into a .cfl file of the same stem:  python run_bart.py INPUTS RESULTS"""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

SETTING = "-R W:3:0:0.003 -i 100"  # tune it on inputs saved with --split val


def bart(command: str, *names: Path) -> None:
    """Runs one of BART's tools."""
    subprocess.run(["bart", *command.split(), *map(str, names)], check=True, stdout=subprocess.DEVNULL)


def write_cfl(stem: Path, coils: np.ndarray) -> None:
    """(coil, row, column), on BART's axes 3, 0 and 1."""
    Path(f"{stem}.hdr").write_text(f"# Dimensions\n{coils.shape[1]} {coils.shape[2]} 1 {len(coils)}\n")
    np.complex64(coils).transpose(0, 2, 1).tofile(f"{stem}.cfl")


def correction(shape: tuple[int, int], flat: Path, point: Path) -> np.ndarray:
    """A factor for k-space. BART 0.8's `pics` shifts or dephases images whose sizes are not multiples of 4."""
    write_cfl(flat, np.ones((1, *shape)))
    bart("pics -S", flat, flat, point)
    bart("fft 3", point, flat)
    return np.exp(-1j * np.angle(np.fromfile(f"{flat}.cfl", np.complex64).reshape(shape, order="F")))


inputs, results = map(Path, sys.argv[1:])
results.mkdir(exist_ok=True)
for path in sorted(inputs.glob("*.h5")):
    with h5py.File(path) as file, tempfile.TemporaryDirectory() as folder:
        kspace, maps = Path(folder, "kspace"), Path(folder, "maps")
        images = [Path(folder, str(number)) for number in range(len(file["kspace"]))]
        ramp = correction(file["kspace"].shape[2:], kspace, maps)
        for coils, image in zip(file["kspace"], images, strict=True):
            if len(coils) > 1:
                write_cfl(kspace, coils)
                bart("ecalib -m1", kspace, maps)
            else:
                write_cfl(maps, np.ones(coils.shape))
            write_cfl(kspace, coils * ramp)
            # -S keeps the input's scale. For k-space simulated from magnitudes, -c (a real image) is BART's due.
            real = "-c" if file.attrs["description"].startswith("simulated") else ""
            bart(f"pics -S {real} {SETTING}", kspace, maps, image)
        bart("join 13", *images, results / path.stem)
