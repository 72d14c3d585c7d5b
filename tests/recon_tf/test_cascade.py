"""The shipped cascades, and what they train on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import recon_tf
from data_prep import InputError, command, make_mask
from data_prep.dataset import open_dataset
from data_prep.fourier import center_fit, fftc, ifftc, rss
from data_prep.mask_source import MaskSource
from data_prep.masks import MASK_KINDS
from data_prep.measurement import measure
from recon_tf.cascade import examples, simulator
from recon_tf.cascade.learner import Phase
from recon_tf.deployment.formats import export_model
from recon_tf.evaluation.metrics import psnr
from recon_tf.methods.base import as_pairs
from recon_tf.physics.autocalibration import eigenmaps
from recon_tf.physics.complex import Complex
from recon_tf.runs import checkpoint
from recon_tf.training import job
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


@pytest.mark.parametrize("name", checkpoint.shipped_models())
def test_shipped_files_are_small_and_have_a_card(name):
    limit = 10e6 if name.startswith("cascade") else 40e6
    assert sum(path.stat().st_size for path in checkpoint.find_model(name).iterdir()) < limit
    assert "not diagnosis" in (checkpoint.find_model(name) / "README.md").read_text(encoding="utf-8")


def folded_scan(brain, coils=4):
    """A gradient echo's wrapped phase, in a field of view that is narrower than the head."""
    rng, head = np.random.default_rng(0), np.abs(ifftc(center_fit(numpy_fft(brain), (160, 160))))
    row, column = np.meshgrid(*[np.linspace(-1, 1, 160)] * 2, indexing="ij")
    phase = 3 * row * column + 12 / (1 + ((row + 0.45) ** 2 + column**2) / 0.05)
    images = samples.coil_images((head / head.max() * np.exp(1j * phase))[None], coils)
    images = np.pad(images, [(0, 0)] * 3 + [(40, 40)]).reshape(1, coils, 160, 3, 80).sum(3)
    return np.complex64(numpy_fft(images + 0.003 * rng.standard_normal((*images.shape, 2)) @ [1, 1j]))


@pytest.mark.parametrize("gap", [2, 3])
def test_not_behind_grappa_with_wrapped_phase_and_fold_over(shipped, brain, gap):
    kspace, columns = folded_scan(brain), np.arange(80)
    mask = (columns % gap == 0) | (np.abs(columns - 39.5) < 10)
    assert rss(ifftc(kspace))[0][:, [0, -1]].max() > 0.3
    assert gain(shipped("cascade"), kspace, mask) > gain(shipped("grappa"), kspace, mask) > 0


def test_given_maps_do_as_well_as_its_own(shipped, brain):
    kspace, columns = folded_scan(brain, 8)[0], np.arange(80)
    mask = np.broadcast_to((columns % 3 == 0) | (np.abs(columns - 39.5) < 10), (160, 80))
    maps = next(shipped("sense").solve([measure(kspace, mask)])).maps
    own, given = (next(shipped("cascade").solve([measure(kspace, mask, maps=one)])).magnitude for one in (None, maps))
    assert psnr(rss(ifftc(kspace)), given) > psnr(rss(ifftc(kspace)), own) - 0.5


@pytest.mark.parametrize("coils", [1, 4])
def test_every_measured_sample_is_kept_unless_denoising(shipped, brain, coils):
    clean, mask = scanned(brain[64:192], coils), make_mask("gauss1d", 40, (128, 256))
    kspace = clean + np.float32(0.03 * brain.max()) * helpers.random_complex(clean.shape)
    kept, denoised = (next(shipped("cascade").solve([measure(kspace[0], mask)], denoise)) for denoise in (False, True))
    samples.assert_close(numpy_fft(kept.coil_images)[:, mask], kspace[0][:, mask], 1e-5)
    assert psnr(brain[64:192], denoised.magnitude) > psnr(brain[64:192], kept.magnitude) + 0.5


def test_partial_fourier_is_completed(shipped, brain):
    assert gain(shipped("cascade"), scanned(brain, 1), np.arange(256) < 160) > 2


def test_maps_span_the_true_ones_with_a_second_set_only_where_tissue_folds(brain):
    kspace = folded_scan(brain, 8) * (np.abs(np.arange(80) - 39.5) < 12)
    found = eigenmaps(Complex.from_array(kspace), np.float32(kspace.real))
    images, first, second = ifftc(folded_scan(brain, 8)), found.first.to_array(), found.second.to_array()
    one, both = (
        sum(np.sum(np.abs((maps.conj() * images).sum(1)) ** 2) for maps in sets) / np.sum(np.abs(images) ** 2)
        for sets in ([first], [first, second])
    )
    assert one < 0.99 < both
    assert rss(second)[0, 70:90, 36:44].mean() < 0.3 < 0.8 < rss(second)[0, 70:90, :4].mean()
    assert float(found.noise[0, 0, 0, 0]) == pytest.approx(0.003 * np.sqrt(2), rel=0.6)


