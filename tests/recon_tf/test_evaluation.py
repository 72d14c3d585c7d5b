import csv
import json
import shutil

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import skimage
from safetensors import safe_open

import recon_tf
from benchmarks import bart
from data_prep import InputError, make_mask
from data_prep.dataset import open_dataset
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.evaluation import cases, fid, lesions, metrics, statistics, tables
from recon_tf.methods.base import Solution, ZeroFilled
from recon_tf.nn import vgg
from tests import helpers
from tests.data_prep.readers import samples

RNG = np.random.default_rng(0)
EVALUATE = ("recon_tf.evaluate", "--mask=gauss1d", "--rate=30", "--size=32")


def test_scores_match_scikit_image(brain):
    result, peak = brain + np.float32(RNG.normal(0, 0.02, brain.shape)), brain.max()
    error = skimage.metrics.normalized_root_mse(brain, result)
    expected = {
        "psnr": skimage.metrics.peak_signal_noise_ratio(brain, result, data_range=peak),
        "nmse": error**2,
        "nmse_paper": error,
    }
    expected["ssim"] = skimage.metrics.structural_similarity(brain, result, data_range=peak)
    expected["ssim_paper"] = skimage.metrics.structural_similarity(brain / peak, result / peak, data_range=2)
    assert metrics.slice_scores(brain, result) == pytest.approx(expected, abs=1e-5)


