import shutil

import keras
import numpy as np
import pytest
from keras import layers, ops

import recon_tf
from data_prep import InputError
from recon_tf import registry
from recon_tf.deployment.formats import export_model
from recon_tf.evaluation import metrics
from recon_tf.physics.complex import Complex
from recon_tf.physics.fft import ifft2c
from recon_tf.plugins import import_plugins
from recon_tf.training import job
from tests import helpers

PLUGIN = helpers.ROOT / "examples/own_method/my_network.py"
IMAGES = np.float32(helpers.head(7, (45, 38, 2)).T)
MASK = helpers.MASK.for_shape(IMAGES.shape[1:])
KSPACE = np.complex64(helpers.numpy_fft(IMAGES)[:, None])


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "REGISTERED", {})


def sequential(side=None):
    convolution = layers.Conv2D(4, 3, padding="same", kernel_regularizer="l2")
    normed = [convolution, layers.BatchNormalization(momentum=0.5), layers.Dropout(0.05), layers.Conv2D(1, 1)]
    return keras.Sequential([keras.Input((side, side, 1)), *normed])


class OnKspace(keras.Model):
    def __init__(self):
        super().__init__()
        self.convolution = layers.Conv2D(1, 3, padding="same")

    def call(self, inputs):
        power = ifft2c(Complex.from_pairs(inputs[0] * inputs[1][..., None])).power()
        return self.convolution(ops.sqrt(ops.sum(power, 1))[..., None])


@pytest.mark.parametrize(
    ("build", "takes"), [(sequential, "image"), (lambda: sequential(16), "image"), (OnKspace, "kspace")]
)
def test_any_keras_model_learns_reopens_and_exports(build, takes, fit, tmp_path):
    recon_tf.register("Mine", build, takes=takes, loss="mse", schedule="paper")
    run = fit("mine", tmp_path / "run", max_steps=1, learning_rate=0.03, batch_size=1)
    before = recon_tf.load(run).reconstruct(KSPACE, MASK)
    fit("mine", run, max_steps=24, learning_rate=0.03, batch_size=1)
    model = recon_tf.load(run)
    after = model.reconstruct(KSPACE, MASK)
    assert metrics.nmse(IMAGES, after) < metrics.nmse(IMAGES, before) / 2
    assert model.reconstruct(KSPACE * 1e-20, MASK) * 1e20 == pytest.approx(after, abs=0.01)
    assert model.cost()["parameters"] == (10 if takes == "kspace" else 53)
    export_model(model, tmp_path / "export")
    registry.REGISTERED.clear()
    assert recon_tf.load(tmp_path / "export").reconstruct(KSPACE, MASK) == pytest.approx(after, abs=0.01)


def test_a_model_of_fixed_size_gets_each_tile_in_its_place():
    recon_tf.register("mine", lambda: keras.Sequential([keras.Input((16, 8, 1)), layers.Rescaling(2)]))
    network = registry.build_network(registry.new_record("mine"))
    assert np.array_equal(network(IMAGES[..., None])[..., 0], 2 * IMAGES)


def test_a_run_opens_only_with_its_plugin_and_says_so(people, tmp_path):
    plugin, run = shutil.copy(PLUGIN, tmp_path), tmp_path / "run"
    flags = {"plugin": plugin, "data_dir": people, "run_dir": run, "max_steps": 1}
    job._main(["cascade"], flags, {"mask": "gauss1d", "rate": 30}, {"size": 32}, {})
    assert f"--plugin={plugin}\n" in (run / "flags.txt").read_text()
    scan = ["--input", people / "person0.nii.gz", "--mask=gauss1d", "--rate=30"]
    for command, others in (("reconstruct", scan), ("export", [])):
        registry.REGISTERED.clear()
        others += ["--model", run, "--output", tmp_path / command]
        with pytest.raises(InputError, match=f"'my_unet'; it opens only with .* trained with --plugin {plugin}"):
            helpers.call(f"recon_tf.{command}", *others)
        assert not registry.REGISTERED
        assert "Wrote" in helpers.call(f"recon_tf.{command}", *others, "--plugin", plugin)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "did not call recon_tf.register"),
        ("\n1 / 0", "failed at line 2: ZeroDivisionError"),
        ("def f(:", "SyntaxError.*line 1"),
        ("import recon_tf; recon_tf.register('cascade', list)", "built-in"),
        ("import recon_tf; recon_tf.register('a', list, batch=2)", "batch"),
        ("import recon_tf, keras; recon_tf.register('a', keras.Sequential())", "a function that builds"),
    ],
)
def test_a_faulty_plugin_is_named(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        import_plugins(tmp_path / "mine.py")


def test_a_plugin_is_a_file_or_a_modules_name(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="neither"):
        import_plugins(tmp_path / "absent.py")
    monkeypatch.syspath_prepend(PLUGIN.parent)
    import_plugins("my_network")
    assert list(registry.REGISTERED) == ["my_unet"]


def test_a_network_of_the_wrong_shape_is_named():
    recon_tf.register("mine", lambda: layers.Conv2D(2, 1))
    with pytest.raises(
        InputError, match=r"mine must give one \(1, 64, 64, 1\) tensor here, and gives \(1, 64, 64, 2\)"
    ):
        registry.build_network(registry.new_record("mine"))
