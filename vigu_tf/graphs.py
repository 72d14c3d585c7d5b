"""Draws the graphs that a trained ViGU builds on one slice: a node, its neighbours and their edges."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from data_prep import command, outputs, readers, sampling
from data_prep.command import option
from data_prep.errors import InputError
from data_prep.fourier import fftc
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan
from data_prep.slicing import Slicing, cut_slices
from recon_tf.methods.base import zero_filled
from recon_tf.registry import load_trained
from recon_tf.runs import checkpoint
from recon_tf.runs.record import read_record

log = logging.getLogger(__name__)
_STAGES = ("encoder 1", "encoder 2", "encoder 3", "bottleneck")


@dataclasses.dataclass(frozen=True)
class Options:
    """What to draw."""

    input: Path = option("A scan, in any format that reconstruct reads.")
    output: Path = option("A .png figure, or an .html page on which any patch can be clicked.")
    model: str = option("A run folder of vigu4, vigu2 or their GAN variants.", "vigu4_gauss1d_30")
    slice: int | None = option("Which of the non-empty slices, from 0; by default the middle one.", None, least=0)
    node: str | None = option("A pixel inside the chosen node, as row,column; by default the centre.", None)
    stage: int | None = option("Only this encoder stage, 1 to 3, or 4 for the bottleneck.", None, least=1)
    overwrite: bool = option("Replace an existing output.", False)


def _read_slice(options: Options, slicing: Slicing, reading: ReadOptions) -> np.ndarray:
    scan = readers.read_scans(options.input, reading)[0]
    if not isinstance(scan, ImageScan):
        scan = ImageScan(
            images=sampling.plain_reconstruction(scan), affine=scan.affine, placed=False, frames=scan.frames
        )
    stack = next(cut_slices(scan, slicing), None)
    count = len(stack.images) if stack else 0
    number = count // 2 if options.slice is None else options.slice
    if stack is None or number >= count:
        raise InputError(f"{options.input} has {count} non-empty slices, so there is no slice {number}")
    return stack.images[number]


def _point(text: str | None, size: int) -> tuple[int, int]:
    parts = text.replace(",", " ").split() if text else [str(size // 2)] * 2
    if len(parts) != 2 or not all(part.isdecimal() and int(part) < size for part in parts):
        raise InputError(f"--node is {text!r}; give row,column, each from 0 to {size - 1}")
    return int(parts[0]), int(parts[1])


def _draw(options: Options, mask: dict, reading: dict) -> bytes:
    """The network sees the slice undersampled by the mask flags, or else by the mask it was trained with."""
    from vigu_tf import graph_figures

    folder = checkpoint.find_model(options.model)
    record = read_record(folder)
    if not record.model.startswith("vigu"):
        raise InputError(f"{options.model} is a {record.model}, which has no graphs; give a ViGU")
    image = _read_slice(options, Slicing(**record.slicing), ReadOptions(**reading))
    point = _point(options.node, len(image))
    pattern = MaskSource(**mask or {"mask_file": folder / checkpoint.MASK}).for_shape(image.shape)
    seen = zero_filled(fftc(image)[None, None] * pattern)[..., None]
    found = load_trained(folder).network.encoder_graphs(seen * np.float32(record.input_peak / seen.max()))
    graphs = [
        graph_figures.StageGraph(name, node, cell, np.asarray(neighbours[0]))
        for number, (name, (node, cell, neighbours)) in enumerate(zip(_STAGES, found, strict=True), 1)
        if options.stage in (None, number)
    ]
    if options.output.suffix.lower() == ".png":
        return graph_figures.figure(image, graphs, point)
    return graph_figures.page(image, graphs, point, f"The graphs of {record.model}")


def main(flags: dict, mask: dict, reading: dict) -> None:
    """Writes the figure or the page."""
    options, output = Options(**flags), flags["output"]
    if output.suffix.lower() not in (".png", ".html") or (options.stage or 1) > len(_STAGES):
        raise InputError(f"--output must end in .png or .html, and --stage is at most {len(_STAGES)}")
    how: dict = {"whole_folder": False, "listed": outputs.inputs_of(flags).near(output)}
    model = checkpoint.model_files(options.model)
    with outputs.claim(output.parent, [output.name], flags, mask, reading, reads=model, **how) as scratch:
        (scratch / output.name).write_bytes(_draw(options, mask, reading))
    log.info("Wrote %s", options.output)


FLAGS = (Options, MaskSource, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
