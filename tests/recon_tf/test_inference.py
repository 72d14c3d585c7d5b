"""Phase, coil maps and `reconstruct_file`, from files to files."""

import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest

import recon_tf
from data_prep import InputError
from data_prep.dataset import open_dataset
from data_prep.fourier import fftc, ifftc, rss
from data_prep.mask_source import MaskSource
from recon_tf.evaluation import cases
from recon_tf.evaluation.metrics import psnr
from tests import helpers
from tests.data_prep.readers import samples

COMMAND = "recon_tf.reconstruct"
IMAGES = samples.phantom(2, 64, 60)
ROW, COLUMN = np.mgrid[-32:32, -30:30]
MASK = (COLUMN % 2 == 0) | (abs(COLUMN) < 10)
KSPACE = samples.fft(samples.coil_images(IMAGES, 8)) + helpers.random_complex((2, 8, *ROW.shape))


@pytest.fixture(autouse=True)
def _load_once(shipped, monkeypatch):
    monkeypatch.setattr("recon_tf.inference.scan.load", shipped)


def write(path, kspace):
    samples.write_h5(path, {"acquisition": "AXT1"}, kspace=np.complex64(kspace))
    return path


@pytest.fixture
def scan(tmp_path):
    return write(tmp_path / "scan.h5", KSPACE * MASK)


def reconstruct(source, output, *flags):
    return helpers.call(COMMAND, "--input", source, "--output", output, *flags)


@pytest.mark.parametrize("model", ["cascade", "sense", "grappa"])
def test_two_undersampled_echoes_give_the_field_to_one_hertz(tmp_path, model):
    hertz, seconds = 60 * np.exp(-(ROW**2 + (COLUMN - 8) ** 2) / 300) + 0.8 * ROW, np.array([0.004, 0.008])
    echoes = [IMAGES * np.exp(2j * np.pi * hertz * time - 30 * time) for time in seconds]
    kspace = samples.fft(np.stack([samples.coil_images(echo, 8) for echo in echoes]))
    np.save(tmp_path / "scan.npy", (kspace + helpers.random_complex(kspace.shape)) * MASK)
    flags = ["--axes=frame,slice,coil,row,column", "--part=phase", "--model", model]
    reconstruct(tmp_path / "scan.npy", tmp_path / "phase.nii.gz", *flags)
    first, second = nibabel.load(tmp_path / "phase.nii.gz").get_fdata().T
    error = np.angle(np.exp(1j * (second - first))) / (2 * np.pi * np.diff(seconds)) - hertz
    assert np.sqrt(np.mean(error[IMAGES > 0] ** 2)) < 1
    assert json.loads((tmp_path / "phase.json").read_text())["Units"] == "rad"


def test_one_coils_complex_image_is_its_inverse_transform(tmp_path):
    reconstruct(write(tmp_path / "scan.h5", KSPACE[:, :1]), tmp_path / "image.npy", "--part=complex")
    samples.assert_close(np.load(tmp_path / "image.npy"), ifftc(KSPACE[:, 0]))


def test_a_complex_volume_keeps_its_phase_in_any_plane(tmp_path):
    volume = np.complex64(helpers.head(shape=(32, 30, 28)) * np.exp(1j * np.linspace(-1, 2, 30))[:, None])
    source = helpers.write_volume(tmp_path / "in.nii", volume)
    reconstruct(source, tmp_path / "out.nii", "--part=complex", "--plane=coronal", "--mask=gauss1d", "--rate=100")
    samples.assert_close(np.asarray(nibabel.load(tmp_path / "out.nii").dataobj), volume)


def test_a_phase_that_does_not_exist_is_refused(scan, people, tmp_path):
    with pytest.raises(InputError, match="not complex"):
        reconstruct(people / "person0.nii.gz", tmp_path / "out.nii", "--part=phase")
    with pytest.raises(InputError, match="gives only magnitudes"):
        reconstruct(scan, tmp_path / "out.nii", "--part=phase", "--model=sara_gan_gauss1d_30")
    with pytest.raises(InputError, match="no phase"):
        recon_tf.reconstruct_file(people / "person0.nii.gz").save(tmp_path / "out.nii", "phase")
    assert list(tmp_path.iterdir()) == [scan]


def test_a_folders_phases_go_beside_its_magnitudes(scan, tmp_path):
    for part in ("magnitude", "phase"):
        reconstruct(scan, tmp_path / "out", "--format=npy", "--model=grappa", "--part", part)
    assert sorted(path.name for path in (tmp_path / "out").glob("*.npy")) == ["scan.npy", "scan_part-phase.npy"]


@pytest.mark.parametrize("name", ["maps.npy", "maps.h5", "maps.cfl"])
def test_saved_maps_serve_an_oversampled_scan_with_no_centre(tmp_path, name):
    kspace = fftc(np.pad(ifftc(KSPACE), ((0, 0), (0, 0), (32, 32), (0, 0))))
    for file, columns in (("full.h5", True), ("fast.h5", COLUMN[0] % 2 == 0)):
        samples.write_h5(tmp_path / file, kspace=np.complex64(kspace * columns), reconstruction_rss=IMAGES)
    reconstruct(tmp_path / "full.h5", tmp_path / "full.npy", "--save_maps", tmp_path / name)
    reconstruct(tmp_path / "fast.h5", tmp_path / "fast.npy", "--maps", tmp_path / name, "--model=sense")
    assert psnr(np.load(tmp_path / "full.npy"), np.load(tmp_path / "fast.npy")) > 38


