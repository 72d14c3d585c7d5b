"""What the two JAX drivers share. Their run folders load in every command, but cannot be resumed."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import jax
import keras
import numpy as np

from data_prep import files
from data_prep.errors import InputError
from recon_tf.evaluation import metrics, tables
from recon_tf.runs import checkpoint

log = logging.getLogger("__main__")  # as the driver
Row = dict[str, float]


def start(folder: Path, precision: str) -> None:
    """Refuses a folder that exists, and sets the arithmetic."""
    if folder.exists():
        raise InputError(f"{folder} exists; choose a new --run_dir")
    keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else "float32")
    jax.config.update("jax_default_matmul_precision", "highest")  # calibration and resampling need all of float32


def scores(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> Row:
    """The mean NMSE and PSNR of (reference, image) pairs."""
    nmse, psnr = np.mean(
        [[f(one, np.maximum(other, 0)) for f in (metrics.nmse, metrics.psnr)] for one, other in pairs], 0
    )
    return {"val_nmse": float(nmse), "val_psnr": float(psnr)}


def keep(folder: Path, history: list[Row], weights: Mapping[str, jax.Array]) -> None:
    """Writes the history, and the weights if its last row has the best validation PSNR."""
    if history[-1]["val_psnr"] >= np.nanmax([row["val_psnr"] for row in history]):
        checkpoint.save_arrays(folder / checkpoint.BEST, jax.device_get(dict(weights)), history[-1])
    files.write_text(folder / checkpoint.HISTORY, tables.as_csv(history))
    log.info("%s", ", ".join(f"{name} {value:.5g}" for name, value in history[-1].items()))
