"""One scan to its image: deciding what the scan is, undersampling it on request, and running a model slice by slice."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator

import numpy as np

from data_prep import sampling
from data_prep.command import track
from data_prep.errors import InputError
from data_prep.fourier import center_fit, fftc, ifftc
from data_prep.mask_source import MaskSource, read_mask
from data_prep.masks import Shape, keeps_columns
from data_prep.scans import ImageScan, KspaceScan
from data_prep.slicing import holds_signal, plane_views
from recon_tf.evaluation import metrics
from recon_tf.evaluation.cases import MEASURED, SIMULATED, Case, batches, solve
from recon_tf.inference import calibration
from recon_tf.methods.base import ZERO_FILLED, Reconstructor, is_real_image, load, zero_filled
from recon_tf.methods.trained import ImageModel, Trained

log = logging.getLogger(__name__)
PLAIN = "plain reconstruction"
_SSIM_WINDOW = 7


@dataclasses.dataclass(frozen=True)
class Result:
    """Float32 `(slice, row, column)` images in the scan's units and order, and how they were made."""

    images: np.ndarray
    description: str


def _without_oversampling(kspace: np.ndarray, mask: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Crops the field of view along a fully sampled readout, which loses nothing and saves time."""
    if rows >= len(mask) or not keeps_columns(mask):
        return kspace, mask
    return fftc(center_fit(ifftc(kspace, (-2,)), (rows, mask.shape[1])), (-2,)), mask[:rows]


class ScanReconstructor:
    """Reconstructs scans with one model, or with the best shipped one for each if `model` is None."""

    def __init__(self, model: str | None, masks: MaskSource, plane: str = "axial") -> None:
        self._model, self._masks, self._plane = model, masks, plane
        self._load = functools.cache(load)

    def __call__(self, scan: ImageScan | KspaceScan) -> Result:
        """The scan's image. What was done, and how well, is logged."""
        return self._from_images(scan) if isinstance(scan, ImageScan) else self._from_kspace(scan)

    def _from_kspace(self, scan: KspaceScan) -> Result:
        count = scan.kspace.shape[0]
        slices = lambda: (scan.kspace[n : n + 1][0] for n in range(count))  # noqa: E731
        full = all(sampling.is_fully_sampled(sampling.measured_mask(one[None])[0]) for one in slices())
        if full and not self._masks:
            log.info("The scan is fully sampled and there is no --mask, so this is the plain reconstruction.")
            return Result(sampling.plain_reconstruction(scan), PLAIN)
        if self._masks and not full:
            raise InputError("the scan is already undersampled; leave out the mask flags, and its own mask is used")

        def cases() -> Iterator[Case]:
            for number, kspace in enumerate(slices()):
                mask = sampling.measured_mask(kspace[None])[0]
                if len(kspace) > 1 and mask.any() and self._model != ZERO_FILLED and not calibration.has_center(mask):
                    kspace, mask = calibration.fill_center(kspace, mask, calibration.reference_lines(scan, number))
                reference = center_fit(zero_filled(kspace), scan.image_shape) if full else np.zeros(scan.image_shape)
                mask = mask & self._masks.for_shape(mask.shape) if full else mask
                yield Case(*_without_oversampling(kspace, mask, scan.image_shape[0]), reference)

        middle = scan.kspace[count // 2 : count // 2 + 1]
        real = bool(middle.any()) and is_real_image(middle, sampling.measured_mask(middle)[0])
        return self._run(cases(), count, real, SIMULATED if real else MEASURED, scored=full)

    def _canvas(self, shape: Shape) -> Shape:
        """Slices are padded to the size of a mask file, or of the mask that the model was trained for, if they fit."""
        model = self._load(self._model) if self._model else None
        wanted = model.record["mask"]["shape"] if isinstance(model, Trained) and model.record["mask"] else shape
        if self._masks.mask_file:
            wanted = read_mask(self._masks.mask_file).shape
            wanted = wanted if wanted[0] > 1 else (shape[0], wanted[1])
        return (wanted[0], wanted[1]) if wanted[0] >= shape[0] and wanted[1] >= shape[1] else shape

    def _from_images(self, scan: ImageScan) -> Result:
        model = self._load(self._model) if self._model else None
        output = np.abs(scan.images)
        if not self._masks and not isinstance(model, ImageModel):
            log.info("The input holds images and there is no --mask, so this is the plain reconstruction: a copy.")
            return Result(output if np.iscomplexobj(scan.images) else scan.images, PLAIN)

        def in_plane(images: np.ndarray) -> list[np.ndarray]:
            volumes = np.split(images, scan.frames)
            return [one for volume in volumes for one in next(plane_views(volume, scan, (self._plane,)))[1]]

        real = not np.iscomplexobj(scan.images)
        slices, targets = in_plane(output if real else scan.images), in_plane(output)
        canvas = self._canvas(slices[0].shape)
        if not self._masks and isinstance(model, ImageModel):
            log.info("There is no --mask, so the images are taken to be zero-filled already.")
            refined = [
                center_fit(model.refine(center_fit(one, canvas)[None])[0], one.shape)
                for one in track(targets, "Slices")
            ]
            result = Result(np.stack(refined), f"reconstructed by {model.record['model']}")
        else:
            mask = self._masks.for_shape(canvas)
            cases = (Case(fftc(center_fit(one, canvas))[None], mask, np.abs(one)) for one in slices)
            result = self._run(cases, len(slices), real, SIMULATED if real else "simulated from complex images", True)
        for target, image in zip(targets, result.images, strict=True):
            target[:] = image
        return Result(output, result.description)

    def _run(self, cases: Iterator[Case], count: int, real: bool, origin: str, scored: bool) -> Result:
        name = self._model or ("cascade_magnitude" if real else "cascade")
        model, images, scores = self._load(name), [], []
        brightest, probe = 0.0, None
        for case, image in track(_solved(model, cases), "Slices", count):
            images.append(image)
            if image.sum() > brightest:
                brightest, probe = image.sum(), case
            if scored:
                scores.append(
                    (case.reference, image, solve(self._load(ZERO_FILLED), [case])[0] if image.any() else image)
                )
        if probe is None:
            raise InputError("the scan holds only zeros")
        for caveat in model.caveats(probe.mask, not real):
            log.warning("Note: %s %s.", name, caveat)
        slices = f"{count} slices" if count > 1 else "1 slice"
        log.info("%s: %s, %.1f%% sampled, k-space %s.", name, slices, 100 * probe.mask.mean(), origin)
        log.info(
            "On the brightest slice, its estimate departs from the measured samples by %.2f%%.",
            100 * departure(model, probe),
        )
        if scored:
            _log_scores(*map(np.stack, zip(*scores, strict=True)))
        label = model.record["model"] if isinstance(model, Trained) else name
        return Result(np.stack(images), f"reconstructed by {label} from {100 * probe.mask.mean():.0f}% of k-space")


def _solved(model: Reconstructor, cases: Iterator[Case]) -> Iterator[tuple[Case, np.ndarray]]:
    """Each case with its image. A slice with no samples is blank."""
    for batch in batches(cases):
        blank = not batch[0].mask.any()
        images = itertools.repeat(np.zeros(batch[0].reference.shape, np.float32)) if blank else solve(model, batch)
        yield from zip(batch, images, strict=False)


def departure(model: Reconstructor, case: Case) -> float:
    """||A x - y|| / ||y||, for the model's own estimate x and the measured samples y."""
    measured = (case.kspace * case.mask)[None]
    return metrics.nmse(measured, fftc(model.estimate(measured, case.mask)) * case.mask) ** 0.5


def _log_scores(references: np.ndarray, results: np.ndarray, baselines: np.ndarray) -> None:
    kept = np.flatnonzero(holds_signal(references))
    if not kept.size or min(references.shape[1:]) < _SSIM_WINDOW:
        log.info("No slice holds enough signal to be scored.")
        return
    psnr, baseline = (
        np.mean([metrics.psnr(references[n], images[n]) for n in kept]) for images in (results, baselines)
    )
    ssim = np.mean([metrics.ssim(references[n], results[n], references[n].max()) for n in kept])
    log.info("Over %d non-empty slices: PSNR %.2f dB (zero-filled %.2f), SSIM %.4f.", kept.size, psnr, baseline, ssim)
