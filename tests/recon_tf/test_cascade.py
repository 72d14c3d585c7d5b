"""The shipped cascades, and what they train on."""

import numpy as np
import pytest
import tensorflow as tf

import recon_tf
from data_prep import InputError, make_mask
from data_prep.fourier import center_fit, ifftc, rss
from data_prep.mask_source import MaskSource
from data_prep.masks import MASK_KINDS
from recon_tf.cascade import examples, simulator
from recon_tf.deployment.formats import export_model
from recon_tf.evaluation.metrics import psnr
from recon_tf.methods.base import as_pairs
from recon_tf.runs import checkpoint
from tests import helpers
from tests.data_prep.readers import samples
from tests.helpers import numpy_fft

ZERO_FILLED = recon_tf.load("zero_filled")


def gain(model, kspace, mask):
    reference = rss(ifftc(kspace))[0]
    return psnr(reference, model.reconstruct(kspace, mask)[0]) - psnr(
        reference, ZERO_FILLED.reconstruct(kspace, mask)[0]
    )


def scanned(image, coils):
    return np.complex64(numpy_fft(samples.coil_images(image[None], coils)))


@pytest.mark.parametrize("kind", MASK_KINDS)
@pytest.mark.parametrize("rate", [10, 50])
def test_one_set_of_weights_serves_every_mask(shipped, brain, kind, rate):
    mask = make_mask(kind, rate, seed=3)
    assert gain(shipped("cascade_magnitude"), numpy_fft(brain)[None, None], mask) > 1.5
    assert gain(shipped("cascade"), scanned(brain, 1), mask) > 1


@pytest.mark.parametrize("coils", [2, 64])
def test_any_number_of_coils(shipped, brain, coils):
    assert gain(shipped("cascade"), scanned(brain, coils), make_mask("equispaced", 30)) > 6


@pytest.mark.parametrize("shape", [(218, 170), (255, 257), (640, 368)])
@pytest.mark.parametrize("name", ["cascade", "cascade_magnitude"])
def test_any_size_and_scale_and_a_blank_slice(shipped, brain, name, shape):
    image, mask = center_fit(brain, shape), make_mask("gauss1d", 30, shape)
    kspace = scanned(image, 1) if name == "cascade" else numpy_fft(image)[None, None]
    plain, small, large, blank = shipped(name).reconstruct(
        np.concatenate([kspace * s for s in (1, 1e-6, 1e6, 0)]), mask
    )
    samples.assert_close(np.stack([small * 1e6, large * 1e-6]), np.stack([plain, plain]), 1e-3)
    assert psnr(rss(ifftc(kspace))[0], plain) > 30
    assert not blank.any()


def test_skipped_rows_are_as_good_as_skipped_columns(shipped, brain):
    kspace, mask = scanned(brain[:200], 2), make_mask("gauss1d", 30, (200, 256))
    turned = shipped("cascade").reconstruct(kspace.swapaxes(2, 3), mask.T)
    samples.assert_close(turned.swapaxes(1, 2), shipped("cascade").reconstruct(kspace, mask), 1e-4)


def test_a_peak_eight_samples_off_centre_still_gains(shipped, brain):
    assert gain(shipped("cascade"), np.roll(scanned(brain, 1), 8, -1), make_mask("gauss1d", 30)) > 3


def test_the_export_takes_coils_and_returns_full_data_unchanged(shipped, tmp_path):
    model, kspace = shipped("cascade"), helpers.random_complex((2, 3, 45, 52))
    export_model(model, tmp_path / "export")
    loaded = tf.saved_model.load(tmp_path / "export")
    for mask in (np.ones((45, 52), bool), make_mask("radial", 30, (45, 52))):
        image = loaded.signatures["serving_default"](kspace=as_pairs(kspace), mask=np.float32(mask))["image"].numpy()
        samples.assert_close(image[..., 0], model.reconstruct(kspace, mask), 1e-4)
    samples.assert_close(model.reconstruct(kspace, np.ones((45, 52))), np.linalg.norm(numpy_fft(kspace.conj()), axis=1))


def test_the_real_valued_cascade_refuses_phase(shipped, brain):
    with pytest.raises(InputError, match="use cascade"):
        shipped("cascade_magnitude").reconstruct(scanned(brain, 1), make_mask("gauss1d", 30))


@pytest.mark.parametrize(
    ("kspace", "mask", "cause"),
    [
        (np.ones((2, 8, 8), complex), np.ones((8, 8)), "slice, coil, row, column"),
        (np.ones((1, 1, 8, 8)), np.ones((8, 8)), "complex"),
        (np.ones((1, 1, 8, 8), complex), np.ones((8, 9)), "mask has shape"),
        (np.ones((1, 1, 8, 8), complex), np.zeros((8, 8)), "must be true"),
        (np.full((1, 1, 8, 8), np.nan, complex), np.ones((8, 8)), "NaN"),
    ],
)
def test_bad_arrays_name_the_cause(kspace, mask, cause):
    with pytest.raises(InputError, match=cause):
        ZERO_FILLED.reconstruct(kspace, mask)


@pytest.mark.parametrize("name", ["cascade", "cascade_magnitude"])
def test_shipped_files_are_small_and_have_a_card(name):
    assert sum(path.stat().st_size for path in checkpoint.find_model(name).iterdir()) < 10e6
    assert "not diagnosis" in (checkpoint.find_model(name) / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("coils", [1, 8])
def test_simulated_coils_keep_the_magnitude_and_add_phase(brain, coils):
    window = (slice(100, 132), slice(0, 256))
    images = simulator.coil_images(brain, window, coils, np.random.default_rng(0))
    samples.assert_close(rss(images), brain[window])
    assert np.abs(images.imag).max() > 0.1 * brain[window].max()


@pytest.mark.parametrize("seed", range(12))
def test_examples_are_finite_even_from_a_blank_slice(brain, seed):
    rng = np.random.default_rng(seed)
    layout = examples.draw_layout(rng, 256, 32, MaskSource(), real=False)
    example = examples.from_image(brain * (seed > 0), layout, MaskSource(), rng, real=False, augment=True)
    assert example["kspace"].shape == (layout.coils, *(layout.patch or (256, 256)), 2)
    assert np.isfinite(example["kspace"]).all()
    assert 0.05 < example["mask"].mean() < 0.6


def test_trains_on_measured_kspace_of_mixed_widths_and_evaluates_it(tmp_path):
    from recon_tf.training import job

    for seed, (split, width, coils) in enumerate((("train", 37, 2), ("train", 32, 3), ("val", 32, 2), ("test", 34, 2))):
        images = helpers.head(seed, (width, 64, 3)).T * np.reshape([1, 0, 1], (3, 1, 1))
        kspace = numpy_fft(samples.coil_images(images, coils))
        (tmp_path / split).mkdir(exist_ok=True)
        samples.write_h5(tmp_path / split / f"{seed}.h5", kspace=np.complex64(kspace))
    flags = {"model": "cascade", "tiny": True, "data_dir": tmp_path, "run_dir": tmp_path / "run", "max_steps": 6}
    folder = job.train(flags, MaskSource())
    assert '"kspace": "measured"' in (folder / "summary.json").read_text()
    assert (folder / "slices.csv").read_text().count("cascade,3,") == 2
