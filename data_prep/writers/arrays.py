"""Outputs with no geometry: fastMRI submissions, BART and NumPy arrays."""

from pathlib import Path

import h5py
import numpy as np

from data_prep.scans import Scan
from data_prep.writers.naming import companion

BART_AXES = 16


def write_fastmri(path: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Writes the dataset `reconstruction`, `(slice, row, column)`."""
    with h5py.File(path, "w") as file:
        file["reconstruction"] = images
        file.attrs.update(description=description, part=part)


def write_cfl(path: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Writes rows, columns and slices on BART's axes 0 to 2, and frames on its time axis, 10."""
    slices, rows, columns = images.shape
    save_cfl(path, images, [rows, columns, slices // scan.frames, *[1] * 7, scan.frames])


def save_cfl(path: Path, planes: np.ndarray, sizes: list[int]) -> None:
    """Writes `(n, row, column)` planes in turn, as the array that has `sizes` along BART's first axes."""
    text = " ".join(map(str, sizes + [1] * (BART_AXES - len(sizes))))
    companion(path, ".hdr").write_text(f"# Dimensions\n{text}\n", newline="\n")
    with path.open("wb") as file:
        for plane in planes:
            file.write(plane.astype("<c8").tobytes(order="F"))


def write_npy(path: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Writes `(slice, row, column)`."""
    with path.open("wb") as file:
        np.save(file, images, allow_pickle=False)
