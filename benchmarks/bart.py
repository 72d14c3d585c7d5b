"""BART, the command-line toolbox, on this project's arrays. Results are cached on disk, since BART is slow."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from data_prep.fourier import fftc

CACHE = Path(tempfile.gettempdir(), "sara-vigu-bart")


def run(command: str, *inputs: np.ndarray, cache: bool = True) -> np.ndarray:
    """Runs `bart <command> inputs... output`; arrays are `(coil, row, column)`, and an input may have sets first.

    Each `{}` in the command stands for one of the first inputs.
    """
    key = hashlib.sha256(b"".join([command.encode(), *(np.complex64(array).tobytes() for array in inputs)])).hexdigest()
    stored = CACHE / f"{key}.npy"
    if cache and stored.exists():
        return np.load(stored)
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{folder}/{number}" for number in range(len(inputs) + 1)]
        for name, array in zip(names, inputs, strict=False):
            sizes = (*array.shape[-2:], 1, *array.shape[-3::-1])
            Path(name + ".hdr").write_text("# Dimensions\n" + " ".join(map(str, sizes)) + "\n")
            np.complex64(array).swapaxes(-1, -2).tofile(name + ".cfl")
        rest = iter(names)
        words = [next(rest) if word == "{}" else word for word in command.split()]
        subprocess.run(["bart", *words, *rest], check=True, capture_output=True)
        rows, columns = map(int, Path(names[-1] + ".hdr").read_text().splitlines()[1].split()[:2])
        result = np.fromfile(names[-1] + ".cfl", np.complex64).reshape(-1, columns, rows).transpose(0, 2, 1)
    if cache:
        CACHE.mkdir(exist_ok=True)
        np.save(stored, result)
    return result


def _corrected(kspace: np.ndarray) -> np.ndarray:
    """Undoes the shift and phase that BART 0.8's `pics` adds unless sizes are multiples of 4, as found with a point."""
    if not any(size % 4 for size in kspace.shape[1:]):
        return kspace
    flat = np.ones((1, *kspace.shape[1:]))
    return kspace * np.exp(-1j * np.angle(fftc(run("pics -S", flat, flat))))


def pics(kspace: np.ndarray, setting: str, cache: bool = True, sets: int = 1) -> np.ndarray:
    """Coil images from masked k-space: `ecalib` if there are several coils, then 100 iterations of `pics`."""
    maps = run(f"ecalib -m{sets}", kspace) if len(kspace) > 1 else np.ones(kspace.shape)
    maps = maps.reshape(sets, *kspace.shape)
    return (maps * run(f"pics -S -i 100 {setting}", _corrected(kspace), maps, cache=cache)[:, None]).sum(0)


def coil_maps(size: int) -> np.ndarray:
    """BART's eight simulated coil maps, scaled so that their squares sum to 1."""
    maps = run(f"phantom -x {size} -S 8")
    return maps / np.linalg.norm(maps, axis=0)
