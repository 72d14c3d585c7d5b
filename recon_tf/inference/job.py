"""From files to files: one scan, or a folder of them."""

import collections
import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from data_prep import readers, writers
from data_prep.command import option, track
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan, KspaceScan
from recon_tf import registry
from recon_tf.inference.reconstruction import Reconstruction, check_not_input, input_paths
from recon_tf.inference.scan import ScanOptions, ScanReconstructor

log = logging.getLogger(__name__)
_FORMATS = ("nii.gz", "nii", "dcm", "h5", "cfl", "npy", "png")


@dataclasses.dataclass(frozen=True)
class Places:
    """What to read, and where to write."""

    input: Path = option("A scan (k-space or images), or a folder of scans.")
    output: Path = option("A file whose suffix names the format (.dcm: a DICOM series); for several scans, a folder.")
    format: str = option("Format of the results in an output folder.", "nii.gz", choices=_FORMATS)
    overwrite: bool = option("Replace existing outputs.", False)


class Job:
    """Reconstructs the scans at or under `source`, with the model loaded once. No input is ever replaced."""

    def __init__(
        self, source: Path, options: ScanOptions, masks: MaskSource, reading: ReadOptions, everything: bool = False
    ) -> None:
        if options.model:
            registry.find_record(options.model)
        self.source, self.options, self._reading = source, options, reading
        self.sources = readers.find_scans(source) if source.is_dir() else [source]
        self._reconstruct = ScanReconstructor(options, masks, everything)

    def _inputs(self) -> frozenset[Path]:
        if not self.sources:
            raise InputError(f"{self.source} holds no scans in a known format")
        return input_paths([*self.sources, *filter(None, [self.options.maps])])

    def only_scan(self, advice: str) -> Reconstruction:
        """Reconstructs the input's one scan, and writes its maps if they were asked for."""
        inputs = self._inputs()
        if self.options.save_maps:
            from data_prep.writers import maps

            maps.check_maps_output(self.options.save_maps)
            check_not_input(self.options.save_maps, inputs)
        scans = readers.read_scans(self.sources[0], self._reading) if len(self.sources) == 1 else []
        if len(scans) != 1:
            raise InputError(f"{self.source} holds {len(scans) or len(self.sources)} scans; {advice}")
        result = dataclasses.replace(self._reconstruct(scans[0]), inputs=inputs)
        if self.options.save_maps and result.maps is not None:
            maps.write_maps(self.options.save_maps, result.maps)
            log.info("Wrote %s", self.options.save_maps)
        return result

    def to_file(self, places: Places) -> None:
        """Writes the input's one scan."""
        writers.check_output(places.output, self.options.part)
        check_not_input(places.output, self._inputs())
        targets = [places.output, *filter(None, [self.options.save_maps])]
        paths = [path.resolve() for target in targets for path in writers.output_paths(target)]
        if len(set(paths)) < len(paths):
            raise InputError("--output and --save_maps name the same file")
        for target in targets:
            if _exists(target) and not places.overwrite:
                raise InputError(f"{target} exists; choose another name, or add --overwrite")
        _save(self.only_scan("give a folder as --output"), places.output)

    def to_folder(self, places: Places) -> None:
        """Writes every scan, keeping existing results and carrying on past failures."""
        if self.options.maps or self.options.save_maps:
            raise InputError("--maps and --save_maps are for one scan; give a file as --output")
        writers.check_output(places.output / f"scan.{places.format}", self.options.part)
        if (output := places.output.resolve()) != self.source.resolve() and not places.output.suffix:
            self.sources = [
                source for source in self.sources if not Path(os.path.realpath(source)).is_relative_to(output)
            ]
        inputs, failures = self._inputs(), []
        for source, base in track(list(zip(self.sources, _bases(self.sources, places), strict=True)), "Scans"):
            log.info("Reading %s", source)
            causes: list[str] = []
            try:
                self._write_all(readers.read_scans(source, self._reading, causes), base, places, inputs)
            except (InputError, OSError) as error:
                causes.append(str(error) if str(source) in str(error) else f"{source}: {error}")
            failures += ["; ".join(causes)] if causes else []
        for failure in failures:
            log.warning("Failed: %s", failure)
        if failures:
            raise InputError(f"{len(failures)} of {len(self.sources)} inputs failed; they are listed above")

    def _write_all(
        self, scans: list[ImageScan | KspaceScan], base: Path, places: Places, inputs: frozenset[Path]
    ) -> None:
        """Each scan goes to `base` plus its label, its part as BIDS names it, and the suffix."""
        part = {"magnitude": "", "phase": "_part-phase", "complex": "_complex"}[self.options.part]
        for scan in scans:
            label = f"_{scan.label}" if scan.label else ""
            target = base.with_name(f"{base.name}{label}{part}.{places.format}")
            check_not_input(target, inputs)
            if _exists(target) and not places.overwrite:
                log.info("Kept %s, which exists; --overwrite replaces it.", target)
            else:
                _save(self._reconstruct(scan), target)


def _exists(target: Path) -> bool:
    return any(path.exists() and (path.is_file() or any(path.iterdir())) for path in writers.output_paths(target))


def _save(result: Reconstruction, target: Path) -> None:
    result.save(target)
    unplaced = "" if result.scan.placed else " (the input gives no position, so its geometry is a placeholder)"
    log.info("Wrote %s%s", target, unplaced)


def _bases(sources: list[Path], places: Places) -> list[Path]:
    """Each source's place in the output folder. Sources that differ only in format keep their suffix in the name."""
    root = places.input if places.input.is_dir() and sources != [places.input] else places.input.parent
    paths = [places.output / (source.relative_to(root) if source != root else root.name) for source in sources]
    stems = [path.with_name(readers.scan_stem(path)) for path in paths]
    counts = collections.Counter(str(stem).lower() for stem in stems)
    return [
        path.with_name(path.name.replace(".", "_")) if counts[str(stem).lower()] > 1 else stem
        for path, stem in zip(paths, stems, strict=True)
    ]


def reconstruct_file(path: str | Path, model: str | Path | None = None, **options: Any) -> Reconstruction:
    """Reconstructs one scan as the command does. `options` are its flags, such as `denoise=True` or `maps="s.cfl"`."""
    options["model"] = model
    for name in ("maps", "save_maps", "mask_file"):
        if options.get(name) is not None:
            options[name] = Path(options[name]).expanduser()
    how, masks, reading = (
        {field.name: options.pop(field.name) for field in dataclasses.fields(group) if field.name in options}
        for group in (ScanOptions, MaskSource, ReadOptions)
    )
    if options:
        raise InputError(f"reconstruct_file has no option {min(options)!r}")
    job = Job(Path(path).expanduser(), ScanOptions(**how), MaskSource(**masks), ReadOptions(**reading), everything=True)
    return job.only_scan("name one of them, or use the command with a folder as --output")
