"""Image scores. The reference's maximum is the peak and the range."""

import numpy as np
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


def ssim(reference: np.ndarray, result: np.ndarray, data_range: float) -> float:
    """Structural similarity of two `(row, column)` images."""
    return float(structural_similarity(reference.astype(float), result.astype(float), data_range=data_range))


def slice_scores(reference: np.ndarray, result: np.ndarray) -> dict[str, float]:
    """Every score of `DEFINITIONS` for one `(row, column)` slice."""
    peak, error = float(reference.max()), nmse(reference, result)
    return {
        "psnr": psnr(reference, result),
        "ssim": ssim(reference, result, peak),
        "ssim_paper": ssim(reference, result, 2 * peak),
        "nmse": error,
        "nmse_paper": error**0.5,
    }


def volume_scores(reference: np.ndarray, result: np.ndarray) -> dict[str, float]:
    """fastMRI's protocol for a `(slice, row, column)` volume, whose maximum is the peak and the range."""
    similarity = np.mean([ssim(*pair, float(reference.max())) for pair in zip(reference, result, strict=True)])
    return {"psnr": psnr(reference, result), "ssim": float(similarity), "nmse": nmse(reference, result)}
