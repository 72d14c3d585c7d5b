"""What a GPU machine needs, as far as a CPU can show it."""

import logging
import os
import platform
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from data_prep import InputError
from data_prep.mask_source import MaskSource
from recon_tf import registry, startup
from recon_tf.deployment.formats import export_model
from recon_tf.methods.trained import ImageModel
from recon_tf.runs import checkpoint
from recon_tf.training import cluster, stepper
from recon_tf.training.optimizers import FusedAdam, SharedLossScale
from tests import helpers


@pytest.mark.parametrize("name", helpers.models())
def test_a_step_with_every_loss_under_xla_and_bfloat16(name, dataset):
    team = cluster.join("auto")
    learner = helpers.learner_of(name, dataset, xla=True, precision="bfloat16", perceptual_weight=0.0025)
    before = {part: network.get_weights() for part, network in learner.networks.items()}
    assert np.isfinite(list(next(stepper.steps(learner, team)).values())).all()
    assert stepper.describe(learner, team).endswith("Precision: bfloat16, with XLA.")
    for part, network in learner.networks.items():
        assert learner.optimizers[part].iterations == 1
        assert all(np.isfinite(array).all() for array in network.get_weights())
        assert any((old != new).any() for old, new in zip(before[part], network.get_weights(), strict=True))


@pytest.mark.parametrize(("gradients", "moves"), [((1.0, 1.0), True), ((1.0, np.inf), False), ((np.nan, 1.0), False)])
def test_a_float16_overflow_on_any_replica_skips_the_step(gradients, moves):
    strategy = cluster.join("mirrored").strategy
    with strategy.scope():
        weight, optimizer = keras.Variable([1.0]), SharedLossScale(FusedAdam(0.5), initial_scale=4.0)
        optimizer.build([weight])
    spread = strategy.experimental_distribute_values_from_function(
        lambda it: tf.constant([gradients[it.replica_id_in_sync_group]])
    )
    tf.function(lambda: strategy.run(lambda gradient: optimizer.apply([gradient], [weight]), (spread,)))()
    for copy in strategy.experimental_local_results(weight.value):
        assert copy.numpy() == pytest.approx(0.5 if moves else 1)
    assert optimizer.dynamic_scale.numpy() == (4 if moves else 2)


def test_an_export_is_checked_on_the_cpu(sara_run, tmp_path, monkeypatch):
    model, refine = registry.load_trained(sara_run), ImageModel.refine

    def rounded_off_the_first_cpu(self, images):
        return refine(self, images) * (1 if (tf.zeros(1) + 1).device.endswith("CPU:0") else 1.001)

    monkeypatch.setattr(ImageModel, "refine", rounded_off_the_first_cpu)
    with tf.device("CPU:1"):
        export_model(model, tmp_path / "export")
    assert (tmp_path / "export/saved_model.pb").exists()
    monkeypatch.setattr(ImageModel, "refine", lambda self, images: refine(self, images) * 1.001)
    with pytest.raises(InputError, match="the export differs"):
        export_model(model, tmp_path / "other")


@pytest.mark.parametrize(("visible", "noted"), [("0", True), ("", False)])
def test_a_driver_without_a_usable_gpu_is_noted(monkeypatch, caplog, visible, noted):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with caplog.at_level(logging.INFO):
        startup.note_unused_gpu()
    assert ("finds no GPU" in caplog.text) == noted


@pytest.mark.parametrize(
    ("lacking", "chosen", "expected"),
    [
        (["X86_V4", "AVX512_SPR"], {}, "0"),
        (["AVX512_SPR"], {}, None),
        (["X86_V4"], {"TF_ENABLE_ONEDNN_OPTS": "1"}, "1"),
    ],
)
def test_onednn_is_off_on_x86_without_avx512_unless_it_is_asked_for(monkeypatch, lacking, chosen, expected):
    real = np.show_config("dicts")["SIMD Extensions"]
    assert platform.machine() != "x86_64" or "X86_V4" in {name for names in real.values() for name in names}
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": {"not found": lacking}})
    monkeypatch.setattr(os, "environ", dict(chosen))
    startup.avoid_slow_convolutions()
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected


_STARTUP = """
import os, sys, recon_tf, data_prep.command
data_prep.command.running = True
recon_tf.load("cascade")
assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
assert not {"matplotlib", "scipy.signal", "recon_tf.cascade.simulator"} & set(sys.modules)
import matplotlib, scipy.signal
"""


def test_a_command_takes_gpu_memory_as_needed_and_leaves_slow_imports_for_later():
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    subprocess.run([sys.executable, "-c", _STARTUP], cwd=helpers.ROOT, env=variables, check=True)


@pytest.mark.parametrize(
    ("seen", "variables", "expected"),
    [
        (4, {"SLURM_GPUS_ON_NODE": "4"}, [[0, 2], [1, 3]]),
        (3, {}, [[0], [1]]),
        (1, {}, [[0], [0]]),
        (2, {"SLURM_GPUS_PER_TASK": "2"}, [[0, 1], [0, 1]]),
        (2, {"SLURM_GPUS_ON_NODE": "4"}, [[0, 1], [0, 1]]),
    ],
)
def test_slurm_tasks_on_one_node_get_their_own_gpus(monkeypatch, seen, variables, expected):
    step = {"SLURM_STEP_NODELIST": "node[1-2]", "SLURM_STEP_TASKS_PER_NODE": "1,2", "SLURM_JOB_ID": "1"}
    given = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list(range(seen)))
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda gpus, kind: given.append(gpus))
    for local in range(2):
        for name, value in (step | variables | {"SLURM_PROCID": 1 + local, "SLURM_LOCALID": local}).items():
            monkeypatch.setenv(name, str(value))
        assert cluster._slurm_cluster().num_accelerators() == {"GPU": len(expected[local])}
    assert given == expected


def test_the_threads_that_feed_a_gpu_draw_the_same_batches_in_order(dataset, monkeypatch):
    team = cluster.join("auto")
    learner = helpers.learner_of("cascade", dataset, MaskSource())
    monkeypatch.setattr(team, "gpus", ["first", "second"])
    for step, (batch,) in enumerate(stepper._feed(learner, team, 3).take(6).as_numpy_iterator(), 3):
        np.testing.assert_equal(batch, learner.draw(step, range(2)))
    assert step == 8


def test_a_run_names_its_devices_and_outlives_a_history_that_is_held_open(fit, tmp_path, monkeypatch, caplog):
    replace, flags = Path.replace, {"adversarial_weight": 0, "precision": "float32", "xla": False}

    def as_on_windows(source, target):
        if target.name == checkpoint.HISTORY:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch, caplog.at_level(logging.INFO):
        patch.setattr(Path, "replace", as_on_windows)
        fit("sara_gan", tmp_path, max_steps=4, **flags)
    assert "history.csv cannot be replaced" in caplog.text
    assert "Devices: CPU. Precision: float32." in caplog.text or tf.config.list_physical_devices("GPU")
    assert [row["epoch"] for row in checkpoint.read_history(fit("sara_gan", tmp_path, max_steps=4, **flags))] == [1, 2]