@pytest.mark.parametrize("model", ["sense", "l1_wavelet", "cascade"])
def test_barts_maps_serve(tmp_path, model):
    for name, mask in (("acs", MASK), ("scan", COLUMN % 2 == 0)):
        samples.write_cfl(tmp_path / f"{name}.cfl", (KSPACE[0] * mask).transpose(1, 2, 0)[:, :, None])
    samples.run("bart", "ecalib", tmp_path / "acs", tmp_path / "maps")
    result = recon_tf.reconstruct_file(tmp_path / "scan.cfl", model, maps=str(tmp_path / "maps.cfl"))
    assert psnr(IMAGES[0], result.magnitude[0]) > 30


def test_maps_flags_never_lose_a_file_and_are_never_ignored(scan, tmp_path):
    maps, output = tmp_path / "maps.npy", tmp_path / "out.npy"
    np.save(maps, np.ones((2, 1, 8, 64, 60), np.complex64))
    for target, flags, cause in (
        (output, ["--save_maps", maps], "--overwrite"),
        (output, ["--save_maps", scan, "--overwrite"], "is an input"),
        (output, ["--save_maps", output], "the same file"),
        (maps, ["--maps", maps, "--overwrite"], "is an input"),
        (output, ["--maps", maps, "--model=grappa"], "does not use coil maps"),
        (tmp_path / "folder", ["--maps", maps], "for one scan"),
    ):
        with pytest.raises(InputError, match=cause):
            reconstruct(scan, target, *flags)
    assert sorted(tmp_path.iterdir()) == [maps, scan]


def test_reconstruct_file_is_the_command(scan, tmp_path):
    result = recon_tf.reconstruct_file(str(scan), "sense", denoise=True)
    result.save(str(tmp_path / "api.nii"))
    reconstruct(scan, tmp_path / "command.nii", "--model=sense", "--denoise")
    assert (tmp_path / "api.nii").read_bytes() == (tmp_path / "command.nii").read_bytes()
    samples.assert_close(np.abs(result.image), result.magnitude)
    assert result.maps.shape == (2, 1, 8, 64, 60)
    with pytest.raises(InputError, match="is an input"):
        result.save(scan)
    with pytest.raises(InputError, match="no option 'rates'"):
        recon_tf.reconstruct_file(scan, rates=30)


def test_reconstruct_file_is_quiet_and_grappa_needs_no_tensorflow(scan, monkeypatch):
    program = f"""import recon_tf, sys
recon_tf.reconstruct_file({str(scan)!r}, "grappa")
assert "tensorflow" not in sys.modules
recon_tf.reconstruct_file({str(scan)!r}, "sense")"""
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=helpers.ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize("model", ["cascade", "sense"])
def test_evaluate_scores_what_reconstruct_gives(shipped, tmp_path, model, denoise):
    kspace = fftc(np.pad(ifftc(KSPACE[:1]), ((0, 0), (0, 0), (32, 32), (0, 0)))) * (abs(COLUMN[0]) <= 24)
    (tmp_path / "full").mkdir()
    masks = MaskSource(acceleration=3, acs=16)
    for file, mask in (("full/scan.h5", True), ("fast.h5", masks.for_shape((128, 60)))):
        samples.write_h5(tmp_path / file, kspace=np.complex64(kspace * mask), reconstruction_rss=IMAGES[:1])
    case = cases.make_case(open_dataset(tmp_path / "full", ("test",)).splits["test"], 0, masks)
    scored = np.stack(cases.solve(shipped(model), [case], denoise)) * rss(ifftc(kspace))[:, 32:96].max()
    for file, flags in (("full/scan.h5", {"acceleration": 3, "acs": 16}), ("fast.h5", {})):
        result = recon_tf.reconstruct_file(tmp_path / file, model, denoise=denoise, **flags)
        samples.assert_close(result.magnitude, scored, 1e-3)


def test_the_rate_counts_only_measured_samples(tmp_path):
    np.save(tmp_path / "scan.npy", np.stack([KSPACE * (frame == COLUMN % 2) for frame in range(2)]))
    log = reconstruct(
        tmp_path / "scan.npy", tmp_path / "out.nii", "--axes=frame,slice,coil,row,column", "--model=sense"
    )
    assert "4 slices, 50.0% sampled" in log
    assert b"from 50% of k-space" in nibabel.load(tmp_path / "out.nii").header["descrip"].item()


def test_partial_fourier_is_completed_and_zero_padding_is_plain(brain, tmp_path):
    kspace, columns = samples.fft(samples.coil_images(brain[None], 1)), np.arange(256) - 128
    log = reconstruct(write(tmp_path / "partial.h5", kspace * (columns >= -32)), tmp_path / "partial.npy")
    assert "cascade: 1 slice, 62.5% sampled" in log
    assert psnr(brain, np.load(tmp_path / "partial.npy")) > psnr(brain, rss(ifftc(kspace * (columns >= -32)))) + 2
    padded = kspace * (abs(columns) < 80)
    assert "plain" in reconstruct(write(tmp_path / "padded.h5", padded), tmp_path / "padded.npy")
    samples.assert_close(np.load(tmp_path / "padded.npy"), rss(ifftc(padded)))
