"""The reconstruct command, from files to files."""

import re
import shutil

import h5py
import nibabel
import numpy as np
import pytest

from data_prep import InputError, make_mask, readers
from recon_tf.evaluation.metrics import psnr
from tests import helpers
from tests.data_prep.readers import samples

COMMAND, MASK = "recon_tf.reconstruct", ("--mask=gauss1d", "--rate=30")


@pytest.fixture(autouse=True)
def _load_once(shipped, monkeypatch):
    monkeypatch.setattr("recon_tf.inference.scan.load", shipped)


def reconstruct(source, output, *flags):
    return helpers.call(COMMAND, "--input", source, "--output", output, *flags)


def scores(log):
    return [float(value) for value in re.search(r"PSNR ([\d.]+) dB \(zero-filled ([\d.]+)\)", log).groups()]


def test_undersampled_fastmri_needs_no_flag(brain, tmp_path):
    images = np.stack([brain, 0 * brain]) * 1e-4
    kspace = np.complex64(samples.fft(samples.coil_images(np.pad(images, ((0, 0), (128, 128), (0, 0))))))
    xml = samples.mrd_xml((512, 256, 1), (256, 256, 1), (512, 256, 1), (256, 256, 1))
    samples.write_h5(tmp_path / "scan.h5", kspace=kspace * make_mask("equispaced", 25, (512, 256)), ismrmrd_header=xml)
    status, output, errors = helpers.run(COMMAND, "--input", tmp_path / "scan.h5", "--output", tmp_path / "scan.npy")
    assert (status, errors) == (0, "")
    assert "cascade: 2 slices, 25.0% sampled, k-space measured" in output
    assert "placeholder" in output
    result = np.load(tmp_path / "scan.npy")
    assert psnr(np.linalg.norm(samples.coil_images(images), axis=1)[0], result[0]) > 33
    assert not result[1].any()


@pytest.mark.parametrize("model", ["cascade_magnitude", "sara_gan_gauss1d_30"])
def test_a_volume_keeps_its_grid_and_units_in_any_storage_order(brain, tmp_path, model):
    affine = np.eye(4)
    affine[:3] = np.c_[samples.OBLIQUE, (5, -7, 9)]
    upright = nibabel.Nifti1Image(np.int16(np.stack([brain[::-1, -32:31:-1].T * 900] * 3, axis=2)), affine)
    upright.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "in.nii")
    log = reconstruct(tmp_path / "in.nii", tmp_path / "out.nii.gz", *MASK, "--model", model)
    source, result = (nibabel.load(tmp_path / name) for name in ("in.nii", "out.nii.gz"))
    np.testing.assert_allclose(result.affine, source.affine, atol=1e-5)
    ours, zero_filled = scores(log)
    assert psnr(source.get_fdata(), result.get_fdata()) == pytest.approx(ours, abs=0.02)
    assert ours > zero_filled + 3
    assert "Note" not in log
    assert "simulated from magnitude images" in log


def test_a_paper_model_says_when_the_mask_or_data_is_new_and_refines_images(brain, tmp_path):
    samples.write_h5(tmp_path / "scan.h5", kspace=np.complex64(samples.fft(samples.coil_images(brain[None]))))
    flags = tmp_path / "scan.h5", tmp_path / "a.npy", "--mask=radial", "--rate=20", "--model=sara_gan_gauss1d_30"
    with pytest.raises(InputError, match="trained for gauss1d 30% and this mask is radial"):
        reconstruct(*flags)
    assert not (tmp_path / "a.npy").exists()
    log = reconstruct(*flags, "--any_mask")
    assert "trained for one 256x256 mask (gauss1d 30%)" in log
    assert "no phase or coils" in log
    blurred = np.abs(np.fft.ifft2(np.fft.fft2(brain) * np.fft.ifftshift(make_mask("gauss1d", 30))))
    np.save(tmp_path / "blurred.npy", blurred)
    reconstruct(tmp_path / "blurred.npy", tmp_path / "b.npy", "--model=sara_gan_gauss1d_30")
    assert psnr(brain, np.load(tmp_path / "b.npy")[0]) > psnr(brain, blurred) + 3


@pytest.mark.parametrize("flags", [("-a", 2, "-w", 24), ("-a", 2), ("-a", 3, "-w", 24)])
def test_ismrmrds_accelerated_files_lose_their_aliasing(tmp_path, flags):
    for name, extra in (("full", ()), ("fast", flags)):
        samples.run(
            "ismrmrd_generate_cartesian_shepp_logan", "-m", 128, "-n", 0.005, "-o", tmp_path / f"{name}.h5", *extra
        )
        log = reconstruct(tmp_path / f"{name}.h5", tmp_path / f"{name}.npy")
        assert ("plain reconstruction" in log) == (name == "full")
    reconstruct(tmp_path / "fast.h5", tmp_path / "aliased.npy", "--model=zero_filled")
    full, fast, aliased = (np.load(tmp_path / f"{name}.npy") for name in ("full", "fast", "aliased"))
    assert min(psnr(full[0], frame) for frame in fast) > max(33, psnr(full[0], aliased[0]) + 10)


