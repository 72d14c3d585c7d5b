"""The JAX driver runs where TensorFlow is absent, and TensorFlow reads its run."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import recon_tf
from data_prep.dataset import prepare_dataset
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from data_prep.slicing import Slicing
from recon_tf.evaluation import metrics
from recon_tf.runs import checkpoint
from scripts import jax_batches
from tests import helpers


@pytest.mark.skipif("JAX_PYTHON" not in os.environ, reason="set JAX_PYTHON to a Python with JAX and no TensorFlow")
def test_jax_improves_a_cascade_and_tensorflow_scores_it_the_same(fit, people, tmp_path):
    start, run = fit("cascade_magnitude", tmp_path / "start", MaskSource(), max_steps=1), tmp_path / "run"
    dataset = prepare_dataset(people, tmp_path / "data", Slicing(size=helpers.SIZE), ReadOptions())
    flags = {"data_dir": tmp_path / "data", "run_dir": run, "init_from": start, "max_minutes": 0.1, "workers": 1}
    flags |= {"batch_size": 4, "learning_rate": 0.01, "precision": "float32"}
    subprocess.run(
        [os.environ["JAX_PYTHON"], "-m", "scripts.train_jax", *(f"--{name}={value}" for name, value in flags.items())],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KERAS_BACKEND": "jax"},
        check=True,
    )
    kind = jax_batches.Kind(1, 16, 16)
    batch = jax_batches.draw(dataset.splits["val"], kind, True, 4, tuple(kind))

    def psnr(folder):
        images = recon_tf.load(folder).network(batch["kspace"], batch["mask"], training=True)[..., 0]
        return np.mean(list(map(metrics.psnr, batch["clean"][:, 0], np.maximum(images, 0), strict=True)))

    assert psnr(run) == pytest.approx(checkpoint.load_notes(run / checkpoint.BEST)["val_psnr"], abs=0.01)
    assert psnr(run) > psnr(start) + 0.1
