"""Training lowers the error on a person whom it has not seen."""

import itertools

import numpy as np
import pytest

from data_prep.dataset import open_dataset
from recon_tf import registry
from recon_tf.evaluation import cases, metrics
from recon_tf.training import cluster, stepper
from tests import helpers


@pytest.fixture(scope="module")
def sample():
    return open_dataset(None, slicing={"size": helpers.SIZE})


def psnr(model, slices):
    batch = [cases.make_case(slices, n, helpers.MASK) for n in range(len(slices))]
    return np.mean([metrics.psnr(case.reference, x) for case, x in zip(batch, cases.solve(model, batch), strict=True)])


def gain(sample, name, steps, **flags):
    """How far training lifts the test person's PSNR above both zero-filling's and the untrained network's, in dB."""
    learner, test = helpers.learner_of(name, sample, **flags), sample.splits["test"].spread(4)
    model = registry.wrap(learner.network, registry.new_record(name), training=True)
    before = max(psnr(model, test), psnr(registry.load("zero_filled"), test))
    list(itertools.islice(stepper.steps(learner, cluster.join("auto")), steps))
    return psnr(model, test) - before


@pytest.mark.parametrize(
    "name", helpers.models("sara_gan", others=["vigu4", "cascade", "dagan", "swinmr", "npidd_gan"])
)
def test_training_lowers_the_error_of_an_unseen_person(sample, name):
    flags = {"learning_rate": 0.002, "augment": False} if name == "cascade" else {"learning_rate": 0.005}
    assert gain(sample, name, {"dagan": 400, "cascade": 300}.get(name, 150), batch_size=4, **flags) > 0.25


@pytest.mark.exhaustive
def test_npidd_gan_is_stable_at_its_default_rate_and_not_at_its_outlines(sample):
    """Only the full width shows it."""
    default = registry.get_recipe("npidd_gan").defaults["learning_rate"]
    learner = helpers.learner_of("npidd_gan", sample, tiny=False, adversarial_weight=0, learning_rate=default)
    start = [(variable, variable.numpy()) for variable in learner.variables().values()]
    steps, growth = stepper.steps(learner, cluster.join("auto")), {}
    for rate in (default, 1e-3):
        for variable, value in start:
            variable.assign(value)
        learner.scale_rates(rate / default)
        losses = [one["image"] for one in itertools.islice(steps, 10)]
        growth[rate] = np.mean(losses) / losses[0]
    assert growth[default] < 1.5 < growth[1e-3]
