"""NIfTI output: float32 or complex64, on the input's own grid when the input was a volume."""

from pathlib import Path
from typing import Any

import numpy as np

from data_prep import command
from data_prep.scans import Scan
from data_prep.writers import sidecar
from data_prep.writers.naming import companion

with command.without("pydicom"):  # nibabel wants it only for header extensions, and it is most of the import
    import nibabel

    from data_prep.readers.images.volumes import VolumeSource

NIFTI1_MAX_SIDE = 32_767
# All that is copied from a NIfTI input. Free-text fields and extensions can hold patient details.
GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "dim_info", "toffset", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def write(path: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Writes `(slice, row, column)` images; a scan that was no volume is stored as `(column, row, slice[, frame])`."""
    volumes = np.moveaxis(images.reshape(scan.frames, -1, *images.shape[1:]), 0, -1)
    source = scan.source
    if isinstance(source, VolumeSource):
        restored = volumes.transpose(*source.layout[:, 0], 3)
        array = nibabel.apply_orientation(restored, np.column_stack([range(3), source.layout[:, 1]]))
        array, affine, original = array.reshape(source.shape, order="F"), source.affine, source.header
    else:
        array = volumes.transpose(2, 1, 0, 3)
        array, affine, original = array if scan.frames > 1 else array[..., 0], scan.affine[:, [2, 1, 0, 3]], None

    large = max(array.shape) > NIFTI1_MAX_SIDE or isinstance(original, nibabel.Nifti2Header)
    image: Any = (nibabel.Nifti2Image if large else nibabel.Nifti1Image)(array, None)
    header = image.header
    if original is not None:
        for field in GEOMETRY_FIELDS:
            header[field] = original[field]
    else:
        code = "scanner" if scan.placed else "unknown"
        header.set_sform(affine, code)
        header.set_qform(affine, "unknown" if _is_sheared(affine) else code)
        header.set_xyzt_units("mm")
    header["descrip"] = description.encode(errors="replace")[:79].decode(errors="ignore").encode()
    image.to_filename(path)
    sidecar.write(companion(path, ".json"), scan, description, part)


def _is_sheared(affine: np.ndarray) -> bool:
    """Whether the axes are not at right angles, which a qform cannot express."""
    axes = affine[:3, :3] / nibabel.affines.voxel_sizes(affine)
    return not np.allclose(axes.T @ axes, np.eye(3), atol=1e-3)