def test_a_format_1_cascade_keeps_its_weights_scores_no_worse_and_resumes(brain, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(helpers.ROOT / "tests/stored/version1", tmp_path / "copy"))
    model, before = recon_tf.load("./cascade"), helpers.stored(Path("cascade", checkpoint.STATE))
    weights = checkpoint.values(checkpoint.named_weights(model.network))
    for name, stored in helpers.stored(Path("cascade", checkpoint.BEST)).items():
        np.testing.assert_array_equal(weights[name], stored)
    assert psnr(brain, model.reconstruct(scanned(brain, 4), make_mask("equispaced", 30))[0]) >= 27.78  # as it was

    best, words = Path("cascade", checkpoint.BEST), ["--flagfile=cascade/flags.txt", "--max_steps=121"]
    notes = checkpoint.load_notes(best) | {"val_nmse": 0.0}  # as if its cases had been too easy to beat
    safetensors.numpy.save_file(helpers.stored(best), best, {"notes": json.dumps(notes)})
    folder = job.fit(command.parse_flags("", job.FLAGS, words)[0], MaskSource(), open_dataset(Path("prepared")))
    after, first = helpers.stored(folder / checkpoint.STATE), "generator/stage0/embed/kernel"
    assert after["generator_optimizer/0"] == 121
    assert 0 < checkpoint.load_notes(best)["val_nmse"] <= checkpoint.read_history(folder)[-1]["val_nmse"] * 1.001
    assert 0 < np.abs(after[first] - before[first]).max() < 0.02


def test_a_simulated_scan_shows_its_slice_and_sometimes_folds(brain):
    scans = [simulator.simulate(brain, (96, 96), 4, np.random.default_rng(seed)) for seed in range(12)]
    images = [rss(ifftc(scan.signal)) for scan in scans]
    assert all(0.7 < image.max() < 1.1 for image in images)
    assert 1 <= sum(image[:, [0, -1]].max() > 0.3 for image in images) <= 8
    assert np.ptp(np.log10([np.std(scan.noise) for scan in scans])) > 1


@pytest.mark.parametrize("seed", range(12))
def test_examples_are_finite_even_from_a_blank_slice(brain, seed):
    rng = np.random.default_rng(seed)
    layout = examples.draw_layout(rng, 256, 32, MaskSource(), real=False)
    example = examples.from_image(brain * (seed > 2), layout, MaskSource(), rng, augment=True)
    assert example["kspace"].shape == (layout.coils, *layout.shape, 2)
    assert all(np.isfinite(array).all() for array in example.values())
    assert 0.05 < example["mask"].mean() < 0.95


@pytest.mark.parametrize("coils", [1, 4])
def test_a_trajectorys_example_is_its_target_seen_through_its_kernel(brain, coils, monkeypatch):
    monkeypatch.setattr(examples, "receiver_noise", lambda *_: 0)
    layout = examples.Layout(False, (48, 48), coils, trajectory=True)
    example = examples.from_image(brain, layout, MaskSource(), np.random.default_rng(coils), augment=True)
    wanted, given = (ifftc(np.float32(example[name]).view(np.complex64)[..., 0]) for name in ("kspace", "gridded"))
    blurred = ifftc(fftc(np.pad(wanted, [(0, 0), (0, 48), (0, 48)])) * example["kernels"])[:, :48, :48]
    assert np.linalg.norm(given - blurred) < 1e-3 * np.linalg.norm(given) < np.linalg.norm(given - wanted)


def test_steps_along_trajectories_lower_their_loss_unless_a_mask_is_given(dataset):
    learner, fixed = (helpers.learner_of("cascade", dataset, masks) for masks in (MaskSource(), helpers.MASK))
    assert {fixed.phase(step) for step in range(40)} == {Phase.GRID}
    step = next(step for step in range(40) if learner.phase(step) is Phase.TRAJECTORY)
    batch = {name: tf.constant(array) for name, array in learner.draw(step, range(2)).items()}
    first, *_, last = (learner.step(batch, Phase.TRAJECTORY)["log_error"] for _ in range(3))
    assert last < first


def test_trains_on_measured_kspace_of_mixed_widths_and_evaluates_it(tmp_path):
    for seed, (split, width, coils) in enumerate((("train", 37, 2), ("train", 32, 3), ("val", 32, 2), ("test", 34, 2))):
        images = helpers.head(seed, (width, 64, 3)).T * np.reshape([1, 0, 1], (3, 1, 1))
        kspace = numpy_fft(samples.coil_images(images, coils))
        (tmp_path / split).mkdir(exist_ok=True)
        samples.write_h5(tmp_path / split / f"{seed}.h5", kspace=np.complex64(kspace))
    flags = {"model": "cascade", "tiny": True, "data_dir": tmp_path, "run_dir": tmp_path / "run", "max_steps": 6}
    folder = job.train(flags, MaskSource())
    assert '"kspace": "measured"' in (folder / "summary.json").read_text()
    assert (folder / "slices.csv").read_text().count("\ncascade,") == 2
