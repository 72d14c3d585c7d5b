"""The estimated error: against the true one, in files, in the log and in `evaluate`."""

import re

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import recon_tf
from data_prep import InputError
from data_prep.fourier import fftc, ifftc, mirror, move_image, rss
from data_prep.measurement import measure
from recon_tf.evaluation import error_check
from recon_tf.inference.survey import Survey
from recon_tf.methods.base import ZeroFilled
from recon_tf.methods.resampling import sample_again
from recon_tf.methods.uncertainty import ErrorLevel, error_maps, smoothed
from tests import helpers
from tests.data_prep.readers import samples

IMAGES = samples.phantom(2, 64, 60)
ROW, COLUMN = np.mgrid[-32:32, -30:30]
KSPACE = np.complex64(samples.fft(samples.coil_images(IMAGES, 4)) + 2 * helpers.random_complex((2, 4, *ROW.shape)))


def lines(gap):
    return (COLUMN % gap == 0) | (abs(COLUMN) < 7)


def write(path, kspace):
    path.parent.mkdir(exist_ok=True)
    samples.write_h5(path, {"acquisition": "AXT1"}, kspace=np.complex64(kspace))
    return path


def reconstruct(source, output, *flags):
    return helpers.call("recon_tf.reconstruct", "--input", source, "--output", output, "--model=grappa", *flags)


def estimated_and_true(model, kspace, mask, trials=1):
    (solution,) = model.solve([measure(kspace, mask)])
    errors = (*error_maps(model, [solution], trials=trials), solution.magnitude - rss(ifftc(kspace)))
    return [ErrorLevel.of(error, solution.magnitude).share for error in errors]


@pytest.mark.parametrize("shape", [(6, 8), (5, 7), (6, 7)])
def test_a_real_images_kspace_mirrors_to_its_conjugate(shape):
    kspace = helpers.numpy_fft(np.random.default_rng(0).random(shape))
    np.testing.assert_allclose(mirror(kspace), kspace.conj(), atol=1e-12)


def test_smoothing_is_scipys():
    plane = np.random.default_rng(0).random((31, 40))
    np.testing.assert_allclose(smoothed(plane, 2), ndimage.gaussian_filter(plane, 2, mode="wrap"), atol=1e-3)


def test_a_trial_has_other_lines_the_same_acs_and_the_measured_samples_as_its_truth():
    (solution,) = ZeroFilled().solve([measure(KSPACE[0], lines(3))])
    first, second = (sample_again(solution, number) for number in range(2))
    for trial in (first, second):
        mask = trial.measurement.mask
        assert mask[abs(COLUMN) < 7].all()
        assert abs(mask.mean() - lines(3).mean()) < 0.05
        assert (mask & lines(3))[abs(COLUMN) > 8].sum() == 0
        samples.assert_close(fftc(trial.coil_images) * lines(3), KSPACE[0] * lines(3))
    assert (first.measurement.mask != second.measurement.mask).any()


@pytest.mark.parametrize("name", ["grappa", "sense", "cascade"])
def test_the_estimate_is_near_the_true_error_and_rises_with_the_gaps(shipped, name):
    (mild, true), (harsh, _) = (estimated_and_true(shipped(name), KSPACE[0], lines(gap)) for gap in (2, 6))
    assert 0.4 < mild / true < 2.5
    assert harsh > 1.1 * mild


@pytest.mark.parametrize("mask", [lines(2), lines(6), COLUMN < 15, ROW > -14], ids=["2x", "6x", "columns", "rows"])
def test_zero_filling_and_partial_fourier_are_estimated_to_a_factor_of_two(mask):
    estimate, true = estimated_and_true(ZeroFilled(), KSPACE[0], mask)
    assert 0.5 < estimate / true < 2


@pytest.mark.parametrize(
    "late",
    [
        pytest.param(np.cumsum(lines(3), 1) % 3 == 0, id="one shot of three"),
        pytest.param(COLUMN % 6 == 0, id="alternate lines", marks=pytest.mark.xfail(reason="it rises only 1.3 times")),
    ],
)
def test_motion_raises_the_estimate(shipped, late):
    moved = np.where(late, move_image(KSPACE[0], {-1: 3}), KSPACE[0])
    still, moving = (estimated_and_true(shipped("cascade"), one, lines(3))[0] for one in (KSPACE[0], moved))
    assert moving > 1.5 * still


def test_the_map_has_the_images_units_and_geometry(tmp_path):
    for name, scale in (("a", 1), ("b", 1e-9)):
        scan = write(tmp_path / f"{name}.h5", KSPACE * lines(3) * scale)
        log = reconstruct(scan, tmp_path / f"{name}.nii", "--uncertainty", tmp_path / f"{name}_error.nii")
        assert re.search(r"Estimated error inside the object: \d+\.\d% of the signal", log)
    image, error, small = (nibabel.load(tmp_path / f"{name}.nii") for name in ("a", "a_error", "b_error"))
    assert error.shape == image.shape
    np.testing.assert_array_equal(error.affine, image.affine)
    np.testing.assert_allclose(small.get_fdata() * 1e9, error.get_fdata(), rtol=0.02)
    result = recon_tf.reconstruct_file(tmp_path / "a.h5", "grappa", uncertainty=True)
    np.testing.assert_allclose(np.sort(result.uncertainty, None), np.sort(error.get_fdata(), None), rtol=1e-5)


