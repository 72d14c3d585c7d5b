"""Writes small simulated files under the names that the README and the walkthroughs give to a user's own."""

import shutil
import subprocess
from pathlib import Path

import h5py
import nibabel
import numpy as np

from data_prep import make_mask
from data_prep.dataset import SAMPLE
from data_prep.fourier import center_fit, fftc

_SHAPE = (96, 96)


def _kspace(split: str) -> np.ndarray:
    """Two slices of the sample's person, seen by four coils."""
    images = nibabel.load(next((SAMPLE / split).glob("*.nii.gz"))).get_fdata().T[6:8, None, ::2, ::2]
    ramp = np.linspace(0.2, 1, _SHAPE[0]) * np.ones(_SHAPE)
    return np.complex64(fftc(center_fit(images, _SHAPE) * [np.rot90(ramp, turn) * 1j**turn for turn in range(4)]))


for split in ("train", "val", "test"):
    (folder := Path("fastmri", f"multicoil_{split}")).mkdir(parents=True)
    with h5py.File(folder / f"file_{split}.h5", "w") as file:
        file["kspace"] = _kspace(split)
with h5py.File("scan.h5", "w") as file:
    file["kspace"] = _kspace("test") * make_mask("equispaced", 30, _SHAPE)
shutil.copytree(SAMPLE, "miccai2013")
subprocess.run("ismrmrd_generate_cartesian_shepp_logan -m 96 -c 8 -a 2 -w 24 -o meas.h5".split(), check=True)  # noqa: SIM905
