"""One scan to its reconstruction: deciding what the scan is, undersampling it on request, and running a method."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import sampling
from data_prep.command import check_options, option, track
from data_prep.errors import InputError
from data_prep.fourier import center_fit, fftc
from data_prep.mask_source import MaskSource, read_mask
from data_prep.masks import Shape
from data_prep.measurement import MEASURED, SIMULATED, Measurement, measure, measure_scan, slice_order, undersample
from data_prep.people import Owner
from data_prep.scans import ImageScan, KspaceScan
from data_prep.slicing import PLANES, holds_signal, plane_views
from data_prep.writers import PARTS
from recon_tf.inference.reconstruction import Assembly, Reconstruction
from recon_tf.inference.survey import Survey
from recon_tf.methods.base import Reconstructor, zero_filled
from recon_tf.methods.trained import ImageModel, Trained
from recon_tf.registry import ZERO_FILLED, default_model, load

log = logging.getLogger(__name__)
PLAIN = "plain reconstruction"
_SSIM_WINDOW = 7


@dataclasses.dataclass(frozen=True)
class ScanOptions:
    """How to reconstruct, and what is wanted."""

    model: str | None = option("A run folder or a method's name; by default the best shipped one for the input.", None)
    plugin: str | None = option("The Python file or module that registers your own network.", None)
    part: str = option("What is written.", "magnitude", choices=PARTS)
    denoise: bool = option("Give the method's own image, in place of the one that keeps every sample.", False)
    any_mask: bool = option("Let a model that was trained for one mask take another kind or rate.", False)
    maps: Path | None = option("Coil maps to use, in a .npy, .h5 or .cfl file.", None)
    save_maps: Path | None = option("Also write ESPIRiT's coil maps, to a .npy, .h5 or .cfl file.", None)
    uncertainty: Path | None = option("Also write each pixel's estimated error: a file or folder, like --output.", None)
    plane: str = option("Plane in which thin-slice image volumes are undersampled.", "axial", choices=PLANES)

    def __post_init__(self) -> None:
        check_options(self)


class ScanReconstructor:
    """Reconstructs scans, loading each method once. It works out only what `options` ask for, unless `everything`.

    The uncertainty takes time, so it is mapped only if `options` have a place for it, or if `mapped`.
    """

    def __init__(self, options: ScanOptions, masks: MaskSource, everything: bool = False, mapped: bool = False) -> None:
        self._options, self._masks, self._everything = options, masks, everything
        self._mapped = mapped or options.uncertainty is not None
        self._load, self._clues = functools.cache(load), set[str]()

    def __call__(self, scan: ImageScan | KspaceScan, owner: Owner) -> Reconstruction:
        """The scan's reconstruction. What was done is logged, and how well unless the model has seen `owner`."""
        self._clues = {scan.digest, *owner.clues()} if self._masks else set()
        return self._from_images(scan) if isinstance(scan, ImageScan) else self._from_kspace(scan)

    def _method(self, real: bool) -> Reconstructor:
        return self._load(self._options.model or default_model(real))

    def _with_phase(self, available: bool, otherwise: str) -> bool:
        if self._options.part != "magnitude" and not available:
            raise InputError(f"--part {self._options.part} needs a phase, and {otherwise}")
        return available and (self._everything or self._options.part != "magnitude")

    def _from_kspace(self, scan: KspaceScan) -> Reconstruction:
        count, order, maps = scan.kspace.shape[0], slice_order(scan), None
        if self._options.maps:
            from data_prep.readers.maps import read_maps

            maps = read_maps(self._options.maps, scan.kspace.shape, scan.frames)
        patterns = (sampling.measured_mask(scan.kspace[n : n + 1])[0] for n in range(count))
        if self._masks and scan.samples:
            raise InputError(
                "the scan is non-Cartesian, and masks are for the Cartesian grid; leave out the mask flags"
            )
        if self._masks and not all(map(sampling.is_gapless, patterns)):
            raise InputError("the scan is already undersampled; leave out the mask flags, and its own mask is used")
        dense = scan.samples and (samples.trajectory.is_dense for samples in map(scan.samples, range(count)))
        full = dense or map(sampling.is_fully_sampled, patterns)
        plain = not self._masks and not self._options.denoise and all(full)
        one_coil = scan.kspace.shape[1] == 1 and not scan.samples
        middle = measure(scan.kspace[count // 2 : count // 2 + 1][0]) if one_coil else None
        real = middle is not None and bool(middle.kspace.any()) and middle.real
        method = self._load(ZERO_FILLED) if plain else self._method(real)
        if maps is not None and not plain and not method.takes_maps:
            raise InputError(f"{method.name} does not use coil maps; leave out --maps, or choose cascade or sense")

        masks = self._masks.for_frames((scan.kspace.shape[2], scan.kspace.shape[3]), scan.frames) if self._masks else []

        def undersampled(n: int) -> Measurement:
            kspace, given = scan.kspace[n : n + 1][0], None if maps is None else maps[n]
            return undersample(kspace, masks[n * scan.frames // count], scan.image_shape, given)

        with_phase = self._with_phase(not method.magnitude_only, f"{method.name} gives only magnitudes")
        assembly = Assembly((count, *scan.image_shape), scan.frames, with_phase)
        measurements = map(undersampled, order) if self._masks else measure_scan(scan, maps)
        references = sampling.plain_reconstruction(scan) if self._masks else None
        if plain:
            log.info("The scan is fully sampled and there is no --mask, so this is the plain reconstruction.")
        origin = None if plain else SIMULATED if real else MEASURED
        made = self._run(method, measurements, order, assembly, origin, references)
        return self._result(scan, assembly.magnitude, assembly.phase, maps=assembly.maps(scan.kspace.shape[1:]), **made)

    def _canvas(self, shape: Shape, method: Reconstructor) -> Shape:
        """Slices are padded to the size of a mask file, or of the mask that the model was trained for, if they fit."""
        wanted = method.record.mask.shape if isinstance(method, Trained) and method.record.mask else shape
        if self._masks.mask_file:
            rows, columns = read_mask(self._masks.mask_file).shape
            wanted = (rows if rows > 1 else shape[0], columns)
        return (wanted[0], wanted[1]) if wanted[0] >= shape[0] and wanted[1] >= shape[1] else shape

    def _from_images(self, scan: ImageScan) -> Reconstruction:
        if self._options.maps or self._options.save_maps:
            raise InputError("the input holds images, which have no coils; leave out --maps and --save_maps")
        real = not np.iscomplexobj(scan.images)
        with_phase = self._with_phase(not real, "the input's images are not complex")
        method = self._method(real) if self._masks or self._options.model or self._options.denoise else None
        if self._mapped and not self._masks and (isinstance(method, ImageModel) or not self._options.denoise):
            raise InputError("--uncertainty needs k-space, and the input holds images; add a --mask to simulate it")
        if method is None or not (self._masks or self._options.denoise or method.magnitude_only):
            log.info("The input holds images and there is no --mask, so this is the plain reconstruction: a copy.")
            phase = np.angle(scan.images) if with_phase else None
            return self._result(scan, scan.images if real else np.abs(scan.images), phase, description=PLAIN)
        with_phase &= self._with_phase(not method.magnitude_only, f"{method.name} gives only magnitudes")

        def in_plane(images: np.ndarray) -> list[np.ndarray]:
            volumes = np.split(images, scan.frames)
            return [one for volume in volumes for one in next(plane_views(volume, scan, (self._options.plane,)))[1]]

        def in_place(images: np.ndarray) -> np.ndarray:
            output = np.empty(scan.images.shape, np.float32)
            for target, image in zip(in_plane(output), images, strict=True):
                target[:] = image
            return output

        slices = in_plane(np.abs(scan.images) if real else scan.images)
        canvas = self._canvas(slices[0].shape, method)
        assembly = Assembly((len(slices), *slices[0].shape), 1, with_phase)
        if not self._masks and isinstance(method, ImageModel):
            log.info("There is no --mask, so the images are taken to be zero-filled already.")
            for target, one in zip(assembly.magnitude, track(slices, "Slices"), strict=True):
                target[:] = center_fit(method.refine(center_fit(np.abs(one), canvas)[None])[0], one.shape)
            made: dict[str, Any] = {"description": f"reconstructed by {method.name}"}
        else:
            whole = np.ones(canvas, bool)
            mask = self._masks.for_shape(canvas) if self._masks else whole
            measurements = (measure(fftc(center_fit(one, canvas))[None], mask, region=whole) for one in slices)
            origin = SIMULATED if real else "simulated from complex images"
            references = np.abs(slices) if self._masks else None
            made = self._run(method, measurements, range(len(slices)), assembly, origin, references)
            made["uncertainty"] = in_place(made["uncertainty"]) if self._mapped else None
        phase = None if assembly.phase is None else in_place(assembly.phase)
        return self._result(scan, in_place(assembly.magnitude), phase, **made)

    def _result(
        self, scan: ImageScan | KspaceScan, magnitude: np.ndarray, phase: np.ndarray | None, **fields: Any
    ) -> Reconstruction:
        return Reconstruction(magnitude=magnitude, phase=phase, scan=scan, part=self._options.part, **fields)

    def _run(
        self,
        method: Reconstructor,
        measurements: Iterator[Measurement],
        order: Sequence[int],
        assembly: Assembly,
        origin: str | None,
        references: np.ndarray | None,
    ) -> dict[str, Any]:
        """Fills `assembly` and returns the result's other fields. `origin` is that of k-space, or None if plain."""
        survey = Survey(method, self._options.denoise, assembly.magnitude.shape, self._mapped)
        baselines, rates, mask = None if references is None else np.zeros_like(references), [], None
        method.expect(len(order) + survey.cost)
        measurements = measurements if self._options.any_mask else method.fitting(measurements, self._masks)
        solutions = track(method.solve(measurements, self._options.denoise), "Slices", len(order))
        for solution, number in zip(solutions, order, strict=True):
            assembly.add(number, solution)
            survey.add(number, solution)
            measurement = solution.measurement
            if not measurement.kspace.any():
                continue
            rates.append(100 * (mask := measurement.mask).mean())
            if solution.maps is not None and (self._everything or self._options.save_maps):
                assembly.add_maps(number, solution.maps)
            elif self._options.save_maps:
                from recon_tf.physics.espirit import sensitivity_maps

                assembly.add_maps(number, sensitivity_maps(measurement))
            if baselines is not None:
                baselines[number] = center_fit(zero_filled(measurement.kspace), baselines.shape[1:])
        if mask is None:
            raise InputError("the scan holds only zeros")
        if origin is None:
            return {"description": PLAIN, "uncertainty": survey.maps}
        label = self._options.model or method.name
        for caveat in method.caveats(mask, origin != SIMULATED, self._masks):
            log.warning("Note: %s %s.", label, caveat)
        slices = f"{len(order)} slices" if len(order) > 1 else "1 slice"
        log.info("%s: %s, %.1f%% sampled, k-space %s.", label, slices, np.mean(rates), origin)
        if level := survey.finish(assembly.magnitude):
            log.info("Estimated error inside the object: %s.", level)
        if isinstance(method, Trained) and self._clues and self._clues & method.record.seen:
            log.info("Not scored: %s has learned from this person.", label)
        elif references is not None and baselines is not None:
            _log_scores(references, assembly.magnitude, baselines)
        verb = "denoised" if self._options.denoise else "reconstructed"
        mark = ", not its own mask" * bool(method.other_mask(mask, self._masks))
        description = f"{verb} by {method.name} from {np.mean(rates):.0f}% of k-space{mark}"
        return {"description": description, "uncertainty": survey.maps, "estimated_error": level}


def _log_scores(references: np.ndarray, results: np.ndarray, baselines: np.ndarray) -> None:
    from recon_tf.evaluation import metrics

    kept = np.flatnonzero(holds_signal(references))
    if not kept.size or min(references.shape[1:]) < _SSIM_WINDOW:
        log.info("No slice holds enough signal to be scored.")
        return
    psnr, baseline = (
        np.mean([metrics.psnr(references[n], images[n]) for n in kept]) for images in (results, baselines)
    )
    ssim = np.mean([metrics.ssim(references[n], results[n], references[n].max()) for n in kept])
    log.info("Over %d non-empty slices: PSNR %.2f dB (zero-filled %.2f), SSIM %.4f.", kept.size, psnr, baseline, ssim)
