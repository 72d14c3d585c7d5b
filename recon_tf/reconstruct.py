"""Reconstructs a scan, or every scan in a folder: raw k-space or images in, a correctly placed image out."""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, readers, writers
from data_prep.command import option, track
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan, KspaceScan
from data_prep.slicing import PLANES
from recon_tf.methods.base import L1_WAVELET, ZERO_FILLED
from recon_tf.runs import checkpoint

log = logging.getLogger(__name__)
_FORMATS = ("nii.gz", "nii", "dcm", "h5", "cfl", "npy", "png")


@dataclasses.dataclass(frozen=True)
class Options:
    """What to read, and where to write."""

    input: Path = option("A scan (k-space or images), or a folder of scans.")
    output: Path = option("A file whose suffix names the format (.dcm: a DICOM series); for several scans, a folder.")
    model: str | None = option("A run folder or a model's name; by default the best shipped one for the input.", None)
    format: str = option("Format of the results in an output folder.", "nii.gz", choices=_FORMATS)
    plane: str = option("Plane in which thin-slice image volumes are undersampled.", "axial", choices=PLANES)
    overwrite: bool = option("Replace existing outputs.", False)


class Job:
    """Reconstructs scans into files, with the model loaded once."""

    def __init__(self, options: Options, masks: MaskSource, reading: ReadOptions, sources: list[Path]) -> None:
        from recon_tf.inference.scan import ScanReconstructor

        self.options, self.reading = options, reading
        self._reconstruct = ScanReconstructor(options.model, masks, options.plane)
        headers = [source.with_suffix(".hdr") for source in sources if source.suffix.lower() in (".img", ".cfl")]
        self._sources = {source.resolve() for source in (*sources, *headers)}

    def taken(self, target: Path) -> bool:
        """Whether `target` exists and must be kept. An input is never replaced."""
        paths = writers.output_paths(target)
        if any(path.resolve() in self._sources for path in paths):
            raise InputError(f"{target} is an input; choose another --output")
        present = [path for path in paths if path.exists() and (path.is_file() or any(path.iterdir()))]
        return bool(present) and not self.options.overwrite

    def write(self, scan: ImageScan | KspaceScan, target: Path) -> None:
        """Reconstructs one scan."""
        result = self._reconstruct(scan)
        writers.write_images(target, result.images, scan, f"sara-vigu: {result.description}")
        log.info(
            "Wrote %s%s",
            target,
            "" if scan.placed else " (the input gives no position, so its geometry is a placeholder)",
        )

    def write_all(self, source: Path, base: Path) -> None:
        """Reconstructs each scan of `source` to `base` plus its label and suffix, keeping existing results."""
        scans = readers.read_scans(source, self.reading)
        for scan in scans:
            label = f"_{scan.label}" if len(scans) > 1 else ""
            target = base.with_name(f"{base.name}{label}.{self.options.format}")
            if self.taken(target):
                log.info("Kept %s, which exists; --overwrite replaces it.", target)
            else:
                self.write(scan, target)


def _bases(sources: list[Path], options: Options) -> list[Path]:
    """Each source's place in the output folder. Sources that differ only in format keep their suffix in the name."""
    root = options.input if options.input.is_dir() and sources != [options.input] else options.input.parent
    places = [
        options.output / source.relative_to(root) if source != root else options.output / root.name
        for source in sources
    ]
    stems = [place.with_name(readers.scan_stem(place)) for place in places]
    folded = [str(stem).lower() for stem in stems]
    return [
        place.with_name(place.name.replace(".", "_")) if folded.count(name) > 1 else stem
        for place, stem, name in zip(places, stems, folded, strict=True)
    ]


def _many(job: Job, sources: list[Path]) -> None:
    failures = []
    for source, base in track(list(zip(sources, _bases(sources, job.options), strict=True)), "Scans"):
        log.info("Reading %s", source)
        try:
            job.write_all(source, base)
        except (InputError, OSError) as error:
            failures.append(str(error) if str(source) in str(error) else f"{source}: {error}")
    for failure in failures:
        log.warning("Failed: %s", failure)
    if failures:
        raise InputError(f"{len(failures)} of {len(sources)} inputs failed; they are listed above")


def _one(job: Job, sources: list[Path]) -> None:
    output = job.options.output
    writers.check_output(output)
    if job.taken(output):
        raise InputError(f"{output} exists; choose another --output, or add --overwrite")
    scans = readers.read_scans(sources[0], job.reading) if len(sources) == 1 else []
    if len(scans) != 1:
        raise InputError(f"{job.options.input} holds {len(scans) or len(sources)} scans; give a folder as --output")
    job.write(scans[0], output)


def main(flags: dict, mask: dict, reading: dict) -> None:
    """An output with a suffix takes one scan; any other is a folder that takes them all."""
    options, masks = Options(**flags), MaskSource(**mask)
    if options.model not in (None, ZERO_FILLED, L1_WAVELET):
        checkpoint.find_model(str(options.model))
    sources = readers.find_scans(options.input) if options.input.is_dir() else [options.input]
    if options.output.resolve() != options.input.resolve() and not options.output.suffix:
        sources = [source for source in sources if not source.resolve().is_relative_to(options.output.resolve())]
    if not sources:
        raise InputError(f"{options.input} holds no scans in a known format")
    job = Job(options, masks, ReadOptions(**reading), sources)
    into_folder = not options.output.suffix or (options.output.is_dir() and options.output.suffix.lower() != ".dcm")
    (_many if into_folder else _one)(job, sources)


FLAGS = (Options, MaskSource, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
