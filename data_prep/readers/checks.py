"""The limits and the error handling that all readers share."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data_prep.errors import InputError

MAX_SIDE = 16_384  # Rows or columns of one slice.
MAX_SLICES = 1_000_000
MAX_SLICE_SAMPLES = 2**28  # One k-space slice with all its coils.
MAX_LOADED_SAMPLES = 2**32  # An array that has to be held in memory.
MAX_DEFLATE_RATIO = 1032  # The most that gzip and zip can compress.


class Refusal(Exception):
    """Why a file cannot be used; `reading` puts the file's name in front."""


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns any failure to read `path` as a `kind` file into a one-line `InputError`.

    Libraries quote header values in their errors, and those can be patient details,
    so the line gives the type of the error and not its text.
    """
    try:
        yield
    except InputError:
        raise
    except Refusal as refusal:
        raise InputError(f"{path}: {' '.join(str(refusal).split())}") from None
    except MemoryError:
        raise InputError(f"{path}: too large for this computer's memory") from None
    except PermissionError:
        raise InputError(f"{path}: no permission to read it") from None
    except Exception as error:
        cause = f"it is truncated, damaged or in another format ({type(error).__name__})"
        raise InputError(f"{path}: cannot be read as {kind}: {cause}") from error


def shape_text(shape: Sequence[int]) -> str:
    """A shape as messages give it: `8x230x180`."""
    return "x".join(str(size) for size in shape) or "scalar"


def check_loadable(shape: Sequence[int]) -> None:
    """Refuses a declared shape that is empty or too large to hold in memory."""
    if min(shape, default=0) < 1:
        raise Refusal(f"holds no samples (its size is {shape_text(shape)})")
    if math.prod(int(size) for size in shape) > MAX_LOADED_SAMPLES:
        raise Refusal(f"declares {shape_text(shape)} samples; the limit is {MAX_LOADED_SAMPLES:,}")


def check_stack(slices: int, coils: int, rows: int, columns: int) -> None:
    """Refuses a declared stack of slices that is empty or beyond the limits."""
    declared = f"declares {slices} slices of {rows}x{columns}" + (f" from {coils} coils" if coils != 1 else "")
    if min(slices, coils, rows, columns) < 1:
        raise Refusal(f"holds no samples: it {declared}")
    if slices > MAX_SLICES or max(rows, columns) > MAX_SIDE or coils * rows * columns > MAX_SLICE_SAMPLES:
        raise Refusal(
            f"{declared}; the limit is {MAX_SLICES:,} slices, {MAX_SIDE:,} a side"
            f" and {MAX_SLICE_SAMPLES:,} samples a slice"
        )


def check_stored(declared_bytes: int, stored_bytes: int) -> None:
    """Refuses a header that promises more than its file can hold."""
    if declared_bytes > stored_bytes:
        raise Refusal(f"is truncated: its header declares {declared_bytes:,} bytes, more than the file holds")


def finite(array: np.ndarray) -> np.ndarray:
    """Contiguous float32 or complex64 samples; refuses NaN and infinity."""
    if array.dtype.kind not in "biufc":
        raise Refusal("holds colours, text or records, not MRI samples")
    array = np.ascontiguousarray(array, np.complex64 if array.dtype.kind == "c" else np.float32)
    if bad := array.size - np.count_nonzero(np.isfinite(array)):
        raise Refusal(f"holds NaN or infinite values ({bad:,}); replace them, with zeros for example")
    return array
