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
from recon_tf import checkpoint
from recon_tf.cascade.task import Task
from recon_tf.evaluation import cases, metrics
from recon_tf.training.settings import Settings
from tests import helpers


@pytest.mark.skipif("JAX_PYTHON" not in os.environ, reason="set JAX_PYTHON to a Python with JAX and no TensorFlow")
def test_jax_improves_a_cascade_and_tensorflow_scores_it_the_same(fit, people, tmp_path):
    start, run = fit("cascade", tmp_path / "start", MaskSource(), max_steps=1), tmp_path / "run"
    dataset = prepare_dataset(people, tmp_path / "data", Slicing(size=helpers.SIZE), ReadOptions())
    flags = {"batch_size": 2, "strip_rows": helpers.SIZE, "val_slices": 4, "learning_rate": 0.01}
    given = flags | {"data_dir": tmp_path / "data", "run_dir": run, "init_from": start}
    given |= {"max_minutes": 0.05, "precision": "float32"}
    subprocess.run(
        [os.environ["JAX_PYTHON"], "-m", "scripts.train_jax", *(f"--{name}={value}" for name, value in given.items())],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KERAS_BACKEND": "jax"},
        check=True,
    )
    task = Task(Settings(**flags, epochs=1, schedule="decay"), dataset.splits["train"], MaskSource(), real=False)
    validation = [task.validation_case(dataset.splits["val"].spread(4), index) for index in range(4)]
    before, after = (
        np.mean([metrics.psnr(case.reference, *cases.solve(model, [case])) for case in validation])
        for model in map(recon_tf.load, (start, run))
    )
    assert after == pytest.approx(checkpoint.load_notes(run / checkpoint.BEST)["val_psnr"], abs=0.01)
    assert after > before + 0.1
