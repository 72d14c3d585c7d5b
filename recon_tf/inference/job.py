"""From files to files: one scan, or a folder of them."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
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
from recon_tf.inference import placing, survey
from recon_tf.inference.reconstruction import UNCERTAINTY, Reconstruction
from recon_tf.inference.scan import ScanOptions, ScanReconstructor
from recon_tf.methods.uncertainty import ErrorLevel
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
        self, source: Path, options: ScanOptions, masks: MaskSource, reading: ReadOptions, **wanted: bool
    ) -> None:
        """`wanted` is passed on to the `ScanReconstructor`."""
        import_plugins(options.plugin)
        if options.model:
            registry.find_record(options.model)
        self.source, self.options, self._reading = source, options, reading
        self.sources = readers.find_scans(source) if source.is_dir() else [source]
        self._reconstruct = ScanReconstructor(options, masks, **wanted)
        flags, model = [vars(group) for group in (options, masks, reading)], checkpoint.model_files(options.model)
        self._inputs = outputs.inputs_of(*flags, more=[source, *self.sources, *model])
        self._job = outputs.job_of(self._inputs, *flags)
        self._levels: list[tuple[ErrorLevel, Path]] = []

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
    def _one_file(self, target: Path | None, overwrite: bool) -> Iterator[Path | None]:
        """A lone file goes in a ledger only where it would otherwise be read back."""
        if target is None:
            yield None
            return
        listed = any(map(self._inputs.near, writers.output_paths(target)))
        output = Output(target.parent, self._inputs, overwrite)
        with self._staged(output, target, self.sources[0], self._job, listed) as folder:
            yield folder / target.name

    def _check_files(self, output: Path | None) -> None:
        self._check_sources()
        if output:
            writers.check_output(output, self.options.part)
        if errors := self.options.uncertainty:
            if not errors.suffix:
                raise InputError(f"--uncertainty is {errors}; for one scan, name a file such as error.nii.gz")
            writers.check_output(errors)
        if self.options.save_maps:
            from data_prep.writers import maps

            maps.check_maps_output(self.options.save_maps)
        flags: dict[Path, str] = {}
        for flag, target in (("output", output), ("save_maps", self.options.save_maps), ("uncertainty", errors)):
            for path in writers.output_paths(target) if target else ():
                if (other := flags.setdefault(files.real(path), flag)) != flag:
                    raise InputError(f"--{other} and --{flag} name the same file, {path}")

    def only_scan(self, advice: str, overwrite: bool, output: Path | None = None) -> Reconstruction:
        """The reconstruction of the input's one scan. It writes any `output`, maps and uncertainty that are named."""
        self._check_files(output)
        with (
            self._one_file(output, overwrite) as for_image,
            self._one_file(self.options.save_maps, overwrite) as for_maps,
            self._one_file(self.options.uncertainty, overwrite) as for_errors,
        ):
            scans = readers.read_scans(self.sources[0], self._reading) if len(self.sources) == 1 else []
            if len(scans) != 1:
                raise InputError(f"{self.source} holds {len(scans) or len(self.sources)} scans; {advice}")
            result = dataclasses.replace(self._solve(scans[0], self.sources[0]), inputs=self._inputs)
            if for_maps and result.maps is not None:
                from data_prep.writers import maps

                maps.write_maps(for_maps, result.maps)
            for scratch, part in ((for_errors, UNCERTAINTY), (for_image, None)):
                if scratch:
                    result.save(scratch, part)
        for target in filter(None, [result.maps is not None and self.options.save_maps, self.options.uncertainty]):
            log.info("Wrote %s", target)
        return result

    def to_file(self, places: Places) -> None:
        """Writes the input's one scan."""
        _log_written(self.only_scan("give a folder as --output", places.overwrite, places.output), places.output)

    def to_folder(self, places: Places) -> None:
        """Writes every scan, keeping existing results and carrying on past failures."""
        if self.options.maps or self.options.save_maps:
            raise InputError("--maps and --save_maps are for one scan; give a file as --output")
        if (errors := self.options.uncertainty) and not is_folder(errors):
            raise InputError(f"--uncertainty is {errors}; with a folder as --output, give a folder, such as that one")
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
                    label = scan.label and f"_{scan.label}"
                    targets = {self.options.part: names.take(base, f"{label}{part}.{places.format}")}
                    if errors:
                        ending = f"{label}_{UNCERTAINTY}.{places.format}"
                        targets[UNCERTAINTY] = names.take(errors / base.relative_to(places.output), ending)
                    self._write(scan, source, targets, output_of)
            except (InputError, OSError) as error:
                causes.append(str(error) if str(source) in str(error) else f"{source}: {error}")
            failures += ["; ".join(causes)] if causes else []
        survey.log_table(self._levels)
        for failure in failures:
            log.warning("Failed: %s", failure)
        if failures:
            raise InputError(f"{len(failures)} of {len(self.sources)} inputs failed; they are listed above")

    def _write(
        self, scan: ImageScan | KspaceScan, source: Path, targets: dict[str, Path], output_of: Callable[[Path], Output]
    ) -> None:
        """Each part of one result. Its job is the scan's digest, so another scan's result never passes for it."""
        job, scratches = scan.digest, {}
        with contextlib.ExitStack() as stack:
            for part, target in targets.items():
                output = output_of(target.parent)
                exists, writer = placing.standing(target, output.ledger)
                if exists and not output.overwrite and writer in (None, job):
                    log.info("Kept %s, which exists; --overwrite replaces it.", target)
                    continue
                writers.check_output(target)
                scratches[part] = stack.enter_context(self._staged(output, target, source, job, listed=True))
            if not scratches:
                return
            result = self._solve(scan, source)
            for part, folder in scratches.items():
                result.save(folder / targets[part].name, part)
        for part in scratches:
            _log_written(result, targets[part])
        if result.estimated_error:
            self._levels.append((result.estimated_error, targets[self.options.part]))


def is_folder(output: Path) -> bool:
    """Whether an output takes several scans: it has no suffix, or is a folder but not a DICOM series."""
    return not output.suffix or (output.is_dir() and output.suffix.lower() != ".dcm")


def _log_written(result: Reconstruction, target: Path) -> None:
    unplaced = "" if result.scan.placed else " (the input gives no position, so its geometry is a placeholder)"
    log.info("Wrote %s%s", target, unplaced)


def reconstruct_file(path: str | Path, model: str | Path | None = None, **options: Any) -> Reconstruction:
    """Reconstructs one scan as the command does. `options` are its flags, such as `denoise=True` or `maps="s.cfl"`.

    `uncertainty=True` fills in the result's `uncertainty` without writing a file.
    """
    options["model"], overwrite = model, options.pop("overwrite", False)
    mapped = isinstance(options.get(UNCERTAINTY), bool) and options.pop(UNCERTAINTY)
    for name in ("maps", "save_maps", UNCERTAINTY, "mask_file"):
        if options.get(name) is not None:
            options[name] = Path(options[name]).expanduser()
    how, masks, reading = (
        {field.name: options.pop(field.name) for field in dataclasses.fields(group) if field.name in options}
        for group in (ScanOptions, MaskSource, ReadOptions)
    )
    if options:
        raise InputError(f"reconstruct_file has no option {min(options)!r}")
    groups = ScanOptions(**how), MaskSource(**masks), ReadOptions(**reading)
    job = Job(Path(path).expanduser(), *groups, everything=True, mapped=mapped)
    return job.only_scan("name one of them, or use the command with a folder as --output", overwrite)
