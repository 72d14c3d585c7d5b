"""Replicas, workers, micro-batches, recomputation, mixed precision and XLA all give the plain step's gradients."""

import functools
import json
import socket

import keras
import numpy as np
import pytest
import tensorflow as tf

from data_prep import InputError
from data_prep.dataset import open_dataset
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.cascade import examples
from recon_tf.runs import checkpoint
from recon_tf.training import cluster, stepper
from recon_tf.training.learner import Learner
from recon_tf.training.settings import Settings
from tests import helpers


def one_step(dataset, name, **flags):
    """The losses of one step from fixed weights, and each network's gradient as the optimiser gets it."""
    recipe = registry.get_recipe(name)
    settings = Settings(**recipe.defaults | helpers.TINY | {"batch_size": 4, "learning_rate": 0.0} | flags)
    record = registry.new_record(name, tiny=True)
    team, masks = cluster.join(settings.strategy), helpers.MASK if recipe.input_peak else MaskSource()
    learner = stepper.make_learner(record, settings, dataset.splits["train"], masks, team)
    rng, sums = np.random.default_rng(0), {}
    for part, network in learner.networks.items():
        for variable in network.trainable_variables:  # zero output layers would hide every other gradient
            variable.assign(variable + rng.normal(0, 0.02, variable.shape).astype(np.float32))
        with team.strategy.scope():
            size = sum(np.prod(variable.shape, dtype=int) for variable in network.trainable_variables)
            sums[part] = tf.Variable(tf.zeros(size), aggregation=tf.VariableAggregation.SUM)

    def apply(part, gradients, original=learner.apply):
        sums[part].assign(tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0))
        original(part, gradients)

    learner.apply = apply
    scale = float(learner.optimizers["generator"].scale_loss(1.0))
    losses = next(stepper.steps(learner, team))
    for network in learner.networks.values():
        for variable in network.weights:
            copies = [copy.numpy() for copy in team.strategy.experimental_local_results(variable.value)]
            assert len(copies) == team.replicas
            assert np.isfinite(copies[0]).all()
            assert (copies[0] == copies[-1]).all()
    return losses, {part: total.numpy() / scale for part, total in sums.items()}


@pytest.fixture(scope="module")
def differences(people):
    """How far some flags move the losses, and the gradients, from the plain step's: the largest relative change."""
    dataset = open_dataset(people, slicing={"size": 64})
    plain = functools.cache(functools.partial(one_step, dataset))

    def differences(name, shared=None, **flags):
        shared = shared or {}
        pairs = zip(plain(name, **shared), one_step(dataset, name, **shared, **flags), strict=True)
        return [
            np.linalg.norm(np.hstack([ours[key] - theirs[key] for key in theirs]))
            / np.linalg.norm(np.hstack(list(theirs.values())))
            if kind == "losses"
            else max(np.linalg.norm(ours[key] - theirs[key]) / np.linalg.norm(theirs[key]) for key in theirs)
            for kind, (theirs, ours) in zip(("losses", "gradients"), pairs, strict=True)
        ]

    return differences


@pytest.fixture
def no_kinks(monkeypatch):
    """In so narrow a network, one ReLU that rounding tips over its kink moves the gradient by about a percent."""
    for name in ("relu", "leaky_relu"):
        monkeypatch.setattr(keras.ops, name, lambda x, *_: keras.ops.silu(x))


# SwinMR is left out: each replica draws its own slices' dropped paths.
@pytest.mark.parametrize("name", helpers.models("cascade", others=["sara_gan", "vigu4"]))
def test_two_replicas_give_the_gradients_of_one(differences, name):
    assert cluster.join("mirrored").replicas == 2
    assert max(differences(name, strategy="mirrored")) < 2e-3


@pytest.mark.exhaustive
def test_two_replicas_give_dawgans_gradients(differences, no_kinks):
    assert max(differences("dawgan", {"seed": 1}, strategy="mirrored")) < 2e-4


