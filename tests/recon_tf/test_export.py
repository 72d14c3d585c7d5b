"""ONNX and OpenVINO exports, run by their own runtimes on another size than the one that the export checks."""

import sys

import numpy as np
import pytest

from data_prep import InputError, make_mask
from data_prep.mask_source import MaskSource
from data_prep.measurement import undersample
from recon_tf import registry
from recon_tf.deployment import formats
from recon_tf.physics.complex import Complex
from recon_tf.physics.fft import fft2c, portable
from tests import helpers
from tests.data_prep.readers import samples


def untrained(name):
    record, rng = registry.new_record(name, tiny=True), np.random.default_rng(0)
    network = registry.build_network(record)
    for variable in network.trainable_variables:
        variable.assign(variable + rng.normal(0, 0.05, variable.shape).astype(np.float32))
    return registry.wrap(network, record)


@pytest.mark.parametrize(
    "name", helpers.models("cascade", others=["cascade_magnitude", "sara_gan", "dagan", "vigu4", "swinmr", "npidd_gan"])
)
def test_the_export_takes_any_size(name, tmp_path, monkeypatch):
    if name == "dagan":  # as at full size, its deep layers are then matrix products
        monkeypatch.setattr("recon_tf.nn.convolution._LARGE_KERNEL", 10_000)
    model, mask = untrained(name), make_mask("gauss1d", 30, (53, 47)).T
    images, converted = helpers.head(shape=(53, 47, 3)).T, formats._as_onnx(model, "onnx")
    monkeypatch.setattr(formats, "_as_onnx", lambda *_: converted)  # both formats start from it
    for kind in ("onnx", "openvino"):
        formats.export_model(model, tmp_path / kind, kind)
        run = formats.open_export(tmp_path / kind, kind)
        for coils in [images[:, None]] + [samples.coil_images(images, 3)] * (name == "cascade"):
            kspace = helpers.numpy_fft(coils) * mask
            found = run(model.served_inputs(np.complex64(kspace), mask))
            samples.assert_close(found[..., 0], model.reconstruct(kspace, mask), 1e-2 if "vigu" in name else 1e-4)


def test_a_cascades_saved_model_ties_with_it_on_padded_kspace_from_many_coils(tmp_path):
    model, images = untrained("cascade"), helpers.head(shape=(45, 38, 1)).T
    formats.FORMATS["saved_model"][0](model, tmp_path)
    kspace = np.complex64(helpers.numpy_fft(samples.coil_images(images, 20)[0]) + helpers.random_complex((20, 38, 45)))
    kspace[..., :6] = kspace[..., -6:] = 0
    given = [undersample(kspace, MaskSource(acceleration=3, acs=8).for_shape((38, 45)))]
    (ours,), (theirs,), (plain,) = (one.solve(given) for one in (model, *map(registry.load, (tmp_path, "zero_filled"))))
    samples.assert_close(theirs.magnitude, ours.magnitude, 1e-4)
    assert np.abs(ours.magnitude - plain.magnitude).max() > 1e-2 * ours.magnitude.max()


@pytest.mark.parametrize("name", ["cascade", "cascade_magnitude"])
def test_the_cascades_graph_compiles_nothing_as_it_runs(name):
    """Keras hands a convolution to XLA if it cannot see how many channels come in."""
    graph = formats._signature(untrained(name), "image").get_concrete_function().graph
    assert not [op.name for op in graph.get_operations() if "PartitionedCall" in op.type]


def test_the_graph_gives_the_first_slices_results():
    model, mask = untrained("cascade"), make_mask("radial", 30, (40, 33))
    eager = model.reconstruct(kspace := helpers.random_complex((2, 3, 40, 33)), mask)
    model.expect(np.inf)
    samples.assert_close(model.reconstruct(kspace, mask), eager)


def test_a_folded_graph_gives_the_same_and_leaves_the_network_live():
    model, mask = untrained("sara_gan"), make_mask("radial", 30, (40, 33))
    eager = model.reconstruct(kspace := helpers.random_complex((2, 1, 40, 33)), mask)
    model.expect(np.inf)
    samples.assert_close(model.reconstruct(kspace, mask), eager)
    model.network.last.linear.bias.assign([1.0])
    assert np.abs(registry.wrap(model.network, model.record).reconstruct(kspace, mask) - eager).max() > 1e-3


def test_the_transform_by_matrices_is_numpys():
    images = helpers.random_complex((2, 1, 5, 368))
    with portable():
        samples.assert_close(fft2c(Complex.from_array(images)).to_array(), helpers.numpy_fft(images))


def test_a_wrong_export_or_a_missing_extra_writes_nothing(sara_run, tmp_path, monkeypatch):
    flags = ["recon_tf.export", "--model", sara_run, "--output", tmp_path / "out", "--format"]
    monkeypatch.setitem(formats.FORMATS, "openvino", (lambda _, folder: folder.mkdir(), lambda _: lambda x: x["image"]))
    with pytest.raises(InputError, match="differs from the model"):
        helpers.call(*flags, "openvino")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"\[onnx\] extra"):
        helpers.call(*flags, "onnx")
    assert not list(tmp_path.iterdir())


def test_int8_is_kept_only_if_it_costs_little(sara_run, people, tmp_path, monkeypatch):
    flags = ["recon_tf.export", "--model", sara_run, "--format=openvino", "--int8", "--data_dir", people, "--output"]
    assert "4 validation slices" in helpers.call(*flags, tmp_path / "kept")
    graph = formats.import_extra("openvino", "openvino").Core().read_model(tmp_path / "kept/model.xml")
    convolutions = [one for one in graph.get_ordered_ops() if "Convolution" in one.get_type_name()]
    exact = [one.input_value(1).get_node().get_type_name() == "Constant" for one in convolutions]
    assert exact == [True, *[False] * (len(exact) - 2), True]
    monkeypatch.setattr(formats, "open_export", lambda *_: lambda inputs: inputs["image"] / 2)
    with pytest.raises(InputError, match="int8 would cost this model"):
        helpers.call(*flags, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