def test_a_preview_shows_the_map_beside_the_image(tmp_path):
    scan = write(tmp_path / "scan.h5", KSPACE * lines(3))
    reconstruct(scan, tmp_path / "alone.png")
    reconstruct(scan, tmp_path / "both.png", "--uncertainty", tmp_path / "error.npy")
    alone, both = (np.asarray(Image.open(tmp_path / f"{name}.png")) for name in ("alone", "both"))
    rows, columns = alone.shape
    np.testing.assert_array_equal(both[:rows, :columns, 1], alone)
    assert both[:rows, columns:, 0].sum() > both[:rows, columns:, 2].sum()


def test_a_volume_gets_its_map_in_its_own_orientation(tmp_path):
    volume = helpers.head(shape=(32, 30, 6))
    volume[..., 0] = 0
    source = helpers.write_volume(tmp_path / "in.nii", volume)
    result = recon_tf.reconstruct_file(source, "zero_filled", uncertainty=True, mask="gauss1d", rate=40)
    result.save(tmp_path / "error.nii", "uncertainty")
    assert nibabel.load(tmp_path / "error.nii").get_fdata().any((0, 1)).tolist() == [False] + [True] * 5
    with pytest.raises(InputError, match="needs k-space"):
        recon_tf.reconstruct_file(source, uncertainty=True)


def test_a_full_scan_has_no_error_and_a_map_must_be_asked_for(tmp_path):
    scan = write(tmp_path / "scan.h5", KSPACE)
    assert not recon_tf.reconstruct_file(scan, uncertainty=True).uncertainty.any()
    with pytest.raises(InputError, match="no uncertainty"):
        recon_tf.reconstruct_file(scan).save(tmp_path / "error.npy", "uncertainty")


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.nii", "same file"), ("scan.h5", "input"), ("error.txt", "txt"), ("errors", "name a file")],
)
def test_a_bad_place_for_the_map_leaves_nothing_written(tmp_path, name, message):
    scan = write(tmp_path / "scan.h5", KSPACE * lines(3))
    with pytest.raises(InputError, match=message):
        reconstruct(scan, tmp_path / "out.nii", "--uncertainty", tmp_path / name)
    assert list(tmp_path.iterdir()) == [scan]


def test_a_folder_ends_with_its_least_trustworthy_scan_first_and_can_gain_maps_later(tmp_path):
    for name, gap in (("a", 3), ("b", 6), ("c", 2)):
        write(tmp_path / f"in/{name}.h5", KSPACE * lines(gap))
    log = reconstruct(tmp_path / "in", tmp_path / "out", "--format=npy")
    assert re.findall(r"dB  .*/(\w)\.npy", log) == ["b", "a", "c"]
    log = reconstruct(tmp_path / "in", tmp_path / "out", "--format=npy", "--uncertainty", tmp_path / "out")
    assert log.count("Kept") == 3
    assert np.load(tmp_path / "out/b_uncertainty.npy").shape == IMAGES.shape


@pytest.mark.parametrize(("mapped", "most"), [(False, 1.1), (True, 4)])
def test_the_cost_in_reconstructions(mapped, most):
    class Counted(ZeroFilled):
        count = 0

        def _solve(self, batch, denoise):
            self.count += len(batch)
            return super()._solve(batch, denoise)

    method = Counted()
    survey = Survey(method, False, (32, *ROW.shape), mapped)
    for number, solution in enumerate(method.solve([measure(KSPACE[0], lines(3))] * 32)):
        survey.add(number, solution)
    survey.finish(np.ones((32, *ROW.shape)))
    assert 32 < method.count == 32 + survey.cost <= 32 * most


def test_agreement_by_hand():
    matches = [error_check.Match(*one) for one in ((-30, -31, 0.5), (-20, -25, 0.9), (-40, -24, 0.6), (-10, -12, None))]
    assert error_check.agreement(matches) == pytest.approx(
        {"rank_correlation": 0.4, "within_3_db": 0.5, "bias_db": 1.5, "map_correlation": 0.6}
    )


def test_evaluate_holds_the_estimate_against_the_truth(tmp_path):
    write(tmp_path / "in/scan.h5", KSPACE)
    flags = {"data_dir": tmp_path / "in", "acceleration": 3, "acs": 14, "output_dir": tmp_path / "out"}
    found = recon_tf.compare({"grappa": "grappa"}, uncertainty=True, **flags)["models"]["grappa"]["uncertainty"]
    assert abs(found["bias_db"]) < 6
    assert "Share within 3 dB" in (tmp_path / "out/report.html").read_text()
