import itertools
import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image

from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import read, refusal


def save(path, array, affine=None):
    nibabel.Nifti1Image(array, np.eye(4) if affine is None else affine).to_filename(path)
    return path


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1)])
def test_slices_are_upright_across_the_thick_axis_however_stored(tmp_path, order, flips):
    images = samples.phantom()
    affine = nibabel.affines.from_matvec(samples.OBLIQUE @ np.diag([-1, -1, 4]), (5, 6, 7))
    stored = nibabel.Nifti1Image(images.T, affine).as_reoriented(np.column_stack([order, flips]))
    stored.to_filename(tmp_path / "a.nii")
    scan = read(tmp_path / "a.nii")
    np.testing.assert_array_equal(scan.images, images[:: flips[2]])
    samples.assert_same_in_space(scan.images, scan.affine, stored)


def test_complex_volumes_keep_their_phase(tmp_path):
    images = (samples.phantom() * np.exp(0.7j)).astype(np.complex64)
    np.testing.assert_array_equal(read(save(tmp_path / "a.nii", images.T, np.diag([-1, -1, 1, 1]))).images, images)


def test_frames_follow_one_another(tmp_path):
    scan = read(save(tmp_path / "a.nii", np.ones((6, 5, 2, 3), np.float32) * [1, 2, 3]))
    assert scan.frames == 3
    assert scan.images[:, 0, 0].tolist() == [1, 1, 2, 2, 3, 3]


def test_metres_become_millimetres(tmp_path):
    image = nibabel.Nifti1Image(np.ones((6, 5, 2), np.float32), np.diag([0.001, 0.001, 0.004, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    np.testing.assert_allclose(nibabel.affines.voxel_sizes(read(tmp_path / "a.nii").affine), (4, 1, 1), rtol=1e-6)


def test_analyze_has_voxel_sizes_but_no_place(tmp_path):
    nibabel.AnalyzeImage(np.ones((6, 5, 2), np.float32), np.diag([1, 2, 5, 1])).to_filename(tmp_path / "a.img")
    scan = read(tmp_path / "a.hdr")
    assert not scan.placed
    assert nibabel.affines.voxel_sizes(scan.affine).tolist() == [5, 2, 1]


def test_nan_and_half_pairs_are_refused(tmp_path):
    assert "NaN" in refusal(save(tmp_path / "a.nii", np.full((4, 4, 4), np.nan, np.float32)))
    nibabel.Nifti1Pair(np.ones((4, 4, 4), np.float32), np.eye(4)).to_filename(tmp_path / "pair.img")
    (tmp_path / "pair.img").unlink()
    assert ".img" in refusal(tmp_path / "pair.hdr")


def test_any_letter_case(tmp_path, real_data):
    original = real_data / "formats" / "philips_phantom.PAR"
    shutil.copy(original, tmp_path / "a.Par")
    shutil.copy(original.with_suffix(".REC"), tmp_path / "a.rec")
    np.testing.assert_array_equal(read(tmp_path / "a.Par").images, read(original).images)
    save(tmp_path / "b.nii.gz", np.ones((4, 5, 6), np.float32)).rename(tmp_path / "B.NII.GZ")
    assert read(tmp_path / "B.NII.GZ").images.shape == (6, 5, 4)


@pytest.mark.parametrize("name", ["minc1_tiny.mnc", "minc2_small.mnc", "philips_phantom.REC", "philips_phantom.PAR"])
def test_truncated_real_volumes(tmp_path, real_data, name):
    for path in (real_data / "formats").glob(name.split(".")[0] + ".*"):
        content = path.read_bytes()
        (tmp_path / path.name).write_bytes(content[: len(content) // 2] if path.name == name else content)
    assert "truncated" in refusal(tmp_path / name)


def test_pictures_of_two_sizes_are_refused(tmp_path):
    Image.new("RGB", (8, 6), (9, 9, 9)).save(tmp_path / "1.png")
    assert read(tmp_path / "1.png").images.tolist() == [[[9] * 8] * 6]
    Image.new("L", (8, 8)).save(tmp_path / "2.png")
    assert "2.png: is 8x8, but the slices before it are 6x8" in refusal(tmp_path)
