"""Our layers against the retired libraries that the papers' code used, which run in an environment of their own."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from data_prep.dataset import open_dataset
from recon_tf.nn.layers import SpectralNormalization, conv
from sara_gan_tf import augment

ANGLE = np.radians(17)
TURN = np.array([[np.cos(ANGLE), -np.sin(ANGLE)], [np.sin(ANGLE), np.cos(ANGLE)]])
ZOOM = np.diag([1 / 1.08, 1 / 0.93])
NOISE = np.random.RandomState(7).rand(2, 256, 256) * 2 - 1


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The inputs, and the libraries' results."""
    if "LINEAGE_PYTHON" not in os.environ:
        pytest.skip("set LINEAGE_PYTHON to the Python of an environment with requirements-lineage.txt")
    folder, rng = tmp_path_factory.mktemp("lineage"), np.random.default_rng(0)
    inputs = {
        "image": open_dataset(None, ("val",)).splits["val"][5][..., None],
        "kernel": np.float32(rng.standard_normal((3, 3, 4, 5))),
        "u": np.float32(rng.standard_normal((1, 5))),
        "flow": np.float32(ndimage.gaussian_filter(rng.normal(0, 30, (256, 256, 2)), (4, 4, 0))),
    }
    np.savez(folder / "in.npz", **inputs)
    script = Path(__file__).with_name("write_references.py")
    subprocess.run(
        [os.environ["LINEAGE_PYTHON"], script, folder / "in.npz", folder / "out.npz"], check=True, cwd=folder
    )
    return inputs, np.load(folder / "out.npz")


def test_each_power_iteration_gives_addons_kernel(both):
    inputs, theirs = both
    wrapper = SpectralNormalization(conv(5, 3))
    wrapper.build((1, 8, 8, 4))
    wrapper.layer.kernel.assign(inputs["kernel"])
    start = inputs["u"] @ inputs["kernel"].reshape(-1, 5).T
    wrapper.v.assign(start / np.linalg.norm(start))
    for kernel in theirs["kernels"]:
        np.testing.assert_allclose(inputs["kernel"] / float(wrapper.sigma()), kernel, rtol=1e-5)
        wrapper.iterate()


def test_the_warp_is_addons_dense_image_warp(both):
    inputs, theirs = both
    rows, columns = np.float32(np.indices((256, 256)) - inputs["flow"].transpose(2, 0, 1))
    np.testing.assert_allclose(
        augment.resample(inputs["image"][None], rows[None], columns[None])[0], theirs["warp"], atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "change", "tolerance"),
    [
        ("flip", {"affine": [[1, 0, 0], [0, -1, 0]]}, 1e-5),
        ("shift", {"affine": [[1, 0, -0.04 * 256], [0, 1, 0.07 * 256]]}, 1e-5),
        ("brightness", {"gamma": [[[1.04]]]}, 1e-4),
        ("rotation", {"affine": np.c_[TURN, [0, 0]]}, 1e-4),
        ("zoom", {"affine": np.c_[ZOOM, [0, 0]]}, 0.02),  # OpenCV rounds positions to 1/32 pixel
        ("elastic", {"elastic": NOISE.reshape(2, 32, 8, 32, 8).mean((2, 4))}, 0.15),  # we blur on a coarse grid
    ],
)
def test_each_augmentation_is_tensorlayers(both, name, change, tolerance, monkeypatch):
    monkeypatch.setattr(augment, "_FINER", 1)  # TensorLayer interpolates bilinearly, on the slice's own grid
    inputs, theirs = both
    settings = {"affine": np.eye(2, 3), "elastic": np.zeros((2, 32, 32)), "gamma": np.ones((1, 1, 1))} | change
    ours = augment.augment(inputs["image"][None], **{key: np.float32([value]) for key, value in settings.items()})[0]
    assert np.linalg.norm(ours - theirs[name]) < tolerance * np.linalg.norm(inputs["image"] - theirs[name])
