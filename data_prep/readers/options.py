"""The settings that settle what a file leaves ambiguous."""

import dataclasses
import re
from pathlib import Path

from data_prep.command import check_options, option
from data_prep.errors import InputError

AXIS_NAMES = ("frame", "average", "slice", "partition", "coil", "row", "column", "sample", "spoke", "complex")
PLANES = ({"row", "column"}, {"sample", "spoke"}, {"sample"})


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the file's content.

    Besides slice, coil, row and column, `axes` may name "frame" (echo or time), "average", "partition" (the third
    Fourier axis of 3-D k-space) and "complex" (real, imaginary). Along a trajectory, "sample" and "spoke" (or arm)
    take the place of row and column.
    """

    axes: str | None = option("A bare array's axes in order, such as slice,coil,row,column.", None)
    variable: str | None = option("The array to read from a .mat, .npz or .h5 file that holds several.", None)
    domain: str | None = option("What a bare array holds.", None, choices=("kspace", "image"))
    dc: str | None = option("Where bare k-space has its zero frequency.", None, choices=("centre", "center", "corner"))
    seq: Path | None = option("The Pulseq file of a raw scan; by default the one beside it with its name.", None)
    trajectory: Path | None = option("The coordinates of a bare array of radial, spiral or other samples.", None)
    matrix: str | None = option("Pixels of a non-Cartesian scan's image, such as 256 or 256x192.", None)

    def __post_init__(self) -> None:
        check_options(self)
        names = self.axis_names
        plane = set(names) & {"row", "column", "sample", "spoke"}
        if names and (len(set(names)) < len(names) or plane not in PLANES or not set(names) <= set(AXIS_NAMES)):
            raise InputError(
                f"--axes is {self.axes!r}: name each axis once, row and column (or sample and spoke) among them,"
                f" from {', '.join(AXIS_NAMES)}"
            )
        if self.matrix is not None and not re.fullmatch(r"[1-9]\d{0,5}(x[1-9]\d{0,5})?", str(self.matrix)):
            raise InputError(f"--matrix is {self.matrix!r}: give a size, such as 256, or rows and columns, as 256x192")

    @property
    def matrix_shape(self) -> tuple[int, int] | None:
        """`matrix` as rows and columns."""
        sizes = str(self.matrix).split("x")
        return None if self.matrix is None else (int(sizes[0]), int(sizes[-1]))

    @property
    def axis_names(self) -> tuple[str, ...]:
        """`axes` as a tuple; empty when it is not given."""
        return tuple(name.strip().lower() for name in self.axes.split(",")) if self.axes else ()
