"""Where a command's mask comes from: a kind with a rate or an acceleration, or a file."""

import dataclasses
import functools
import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.command import check_options, option
from data_prep.errors import InputError
from data_prep.fourier import center_fit
from data_prep.masks import (
    MASK_KINDS,
    MAX_SIDE,
    Shape,
    accelerated_mask,
    check_rate,
    keeps_columns,
    make_mask,
    stretched,
)

log = logging.getLogger(__name__)
_SUFFIXES = (".mat", ".npy", ".png", ".tif", ".tiff")
_ACS, _MOST_DISTORTION = 24, 4


def _matlab_arrays(path: Path) -> dict[str, np.ndarray]:
    import h5py
    import scipy.io
    import scipy.sparse

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {name: item[()].T for name, item in file.items() if isinstance(item, h5py.Dataset)}
    found = {name: item for name, item in scipy.io.loadmat(path).items() if not name.startswith("__")}
    return {name: item.toarray() if scipy.sparse.issparse(item) else item for name, item in found.items()}


def _arrays(path: Path) -> dict[str, np.ndarray]:
    from PIL import Image

    if path.suffix.lower() == ".mat":
        return _matlab_arrays(path)
    if path.suffix.lower() == ".npy":
        return {"array": np.load(path, mmap_mode="r")}
    with Image.open(path) as picture:
        return {"picture": np.asarray(picture.convert("F"))}