def test_coils_with_no_calibration_data_are_refused(brain, tmp_path):
    kspace = np.complex64(samples.fft(samples.coil_images(brain[None])))
    samples.write_h5(tmp_path / "scan.h5", kspace=kspace * (np.arange(256) % 2 == 0))
    with pytest.raises(InputError, match="coil maps are unknown"):
        reconstruct(tmp_path / "scan.h5", tmp_path / "out.npy")
    with pytest.raises(InputError, match="already undersampled"):
        reconstruct(tmp_path / "scan.h5", tmp_path / "out.npy", *MASK)
    assert not (tmp_path / "out.npy").exists()


def test_a_folder_carries_on_past_a_bad_file_and_keeps_what_exists(people, tmp_path):
    folder = shutil.copytree(people, tmp_path / "in")
    (folder / "person1.nii.gz").write_bytes(b"broken")
    np.save(folder / "person2.npy", helpers.head().T)
    (folder / "out").mkdir()
    (folder / "out/person0.nii.gz").write_text("kept")
    status, output, errors = helpers.run(COMMAND, "--input", folder, "--output", folder / "out")
    assert (status, errors) == (1, "error: 1 of 4 inputs failed; they are listed above\n")
    assert "person1.nii.gz" in output.splitlines()[-1]
    assert sorted(path.name for path in (folder / "out").glob("*.nii.gz")) == [
        "person0.nii.gz",
        "person2_nii_gz.nii.gz",
        "person2_npy.nii.gz",
    ]
    assert (folder / "out/person0.nii.gz").read_text() == "kept"


def test_outputs_are_replaced_only_on_request_and_inputs_never(people, tmp_path):
    source = shutil.copy(people / "person0.nii.gz", tmp_path / "in.nii.gz")
    (tmp_path / "out.h5").write_text("old")
    with pytest.raises(InputError, match="--overwrite"):
        reconstruct(source, tmp_path / "out.h5")
    reconstruct(source, tmp_path / "out.h5", "--overwrite")
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["reconstruction"].shape == (4, 32, 32)
    with pytest.raises(InputError, match="is an input"):
        reconstruct(source, source, "--overwrite")
    nibabel.Nifti1Pair(helpers.head(), np.eye(4)).to_filename(tmp_path / "pair.img")
    with pytest.raises(InputError, match="is an input"):
        reconstruct(tmp_path / "pair.img", tmp_path / "pair.cfl", "--overwrite")


def test_patient_details_stay_out_of_the_log_and_the_nifti(tmp_path):
    samples.write_dicom(tmp_path / "study/series", helpers.head().T)
    log = reconstruct(tmp_path / "study", tmp_path / "out.nii", *MASK)
    written = (tmp_path / "out.nii").read_bytes() + log.encode()
    assert not [detail for detail in ("ller", "MRN-4711", "19570312") if detail.encode() in written]


@pytest.mark.parametrize("folder", ["formats", "kspace"])
def test_every_real_file_runs(real_data, tmp_path, folder):
    log = reconstruct(real_data / folder, tmp_path)
    results = list(tmp_path.glob("*.nii.gz"))
    assert len(results) == len(readers.find_scans(real_data / folder)) > 5
    assert all(nibabel.load(path).get_fdata().std() > 0 for path in results)
    assert log.count("cascade:") == (folder == "kspace")


def test_each_frame_gets_its_own_mask(tmp_path):
    kspace = np.stack([samples.fft(samples.coil_images(samples.phantom(2)))] * 3)
    lines = np.stack([(np.arange(40) % 3 == frame) | (abs(np.arange(40) - 19.5) < 4) for frame in range(3)])
    for name, array in (("full", kspace), ("mask", lines), ("masked", kspace * lines[:, None, None, None])):
        np.save(tmp_path / f"{name}.npy", array)
    flags = ("--axes", "frame,slice,coil,row,column", "--model", "zero_filled")
    reconstruct(tmp_path / "full.npy", tmp_path / "ours.npy", "--mask_file", tmp_path / "mask.npy", *flags)
    wanted = samples.image_of(tmp_path / "masked.npy", axes=flags[1])
    samples.assert_close(np.load(tmp_path / "ours.npy"), wanted)


def test_a_short_series_a_looping_link_and_a_p_file_are_failures_that_stop_nothing_else(tmp_path):
    samples.write_dicom(folder := tmp_path / "in" / "study", samples.phantom(5))[1].unlink()
    samples.write_dicom(folder, samples.phantom(), first=10, series=2)
    (tmp_path / "in" / "loop.nii").symlink_to("loop.nii")
    (tmp_path / "in" / "P12345.7").write_text("raw")
    with pytest.raises(InputError, match="3 of 3 inputs failed"):
        reconstruct(tmp_path / "in", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("*.nii.gz")] == ["study_series2.nii.gz"]
