import hashlib

import nibabel
import numpy as np
import pytest
import scipy.io

from data_prep import sampling
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, fft, image_of, mrd_xml, read, refusal, write_h5

IMAGES = samples.phantom(3, 64, 40)
KSPACE = fft(samples.coil_images(IMAGES))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.h5"


@pytest.mark.parametrize("kspace", [KSPACE, fft(IMAGES)])
def test_fastmri_is_cropped_to_its_recon_size(path, kspace):
    header = mrd_xml((64, 40, 1), (32, 32, 1), recon_fov=(16, 16, 3))
    scan = read(write_h5(path, {"patient_id": "abc123"}, kspace=kspace, ismrmrd_header=header))
    assert_close(sampling.plain_reconstruction(scan), IMAGES[:, 16:48, 4:36])
    assert nibabel.affines.voxel_sizes(scan.affine).tolist() == [3, 0.5, 0.5]
    assert not scan.placed
    assert scan.person and "abc123" not in scan.person


def test_a_narrow_fastmri_scan_is_cropped_square(path):
    write_h5(path, kspace=KSPACE, ismrmrd_header=mrd_xml((64, 40, 1), (48, 48, 1)))
    assert_close(image_of(path), IMAGES[:, 12:52])


def test_a_fastmri_test_file_needs_no_reference(path):
    columns = np.arange(40) % 4 == 0
    scan = read(write_h5(path, {"num_low_frequency": 0}, kspace=KSPACE * columns, mask=columns))
    assert (sampling.measured_mask(scan.kspace[:]) == columns).all()


def test_an_own_file_is_read_by_its_samples(path):
    assert read(write_h5(path, kspace=KSPACE[0])).kspace.shape == (1, 4, 64, 40)
    assert read(write_h5(path, kspace=fft(IMAGES))).kspace.shape == (3, 1, 64, 40)


def test_unknown_keys_are_listed(path):
    message = refusal(write_h5(path, **{"raw/echo1": KSPACE, "maps": KSPACE[0]}))
    assert all(part in message for part in ("'raw/echo1' (3x4x64x40)", "'maps' (4x64x40)", "--variable"))
    assert_close(image_of(path, variable="raw/echo1"), IMAGES)
    assert "'maps'" in refusal(path, variable="absent")


def test_nan_is_reported_when_its_slice_is_read(path):
    kspace = KSPACE.copy()
    kspace[2, 0, 0, 0] = np.nan
    assert "NaN" in refusal(write_h5(path, {"acquisition": "AXT1"}, kspace=kspace))


@pytest.mark.parametrize(("rows", "columns"), [(64, 27), (63, 27), (63, 28), (64, 40)])
@pytest.mark.parametrize("size", [26, 27])
def test_the_crop_is_fastmris_and_the_digest_is_of_the_stored_samples(path, rows, columns, size):
    images = samples.phantom(1, rows, columns)
    top, left, kspace = (rows - size) // 2, (columns - size) // 2, fft(samples.coil_images(images))
    target = images[:, top : top + size, left : left + size]
    assert_close(image_of(write_h5(path, kspace=kspace, reconstruction_rss=target)), target)
    assert read(path).digest == hashlib.sha256(kspace.tobytes()).hexdigest()[:16]


def test_fastmri_prostate(path):
    stored = KSPACE[:, :, 12:52, 5:34]
    datasets = {
        "kspace": np.stack([stored * (np.arange(29) % 2 == first) for first in (0, 1, 0)]),
        "calibration_data": stored[..., 10:18],
        "ismrmrd_header": mrd_xml((40, 29, 1), (20, 20, 1), (80, 81, 3), (40, 40, 3)),
    }
    scan = read(write_h5(path, **datasets))
    assert_close(scan.kspace[:], np.pad(stored, [(0, 0)] * 3 + [(6, 5)]))
    assert_close(scan.calibration[:], scan.kspace[:] * np.isin(range(40), range(16, 24)))
    assert scan.image_shape == (20, 20)
    assert "EPI" in refusal(write_h5(path, phase_correction=np.ones(3), **datasets))


def test_skm_tea(path):
    echoes = np.stack([KSPACE, KSPACE / 2])
    scan = read(write_h5(path, kspace=echoes.transpose(1, 3, 4, 0, 2), maps=np.ones((3, 64, 40, 4, 1), "c8")))
    assert_close(scan.kspace[:], np.concatenate(echoes))
    assert [label.counters for label in scan.frame_labels] == [{"echo": 0}, {"echo": 1}]


@pytest.mark.parametrize("name", ["kspace_full", "kspace_sub04", "kus", "kspace"])
def test_cmrxrecon(tmp_path, name):
    frames = np.stack([fft(samples.coil_images(IMAGES**power, 10)) for power in (1, 1.1)])
    frames[0, ..., :14:2] = frames[1, ..., 1:14:2] = 0
    scan = read(samples.write_mat73(tmp_path / "cine.mat", **{name: frames.transpose(3, 4, 2, 1, 0)}))
    assert_close(scan.kspace[:], np.concatenate(frames))
    assert scan.frames == 2


def test_cmrxrecon_single_coil_and_anothers_variable_of_the_same_name(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"kspace_single_full": KSPACE.transpose(2, 3, 0, 1)})
    assert read(tmp_path / "a.mat").frames == 4
    scipy.io.savemat(tmp_path / "a.mat", {"kspace_full": KSPACE.transpose(2, 3, 0, 1)})
    assert_close(read(tmp_path / "a.mat").kspace[:], KSPACE)
