"""The settings that settle what a file leaves ambiguous."""

import dataclasses

from data_prep.errors import InputError

AXIS_NAMES = ("frame", "slice", "partition", "coil", "row", "column", "complex")


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Each field is the command flag of the same name. None leaves the choice to the file's content.

    Attributes:
        axes: A bare array's axes in order, such as "slice,coil,row,column". Besides those four there are
            "frame" (echo or time), "partition" (the third Fourier axis of 3-D k-space) and "complex" (real, imaginary).
        variable: The array to read from a `.mat`, `.npz` or `.h5` file that holds several.
        domain: "kspace" or "image": what a bare array holds.
        dc: "centre" or "corner": where a bare k-space array has its zero frequency.
    """

    axes: str | None = None
    variable: str | None = None
    domain: str | None = None
    dc: str | None = None

    def __post_init__(self) -> None:
        if self.domain not in (None, "kspace", "image"):
            raise InputError(f"--domain is {self.domain!r}: use kspace or image")
        if self.dc not in (None, "centre", "center", "corner"):
            raise InputError(f"--dc is {self.dc!r}: use centre or corner")
        names = self.axis_names
        if names and (len(set(names)) < len(names) or not {"row", "column"} <= set(names) <= set(AXIS_NAMES)):
            raise InputError(
                f"--axes is {self.axes!r}: name each axis once, row and column among them, from {', '.join(AXIS_NAMES)}"
            )

    @property
    def axis_names(self) -> tuple[str, ...]:
        """`axes` as a tuple; empty when it is not given."""
        return tuple(name.strip().lower() for name in self.axes.split(",")) if self.axes else ()