@pytest.mark.exhaustive
def test_the_cascades_whole_slices_are_shared_out_like_its_strips(differences, monkeypatch):
    monkeypatch.setattr(examples, "draw_layout", lambda *_: examples.Layout(lines=False, shape=(64, 64), coils=2))
    assert max(differences("cascade", {"batch_size": 6, "strip_rows": 8}, micro_batches=2)) < 1e-4


def test_micro_batches_update_both_networks_of_a_gan(differences, monkeypatch, no_kinks):
    example = Learner.example  # with two equal halves, each has the whole batch's statistics
    monkeypatch.setattr(Learner, "example", lambda self, step, number: example(self, step, number % 2))
    assert max(differences("sara_gan", {"seed": 1}, micro_batches=2)) < 1e-3


@pytest.mark.parametrize("name", helpers.models("sara_gan", "cascade", others=["vigu4", "swinmr", "npidd_gan"]))
def test_recomputation_changes_no_gradient(differences, name):
    assert max(differences(name, recompute=True)) < 1e-4


@pytest.mark.parametrize("name", helpers.models("swinmr", others=["sara_gan", "vigu4_gan", "cascade"]))
def test_mixed_precision_is_close_to_float32(differences, name):
    assert 0 < differences(name, precision="bfloat16")[0] < 0.05


def test_xla_is_close_to_the_plain_graph(differences):
    assert differences("swinmr", xla=True)[0] < 0.01


def test_settings_that_do_not_fit_are_refused(fit, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"multiple of 4 \(2 replicas times 2 micro-batches\)"):
        fit("sara_gan", tmp_path / "run", strategy="mirrored", micro_batches=2)
    with pytest.raises(InputError, match="two or more workers"):
        fit("sara_gan", tmp_path / "run", strategy="multi_worker")
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["localhost:1"]}}')
    with pytest.raises(InputError, match="TF_CONFIG must be JSON"):
        fit("sara_gan", tmp_path / "run", strategy="multi_worker")
    assert not (tmp_path / "run").exists()


def start_workers(people, folder, steps, slurm=False):
    with socket.create_server(("localhost", 0)) as first, socket.create_server(("localhost", 0)) as second:
        hosts = [f"localhost:{server.getsockname()[1]}" for server in (first, second)]
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "localhost", "SLURM_STEP_TASKS_PER_NODE": "2"}
    variables = [
        step | {"SLURM_PROCID": str(n), "SLURM_JOB_ID": hosts[0][-3:]}
        if slurm
        else {"TF_CONFIG": json.dumps({"cluster": {"worker": hosts}, "task": {"type": "worker", "index": n}})}
        for n in range(2)
    ]
    flags = ["--mask=gauss1d", "--rate=30", *helpers.TINY_FLAGS, "--data_dir", people, "--run_dir", folder]
    flags += ["--adversarial_weight=0", f"--max_steps={steps}"]
    return [helpers.start("sara_gan_tf.train", *flags, **one) for one in variables]


def finish(workers):
    try:
        return [(*worker.communicate(timeout=400), worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.exhaustive
def test_two_workers_survive_the_loss_of_one(people, tmp_path):
    steps, calm, disturbed = 8, tmp_path / "calm", tmp_path / "disturbed"
    (first, *first_end), (second, *second_end) = finish(start_workers(people, calm, steps, slurm=True))
    assert first_end == second_end == ["", 0]
    assert ("SavedModel" in first, "SavedModel" in second, "worker 2 of 2" in second) == (True, False, True)

    chief, other = start_workers(people, disturbed, steps)
    helpers.wait_for_step(chief, disturbed, 2)
    other.kill()
    (_, errors, status), _ = finish([chief, other])
    assert (status, errors) == (1, "error: lost contact with another worker; the same command resumes the run\n")
    assert checkpoint.load_notes(disturbed / checkpoint.STATE)["step"] < steps

    assert [status for *_, status in finish(start_workers(people, disturbed, steps))] == [0, 0]
    expected, found = (helpers.stored(folder / checkpoint.STATE) for folder in (calm, disturbed))
    for key, value in expected.items():
        np.testing.assert_array_equal(found[key], value, err_msg=key)
