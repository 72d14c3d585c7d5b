"""From files to files: one scan, or a folder of them."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep import files, outputs, readers, writers
from data_prep.command import option, track
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.outputs import Inputs, Output
from data_prep.people import Owner
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan, KspaceScan
from recon_tf import registry
from recon_tf.inference import placing
from recon_tf.inference.reconstruction import Reconstruction
from recon_tf.inference.scan import ScanOptions, ScanReconstructor
from recon_tf.plugins import import_plugins
from recon_tf.runs import checkpoint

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
        import_plugins(options.plugin)
        if options.model:
            registry.find_record(options.model)
        self.source, self.options, self._reading = source, options, reading
        self.sources = readers.find_scans(source) if source.is_dir() else [source]
        self._reconstruct = ScanReconstructor(options, masks, everything)
        flags, model = [vars(group) for group in (options, masks, reading)], checkpoint.model_files(options.model)
        self._inputs = outputs.inputs_of(*flags, more=[source, *self.sources, *model])
        self._job = outputs.job_of(self._inputs, *flags)

    def _check_sources(self) -> None:
        if not self.sources:
            raise InputError(f"{self.source} holds no scans in a known format")

    def _solve(self, scan: ImageScan | KspaceScan, source: Path) -> Reconstruction:
        return self._reconstruct(scan, Owner.of(source, self.source, scan.person))

    def _staged(
        self, output: Output, target: Path, source: Path, job: str, listed: bool
    ) -> contextlib.AbstractContextManager[Path]:
        names = [target.name + "/"] if writers.is_series(target) else [p.name for p in writers.output_paths(target)]
        stale, origin = writers.series_files(target), placing.origin(source, self.source, target)
        return output.staged(job, names, whole_folder=False, stale=stale, source=origin, listed=listed)

    @contextlib.contextmanager
    def _one_file(self, target: Path, overwrite: bool) -> Iterator[Path]:
        """A lone file goes in a ledger only where it would otherwise be read back."""
        listed = any(map(self._inputs.near, writers.output_paths(target)))
        output = Output(target.parent, self._inputs, overwrite)
        with self._staged(output, target, self.sources[0], self._job, listed) as folder:
            yield folder / target.name

    @contextlib.contextmanager
    def only_scan(self, advice: str, overwrite: bool) -> Iterator[Reconstruction]:
        """Yields the reconstruction of the input's one scan, and then writes its maps if they were asked for."""
        self._check_sources()
        if wanted := self.options.save_maps:
            from data_prep.writers import maps

            maps.check_maps_output(wanted)
        with self._one_file(wanted, overwrite) if wanted else contextlib.nullcontext() as scratch:
            scans = readers.read_scans(self.sources[0], self._reading) if len(self.sources) == 1 else []
            if len(scans) != 1:
                raise InputError(f"{self.source} holds {len(scans) or len(self.sources)} scans; {advice}")
            result = dataclasses.replace(self._solve(scans[0], self.sources[0]), inputs=self._inputs)
            if scratch and result.maps is not None:
                maps.write_maps(scratch, result.maps)
            yield result
        if wanted and result.maps is not None:
            log.info("Wrote %s", wanted)

    def to_file(self, places: Places) -> None:
        """Writes the input's one scan."""
        self._check_sources()
        writers.check_output(places.output, self.options.part)
        targets = [places.output, *filter(None, [self.options.save_maps])]
        paths = [files.real(path) for target in targets for path in writers.output_paths(target)]
        if len(set(paths)) < len(paths):
            raise InputError("--output and --save_maps name the same file")
        with (
            self._one_file(places.output, places.overwrite) as scratch,
            self.only_scan("give a folder as --output", places.overwrite) as result,
        ):
            result.save(scratch)
        _log_written(result, places.output)

    def to_folder(self, places: Places) -> None:
        """Writes every scan, keeping existing results and carrying on past failures."""
        if self.options.maps or self.options.save_maps:
            raise InputError("--maps and --save_maps are for one scan; give a file as --output")
        writers.check_output(places.output / f"scan.{places.format}", self.options.part)
        self.sources = placing.outside(self.sources, self.source, places.output)
        self._check_sources()
        names, failures = placing.Names(Inputs(self.sources)), []
        output_of = functools.cache(lambda folder: Output(folder, self._inputs, places.overwrite))
        part = {"magnitude": "", "phase": "_part-phase", "complex": "_complex"}[self.options.part]
        bases = placing.bases(self.sources, self.source, places.output)
        for source, base in track(list(zip(self.sources, bases, strict=True)), "Scans"):
            log.info("Reading %s", source)
            causes: list[str] = []
            try:
                for scan in readers.read_scans(source, self._reading, causes):
                    target = names.take(base, f"{scan.label and '_' + scan.label}{part}.{places.format}")
                    self._write(scan, source, target, output_of(target.parent))
            except (InputError, OSError) as error:
                causes.append(str(error) if str(source) in str(error) else f"{source}: {error}")
            failures += ["; ".join(causes)] if causes else []
        for failure in failures:
            log.warning("Failed: %s", failure)
        if failures:
            raise InputError(f"{len(failures)} of {len(self.sources)} inputs failed; they are listed above")

    def _write(self, scan: ImageScan | KspaceScan, source: Path, target: Path, output: Output) -> None:
        """One result of a folder. Its job is the scan's digest, so another scan's result never passes for it."""
        job, (exists, writer) = scan.digest, placing.standing(target, output.ledger)
        if exists and not output.overwrite and writer in (None, job):
            log.info("Kept %s, which exists; --overwrite replaces it.", target)
            return
        writers.check_output(target, self.options.part)
        with self._staged(output, target, source, job, listed=True) as folder:
            (result := self._solve(scan, source)).save(folder / target.name)
        _log_written(result, target)


def _log_written(result: Reconstruction, target: Path) -> None:
    unplaced = "" if result.scan.placed else " (the input gives no position, so its geometry is a placeholder)"
    log.info("Wrote %s%s", target, unplaced)


def reconstruct_file(path: str | Path, model: str | Path | None = None, **options: Any) -> Reconstruction:
    """Reconstructs one scan as the command does. `options` are its flags, such as `denoise=True` or `maps="s.cfl"`."""
    options["model"], overwrite = model, options.pop("overwrite", False)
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
    with job.only_scan("name one of them, or use the command with a folder as --output", overwrite) as result:
        return result
