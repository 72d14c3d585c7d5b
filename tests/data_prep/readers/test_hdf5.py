import nibabel
import numpy as np
import pytest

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
