"""The settings that settle what a file leaves ambiguous."""

import dataclasses
from pathlib import Path

from data_prep.command import check_options, option
from data_prep.errors import InputError

AXIS_NAMES = ("frame", "average", "slice", "partition", "coil", "row", "column", "complex")


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the file's content.

    Besides slice, coil, row and column, `axes` may name "frame" (echo or time), "average", "partition" (the third
    Fourier axis of 3-D k-space) and "complex" (real, imaginary).
    """

    axes: str | None = option("A bare array's axes in order, such as slice,coil,row,column.", None)
    variable: str | None = option("The array to read from a .mat, .npz or .h5 file that holds several.", None)
    domain: str | None = option("What a bare array holds.", None, choices=("kspace", "image"))
    dc: str | None = option("Where bare k-space has its zero frequency.", None, choices=("centre", "center", "corner"))
    seq: Path | None = option("The Pulseq file of a raw scan; by default the one beside it with its name.", None)

    def __post_init__(self) -> None:
        check_options(self)
        names = self.axis_names
        if names and (len(set(names)) < len(names) or not {"row", "column"} <= set(names) <= set(AXIS_NAMES)):
            raise InputError(
                f"--axes is {self.axes!r}: name each axis once, row and column among them, from {', '.join(AXIS_NAMES)}"
            )

    @property
    def axis_names(self) -> tuple[str, ...]:
        """`axes` as a tuple; empty when it is not given."""
        return tuple(name.strip().lower() for name in self.axes.split(",")) if self.axes else ()
