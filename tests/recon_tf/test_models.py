"""Properties of every network in the table, at its tiny size."""

import numpy as np
import pytest
import tensorflow as tf

from data_prep import make_mask
from recon_tf import registry
from recon_tf.deployment.formats import export_model
from recon_tf.evaluation import cost
from recon_tf.runs import checkpoint
from tests.helpers import head, models, numpy_fft, stored

ARCHITECTURES = ("sara_gan", "dawgan", "vigu4", "swinmr", "npidd_gan", "cascade")
# The other models share one of these networks, and differ only in their train step.
VARIANTS = ("ra_gan", "sara_gan_nosn", "vigu2", "cascade_magnitude")


def assert_same(found, expected, name):
    """In every pixel, except the few where rounding can give a graph another neighbour."""
    assert np.quantile(np.abs(found - expected), 1 if registry.get_recipe(name).continuous else 0.99) < 0.02


@pytest.mark.parametrize("name", models("sara_gan", "vigu4", "cascade", others=ARCHITECTURES + VARIANTS))
def test_trains_loads_takes_any_size_and_scale_and_exports(name, fit, tmp_path):
    model = registry.load_trained(fit(name, tmp_path / "run", max_steps=2, learning_rate=0.02, schedule="paper"))
    assert len(checkpoint.named_weights(model.network)) == len(model.network.weights)
    for shape in ((218, 170), (63, 65)):
        mask = make_mask("gauss1d", 30, shape)
        kspace = numpy_fft(head(shape=(*shape, 1)).transpose(2, 0, 1))[None] * mask
        results = model.reconstruct(np.concatenate([kspace * scale for scale in (1, 2.0**-20, 2.0**20, 0)]), mask)
        assert (results.shape, results.dtype) == ((4, *shape), np.float32)
        assert_same(results[1:3] * [[[2.0**20]], [[2.0**-20]]], results[0], name)
        assert not results[3].any()
        assert np.abs(results[0] - np.abs(numpy_fft(kspace[0, 0].conj()))).max() > 0.01  # it has learned something
    export_model(model, tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"]
    assert_same(served(**model.served_inputs(kspace, mask))["image"][..., 0].numpy(), results[0], name)


@pytest.mark.parametrize("name", models("sara_gan", "swinmr", others=["cascade", "dawgan_gp", "vigu2_gan"]))
def test_four_steps_equal_two_a_restart_and_two(name, fit, tmp_path):
    straight = stored(fit(name, tmp_path / "straight", max_steps=4) / checkpoint.STATE)
    halfway = stored(fit(name, tmp_path / "resumed", max_steps=2) / checkpoint.STATE)
    resumed = stored(fit(name, tmp_path / "resumed", max_steps=4) / checkpoint.STATE)
    assert any(name.startswith("discriminator_optimizer") for name in straight) == ("gan" in name)
    assert any((straight[key] != halfway[key]).any() for key in straight if key.endswith("kernel"))
    assert straight.keys() == resumed.keys()
    for key, value in straight.items():
        np.testing.assert_array_equal(resumed[key], value, err_msg=key)


@pytest.mark.parametrize(
    ("name", "parameters", "gmacs"),
    [
        ("dagan", 98_587_393, 9.978),
        ("swinmr", 11_497_681, 799.872),
        ("vigu4", 36_282_001, 15.07),
        ("vigu2", 36_281_857, 73.02),
        ("npidd_gan", None, 56.44),
        ("sara_gan", None, 11.09),
    ],
)
def test_full_sizes_match_the_published_ones(name, parameters, gmacs):
    network = registry.build_network(registry.new_record(name))
    assert parameters in (None, cost.count_parameters(network))
    assert cost.count_macs(network) / 1e9 == pytest.approx(gmacs, rel=1e-3)
