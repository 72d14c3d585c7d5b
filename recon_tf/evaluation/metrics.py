"""Image scores. The reference's maximum is the peak and the range."""

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

DEFINITIONS = {
    "psnr": "dB; the peak is the reference slice's maximum",
    "ssim": "7x7 uniform window; the range is the reference slice's maximum",
    "ssim_paper": "the same with twice that range, as both papers' lineage has it",
    "nmse": "squared error over the reference's squared norm",
    "nmse_paper": "the root of nmse, as SARA-GAN's lineage has it",
}
_BEST_PSNR = 200.0


def nmse(reference: np.ndarray, result: np.ndarray) -> float:
    """||result - reference||^2 / ||reference||^2, for real or complex arrays."""
    error, signal = (np.square(np.abs(part), dtype=np.float64).sum() for part in (result - reference, reference))
    return float(error / signal)


def psnr(reference: np.ndarray, result: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB; identical images score 200."""
    error = np.square(np.abs(result - reference), dtype=np.float64).mean() / float(np.abs(reference).max()) ** 2
    return float(-10 * np.log10(np.maximum(error, 10 ** (-_BEST_PSNR / 10))))


def ssim(reference: np.ndarray, result: np.ndarray, data_range: float, inside: np.ndarray | None = None) -> float:
    """Structural similarity of two `(row, column)` images; with `inside`, the mean of its map over those pixels."""
    images = reference.astype(float), result.astype(float)
    mean, each = structural_similarity(*images, data_range=float(data_range), full=True)
    return float(mean if inside is None else each[inside].mean())


def object_mask(reference: np.ndarray) -> np.ndarray:
    """The object's pixels: where the smoothed image passes a tenth of its 99th percentile, with holes filled."""
    smooth = ndimage.gaussian_filter(reference, 2)
    return ndimage.binary_fill_holes(smooth > 0.1 * np.percentile(smooth, 99)) | (reference == reference.max())


def slice_scores(reference: np.ndarray, result: np.ndarray, inside: np.ndarray | None = None) -> dict[str, float]:
    """Every score of `DEFINITIONS` for one `(row, column)` slice, or for the pixels `inside` it."""
    pixels = (reference, result) if inside is None else (reference[inside], result[inside])
    peak, error = float(pixels[0].max()), nmse(*pixels)
    return {
        "psnr": psnr(*pixels),
        "ssim": ssim(reference, result, peak, inside),
        "ssim_paper": ssim(reference, result, 2 * peak, inside),
        "nmse": error,
        "nmse_paper": error**0.5,
    }


def volume_scores(reference: np.ndarray, result: np.ndarray) -> dict[str, float]:
    """fastMRI's protocol for a `(slice, row, column)` volume, whose maximum is the peak and the range."""
    similarity = np.mean([ssim(*pair, float(reference.max())) for pair in zip(reference, result, strict=True)])
    return {"psnr": psnr(reference, result), "ssim": float(similarity), "nmse": nmse(reference, result)}
