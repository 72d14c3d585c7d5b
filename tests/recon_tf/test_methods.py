"""What holds for every method, and the parallel-imaging ones against the truth, BART and tuned GRAPPA."""

import csv

import numpy as np
import pytest

from benchmarks import bart
from data_prep import InputError, make_mask
from data_prep.fourier import fftc, ifftc, rss
from data_prep.measurement import measure
from recon_tf.evaluation.metrics import psnr
from recon_tf.physics.espirit import espirit_maps
from tests.data_prep.readers import samples
from tests.helpers import random_complex

METHODS = ["sense", "grappa", "l1_wavelet", "cascade"]
IMAGE = samples.phantom(1, 63, 70)
ROW, COLUMN = np.mgrid[-31:32, -35:35]
CENTER = abs(COLUMN) < 10
MASK = (COLUMN % 2 == 0) | CENTER
KSPACE = samples.fft(samples.coil_images(IMAGE, 8)) + random_complex((1, 8, *ROW.shape))
REFERENCE = rss(ifftc(KSPACE))


def folded():
    """An object wider than the field of view."""
    wide, coil_images = samples.coil_images(samples.phantom(1, 64, 96), 8)[0], np.zeros((8, 64, 56), np.complex64)
    np.add.at(coil_images, (..., (np.arange(96) - 20) % 56), wide)
    return fftc(coil_images) + random_complex(coil_images.shape)


@pytest.mark.parametrize("name", METHODS)
def test_measured_samples_are_kept_unless_denoising_and_padding_stays_zero(shipped, name):
    region = abs(COLUMN) <= 26
    measurement = measure(KSPACE[0] * (MASK & region))
    kept, own = (fftc(next(shipped(name).solve([measurement], denoise)).coil_images) for denoise in (False, True))
    samples.assert_close(kept * MASK, measurement.kspace)
    assert max(np.abs(kspace[:, ~region]).max() for kspace in (kept, own)) < 0.01
    assert np.abs(kept[:, region & ~MASK]).mean() > 1
    assert (np.abs(own * MASK - measurement.kspace).max() > 1) == (name != "grappa")


@pytest.mark.parametrize("name", METHODS)
def test_coils_with_no_calibration_data_are_refused_and_a_reference_scan_serves(shipped, name):
    with pytest.raises(InputError, match="coil maps are unknown"):
        shipped(name).reconstruct(KSPACE, COLUMN % 2 == 0)
    other_contrast = samples.fft(samples.coil_images(np.sqrt(IMAGE), 8))[0] * CENTER * 1j
    (solution,) = shipped(name).solve([measure(KSPACE[0], COLUMN % 2 == 0, calibration=other_contrast)])
    aliased = psnr(REFERENCE, rss(ifftc(KSPACE * (COLUMN % 2 == 0))))
    assert psnr(REFERENCE[0], solution.magnitude) > aliased + (6 if name == "cascade" else 25)


@pytest.mark.parametrize("name", ["sense", "grappa"])
@pytest.mark.parametrize(
    "mask",
    [MASK, (ROW % 3 == 1) | (abs(ROW) < 10), ((ROW + COLUMN) % 2 == 0) | (CENTER & (abs(ROW) < 10))],
    ids=["columns", "rows", "lattice"],
)
def test_regular_patterns_are_unfolded_at_any_scale(shipped, name, mask):
    plain, small, blank = shipped(name).reconstruct(np.concatenate([KSPACE, 1e-12 * KSPACE, 0 * KSPACE]), mask)
    assert psnr(REFERENCE[0], plain) > max(34, psnr(REFERENCE, rss(ifftc(KSPACE * mask))) + 8)
    samples.assert_close(1e12 * small, plain, 1e-2)
    assert not blank.any()


@pytest.mark.parametrize("name", ["sense", "grappa"])
def test_a_displaced_echo_and_fold_over_are_unfolded(shipped, name):
    moved = np.roll(KSPACE, (11, 8), (2, 3))
    assert psnr(REFERENCE, shipped(name).reconstruct(moved, np.roll(MASK, 8, 1))) > 38
    kspace, mask = folded()[None], MASK[0, 7:63]
    ours, aliased = (psnr(rss(ifftc(kspace)), shipped(it).reconstruct(kspace, mask)) for it in (name, "zero_filled"))
    assert ours > aliased + 1


def test_what_parallel_imaging_cannot_do_is_refused(shipped):
    with pytest.raises(InputError, match="sense needs several coils"):
        shipped("sense").reconstruct(KSPACE[:, :1], MASK)
    with pytest.raises(InputError, match="regular lattice"):
        shipped("grappa").reconstruct(random_complex((1, 2, 128, 128)), make_mask("poisson", 30, (128, 128)))


def test_a_mask_may_be_a_row_of_columns_or_differ_between_slices(shipped):
    model, other = shipped("cascade"), (COLUMN % 3 == 0) | CENTER
    apart = np.concatenate([model.reconstruct(KSPACE, mask) for mask in (MASK[0], other)])
    samples.assert_close(model.reconstruct(KSPACE.repeat(2, 0), np.stack([MASK, other])), apart, 1e-4)


def test_espirit_finds_the_true_maps_and_a_second_set_only_where_the_object_folds():
    truth = samples.coil_images(np.ones_like(IMAGE), 8)[0]
    (maps,) = espirit_maps(measure(KSPACE[0], MASK))
    assert np.abs((maps.conj() * truth).sum(0))[IMAGE[0] > 0].min() > 0.99
    first, second = espirit_maps(measure(folded()))
    assert second[:, 32, [1, 54]].any(0).all()
    assert not second[:, 32, 28].any()
    assert np.abs((first.conj() * second).sum(0)).max() < 1e-3


def test_espirit_agrees_with_bart_on_real_scans(real_data):
    samples.run("bart", "version")
    for name in ("brain_16coil", "brain_t2_4coil", "phantom_8coil"):
        scan = np.load(real_data / "real" / f"{name}.npz")
        kspace = scan["kspace"] * scan["mask_r3"]
        agreement = np.abs((espirit_maps(measure(kspace))[0].conj() * bart.run("ecalib -m1", kspace)).sum(0))
        assert agreement[scan["inside"]].mean() > 0.99


def test_grappa_matches_a_tuned_one_on_real_scans(real_data, shipped):
    leads = []
    for row in csv.DictReader((real_data / "real/PEERS.tsv").read_text().splitlines(), delimiter="\t"):
        if row["grappa"]:
            scan = np.load(real_data / "real" / f"{row['scan']}.npz")
            image = shipped("grappa").reconstruct(scan["kspace"][None], scan[f"mask_{row['mask']}"])[0]
            leads.append(psnr(rss(ifftc(scan["kspace"]))[scan["inside"]], image[scan["inside"]]) - float(row["grappa"]))
    assert len(leads) == 24
    assert np.mean(leads) > -0.5


@pytest.mark.parametrize("model", ["sara_gan_gauss1d_30", "vigu4_gauss1d_30"])
def test_the_shipped_papers_models_beat_zero_filling(shipped, brain, model):
    kspace, mask = fftc(brain)[None, None], make_mask("gauss1d", 30)
    ours, plain = (shipped(name).reconstruct(kspace, mask)[0] for name in (model, "zero_filled"))
    assert np.linalg.norm(ours - brain) < 0.7 * np.linalg.norm(plain - brain)