def _centered(mask: np.ndarray, path: Path) -> np.ndarray:
    """Moves the densely sampled region to the centre if the file keeps it in the corners."""
    shifted = np.fft.fftshift(mask)
    for share in (16, 4):
        window = tuple(min(size, max(3, size // share)) for size in mask.shape)
        middle, corners = center_fit(mask, window).mean(), center_fit(shifted, window).mean()
        if abs(middle - corners) > 0.1:
            break
    else:
        if (mask == shifted).all():
            return mask
        raise InputError(f"{path}: neither the centre nor the corners are densely sampled, so the origin is unknown")
    if min(middle, corners) == 0 and mask.mean() > 0.5 and (mask != mask[:1]).any() | (max(middle, corners) < 1):
        raise InputError(f"{path}: the mask seems inverted; sampled positions must be the non-zero ones")
    return mask if middle > corners else shifted


def _stored(path: Path) -> np.ndarray:
    """A file's boolean mask as it is stored, with two axes or three."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a mask file ends in {', '.join(_SUFFIXES)}")
    try:
        arrays = _arrays(path)
    except Exception as error:
        raise InputError(f"{path}: cannot read the mask ({error})") from error
    arrays = {name: array for name, array in arrays.items() if array.size > 1 and array.dtype.kind in "biufc"}
    if len(arrays) != 1:
        raise InputError(f"{path}: expected one array, found {', '.join(arrays) or 'none'}; save the mask alone")
    values = np.atleast_2d(np.squeeze(*arrays.values()))
    if values.ndim > 3 or max(values.shape) > MAX_SIDE:
        raise InputError(f"{path}: a mask is (row, column), at most {MAX_SIDE} a side; found shape {values.shape}")
    mask = np.asarray(values != 0)
    if len(np.unique(values[mask])) != 1 or not np.isfinite(values).all():
        raise InputError(f"{path}: a mask holds zero and one other value, for the sampled positions")
    return mask


def read_mask(path: Path) -> np.ndarray:
    """A centred boolean mask from a file: `(row, column)`, or `(1, column)` if the file lists columns."""
    mask = _stored(path)
    if mask.ndim != 2:
        raise InputError(
            f"{path}: a mask is (row, column), or for k-space with frames, one for each; found shape {mask.shape}"
        )
    return _centered(mask, path)


def _frame_masks(path: Path, shape: Shape, frames: int) -> np.ndarray | None:
    """Centred `(frame, row, column)` masks, if a file has one for each frame along its first or last axis."""
    stored = _stored(path)
    readings = (stored, np.moveaxis(stored, -1, 0))[:: -1 if path.suffix.lower() == ".mat" else 1]
    masks = next((one for one in readings if one.shape in ((frames, *shape), (frames, shape[1]))), None)
    if masks is None or stored.shape == shape or frames == 1:
        return None
    masks = np.broadcast_to(masks.reshape(frames, -1, shape[1]), (frames, *shape))
    shared = np.logical_and.reduce(masks)
    is_centred = not shared.any() or (_centered(shared, path) == shared).all()
    return masks.copy() if is_centred else np.fft.fftshift(masks, (1, 2))


def _check_stretch(path: Path, mask: np.ndarray, shape: Shape) -> None:
    """Refuses a mask whose size suggests that it means something else. Any other is announced."""
    sizes = "{}: the mask is {}x{} but the slices are {}x{}".format(path, *mask.shape, *shape)
    if mask.shape == shape[::-1]:
        raise InputError(f"{sizes}; transpose it")
    distortion = shape[0] / mask.shape[0] * mask.shape[1] / shape[1]
    if not keeps_columns(mask) and max(distortion, 1 / distortion) > _MOST_DISTORTION:
        raise InputError(f"{sizes}; a row for each frame needs k-space with as many frames and columns")
    log.info("%s, so it is stretched, at the same rate.", sizes)


@dataclasses.dataclass(frozen=True)
class MaskSource:
    """Gives the same mask for a shape every time. It is false when no mask was asked for."""

    mask: str | None = option("Kind of undersampling mask.", None, choices=MASK_KINDS)
    rate: float | None = option("Percentage of k-space sampled.", None)
    mask_seed: int = option("Seed of the mask's pattern.", 0, least=0)
    mask_file: Path | None = option("A mask in a .mat, .npy, .png or .tif file, in place of --mask and --rate.", None)
    acceleration: int | None = option("In place of --rate: every R-th line, or as many at random.", None, least=1)
    acs: int | None = option(
        f"With --acceleration: the central lines that are added; {_ACS} if not given.", None, least=0
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.rate is not None:
            check_rate(self.rate)
        if self.mask_file and (self.mask or self.rate or self.acceleration):
            raise InputError("give either --mask_file, or --mask with --rate or --acceleration, not both")
        if self.acceleration:
            if self.rate or self.mask not in (None, "equispaced", "random"):
                raise InputError("--acceleration takes the place of --rate, with --mask equispaced or random")
            object.__setattr__(self, "mask", self.mask or "equispaced")
            object.__setattr__(self, "acs", _ACS if self.acs is None else self.acs)
        elif self.acs is not None:
            raise InputError("--acs goes with --acceleration, as in --mask equispaced --acceleration 4 --acs 24")
        elif (self.mask is None) != (self.rate is None):
            raise InputError("--mask and --rate go together, as in --mask gauss1d --rate 30")

    def __bool__(self) -> bool:
        return bool(self.mask or self.mask_file)

    def __str__(self) -> str:
        if self.acceleration:
            return f"{self.mask} {self.acceleration}x, {self.acs} ACS"
        return self.mask_file.name if self.mask_file else f"{self.mask} {self.rate:g}%"

    @property
    def label(self) -> str:
        """The mask as part of a folder's name; empty if there is none."""
        if self.acceleration:
            return f"{self.mask}_{self.acceleration}x_acs{self.acs}"
        return self.mask_file.stem if self.mask_file else f"{self.mask}_{self.rate:g}" if self else ""

    @property
    def seeded(self) -> bool:
        """Whether another seed gives another pattern."""
        return self.mask not in (None, "radial", "spiral")

    @functools.cached_property
    def _made(self) -> dict[Shape, np.ndarray]:
        return {}

    def for_shape(self, shape: Shape) -> np.ndarray:
        """The boolean `(row, column)` mask for slices of `shape`."""
        if shape not in self._made:
            self._made[shape] = self._make(shape)
        return self._made[shape]

    def for_frames(self, shape: Shape, frames: int) -> list[np.ndarray]:
        """The mask of each frame: the same one, unless the mask file has one for each."""
        masks = _frame_masks(self.mask_file, shape, frames) if self.mask_file else None
        return [self.for_shape(shape)] * frames if masks is None else list(masks)

    def _make(self, shape: Shape) -> np.ndarray:
        if self.mask and self.acceleration:
            return accelerated_mask(self.mask, self.acceleration, self.acs or 0, shape, self.mask_seed)
        if self.mask and self.rate:
            return make_mask(self.mask, self.rate, shape, self.mask_seed)
        if not self.mask_file:
            raise InputError("give --mask and --rate (such as --mask gauss1d --rate 30), or --mask_file")
        mask = read_mask(self.mask_file)
        if mask.shape not in (shape, (1, shape[1])):
            _check_stretch(self.mask_file, mask, shape)
        return stretched(mask, shape)

    def describe(self, shape: Shape) -> dict[str, Any]:
        """A record of the mask for `shape`: its name, achieved rate in percent, and a digest of its pattern."""
        mask = self.for_shape(shape)
        return {
            "name": str(self),
            "shape": list(shape),
            "achieved_rate": round(100 * float(mask.mean()), 2),
            "digest": mask_digest(mask),
        }


def mask_digest(mask: np.ndarray) -> str:
    """Identifies a boolean mask's pattern."""
    return hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()[:16]
