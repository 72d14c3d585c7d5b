"""Outputs with no geometry: fastMRI submissions, BART and NumPy arrays."""

from pathlib import Path

import h5py
import numpy as np

from data_prep.scans import Scan


def write_fastmri(path: Path, images: np.ndarray, scan: Scan, description: str) -> None:
    """Writes the dataset `reconstruction`, `(slice, row, column)`."""
    with h5py.File(path, "w") as file:
        file["reconstruction"] = images
        file.attrs["description"] = description


def write_cfl(path: Path, images: np.ndarray, scan: Scan, description: str) -> None:
    """Writes rows, columns and slices on BART's axes 0 to 2, and frames on its time axis, 10."""
    slices, rows, columns = images.shape
    sizes = [rows, columns, slices // scan.frames, *[1] * 7, scan.frames, *[1] * 5]
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n", newline="\n")
    with path.open("wb") as file:
        for image in images:
            file.write(image.astype("<c8").tobytes(order="F"))


def write_npy(path: Path, images: np.ndarray, scan: Scan, description: str) -> None:
    """Writes float32 `(slice, row, column)`."""
    with path.open("wb") as file:
        np.save(file, images, allow_pickle=False)
