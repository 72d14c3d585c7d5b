"""Cuts the embedded sample from its three source volumes: axial slabs above the eyes, voxel values unchanged.

    python scripts/cut_sample.py TRAIN.nii.gz VAL.nii.gz TEST.nii.gz

`data_prep/sample/NOTICE.md` says which package ships each volume.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np

SAMPLE = Path(__file__).parents[1] / "data_prep" / "sample"
# Positions along the inferior-to-superior axis.
SLABS = {
    "train/pycortex-s1": slice(122, 186),
    "val/colin27": slice(76, 100),
    "test/myconnectome": slice(168, 200),
}


def main(sources: list[str]) -> None:
    """Writes one slab of each source."""
    for (name, slab), source in zip(SLABS.items(), sources, strict=True):
        cut = nibabel.as_closest_canonical(nibabel.load(source)).slicer[:, :, slab]
        path = SAMPLE / f"{name}.nii.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(np.asarray(cut.dataobj), cut.affine).to_filename(path)


if __name__ == "__main__":
    main(sys.argv[1:])