def test_slice_and_volume_peaks_by_hand():
    volume = np.ones((2, 8, 8)) * np.reshape([1, 0.1], (2, 1, 1))
    assert [metrics.psnr(one, one + 0.01) for one in volume] == pytest.approx([40, 20])
    assert metrics.volume_scores(volume, volume + 0.01)["psnr"] == pytest.approx(40)
    assert metrics.nmse(volume, volume * (1 + 0.1j)) == pytest.approx(0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_noise_is_relative_to_the_mean_power(brain, dtype):
    assert metrics.nmse(brain, cases.with_noise(brain.astype(dtype), 30, RNG)) == pytest.approx(1e-3, rel=0.03)


def test_the_interval_is_over_people():
    first, second = np.array([3.0, 3, 3, 3, 5, 9]), np.ones(6)
    found = statistics.compare(first, second, list("aaaabc"))
    expected = scipy.stats.ttest_rel([3, 5, 9], [1, 1, 1]).confidence_interval()
    assert (found["difference"], found["low"], found["high"]) == pytest.approx((14 / 3, *expected))
    assert found["rank_sum_p"] == pytest.approx(2 * scipy.stats.norm.sf(18 / np.sqrt(39)))
    assert statistics.compare(first, second, ["a"] * 6)["low"] is None


def test_the_frechet_distance_matches_its_definition():
    first, second = RNG.normal(0, 1, (50, 6)), RNG.normal(1, 1, (40, 6)) @ RNG.random((6, 6))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert fid.frechet_distance(first, second) == pytest.approx(expected)
    assert fid.frechet_distance(first[:3], first[:3] + 2) == pytest.approx(24)


def test_inceptions_features_recognise_a_cat_and_an_espresso():
    weights = vgg.fetch(fid.INCEPTION, "")
    photos = np.stack(
        [skimage.transform.resize(photo(), (299, 299)) for photo in (skimage.data.chelsea, skimage.data.coffee)]
    )
    with safe_open(weights, "np") as file:
        logits = fid.load_inception(weights).predict_on_batch(2 * photos - 1) @ file.get_tensor("fc.weight").T
    cat, espresso = logits.argmax(1)
    assert (281 <= cat <= 285, espresso) == (True, 967)


def test_lesions_tell_a_faithful_model_from_a_blurring_one():
    class Blurring(ZeroFilled):
        def solve(self, measurements, denoise):
            for one in super().solve(measurements):
                yield Solution(one.measurement, skimage.filters.gaussian(np.abs(one.coil_images), (0, 2, 2)))

    slices = open_dataset(None, ("val",)).splits["val"].spread(2)
    found = lesions.recovered_contrast({"full": ZeroFilled(), "blur": Blurring()}, slices, MaskSource("gauss1d", 100))
    assert list(found["full"].values()) == pytest.approx([1] * 6, abs=1e-3)
    assert found["blur"]["3 px, +30%"] == pytest.approx(0.27, abs=0.04)  # the mean over a 3x3 square of its own blur
    assert found["blur"]["9 px, -30%"] > 0.6


@pytest.mark.parametrize("real", [True, False])
def test_l1_wavelet_is_within_half_a_decibel_of_bart(brain, real):
    samples.run("bart", "version")
    mask = make_mask("gauss1d", 30)
    kspace = helpers.numpy_fft(brain * np.exp(0 if real else 1j * np.linspace(0, 2, 256)))[None] * mask
    theirs = np.abs(bart.pics(kspace, "-c " * real + "-R W:3:0:0.003", cache=False))[0]
    ours = recon_tf.load("l1_wavelet").reconstruct(kspace[None], mask)[0]
    assert metrics.psnr(brain, ours) > metrics.psnr(brain, theirs) - 0.5


def test_users_text_stays_text_in_tables():
    rows = [{"model": "=cmd|' /C'!A0", "psnr": -1.5}, {"model": "a_b & $c% \\input{x}", "psnr": "-2.00 ± 0.10"}]
    assert list(csv.reader(tables.as_csv(rows).splitlines()))[1:] == [
        ["'=cmd|' /C'!A0", "-1.5"],
        list(rows[1].values()),
    ]
    assert r"| =cmd\|' /C'!A0 | -1.5 |" in tables.as_markdown(rows)


def test_the_default_model_is_not_scored_on_its_own_people(people, tmp_path, monkeypatch):
    digests = [entry.digest for entry in open_dataset(people, ("test",)).splits["test"].entries]
    monkeypatch.setattr(registry, "read_record", lambda _: registry.new_record("cascade", seen_scans=digests))
    with pytest.raises(InputError, match="used to train or validate cascade_magnitude"):
        helpers.call(*EVALUATE, "--data_dir", people, "--output_dir", tmp_path / "out")


def test_the_command_scores_only_unseen_people_and_its_report_opens(people, sara_run, tmp_path, page):
    model = str(shutil.copytree(sara_run, tmp_path / "<img src=x> $\\bad$"))
    flags = [*EVALUATE, "--data_dir", people, "--model", model, "--output_dir", tmp_path / "out"]
    assert "Left out" in helpers.call(*flags, "--noise_db=30", "--per_volume", "--lesions", "--fid")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    rows = [
        row for row in csv.DictReader((tmp_path / "out/slices.csv").read_text().splitlines()) if row["model"] == model
    ]
    assert ([row["slice"] for row in rows], summary["people"]) == (["0", "1", "2", "3"], 1)
    assert summary["models"][model]["psnr"] == pytest.approx(np.mean([float(row["psnr"]) for row in rows]))
    assert {"ssim", "ssim_paper", "nmse", "fid", "per_volume", "lesions"} < set(summary["models"]["zero_filled"])
    assert "PSNR (dB)" in (tmp_path / "out/table.tex").read_text()
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.inner_text("#comparison tbody tr:nth-child(2) td") == "<img src=x> $\\bad$"
    assert (
        page.evaluate("[...document.images].filter(image => image.naturalWidth > 300).length")
        == page.locator("img").count()
        >= 3
    )
    for text in ("simulated from magnitude images", "too few", "Convergence", "Wilcoxon"):
        assert text in page.inner_text("body")
    with pytest.raises(InputError, match="--overwrite"):
        helpers.call(*flags)
    with pytest.raises(InputError, match="is a run folder"):
        helpers.call(*flags[:-1], model)


def test_scores_inside_the_object_ignore_the_background():
    radius = np.hypot(*np.mgrid[-48:48, -48:48])
    reference = np.float32((radius < 30) & (radius > 12))
    inside = metrics.object_mask(reference)
    assert inside[radius < 30].all()
    assert not inside[radius > 34].any()
    assert metrics.slice_scores(reference, reference + 0.01 + (radius > 40), inside)["psnr"] == pytest.approx(40)
    assert metrics.slice_scores(reference, reference + (radius > 40), inside)["ssim"] == pytest.approx(1)


def test_the_command_passes_on_inside_and_denoise(people, shipped, tmp_path, monkeypatch):
    monkeypatch.setattr("recon_tf.registry.load", shipped)
    monkeypatch.setattr(shipped("cascade_magnitude"), "cost", dict)
    scores = set()
    for flag in ("--noinside", "--inside", "--denoise"):
        helpers.call(*EVALUATE, "--data_dir", people, "--max_slices=1", "--output_dir", tmp_path, "--overwrite", flag)
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert (summary["inside"], summary["denoise"]) == (flag == "--inside", flag == "--denoise")
        scores.add(summary["models"]["cascade_magnitude"]["psnr"])
    assert len(scores) == 3


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_ssim_is_the_same_at_any_scale_of_float32(brain, scale):
    def ssim(image):
        return metrics.ssim(image, np.roll(image, 1, 0), image.max())

    assert ssim(np.float32(brain * scale)) == pytest.approx(ssim(brain), abs=1e-5)
