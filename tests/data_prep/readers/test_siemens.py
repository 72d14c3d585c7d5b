import nibabel
import numpy as np
import pytest

from tests.data_prep.readers.samples import image_of, read, refusal

pytest.importorskip("twixtools", reason="the siemens extra is not installed")


@pytest.mark.parametrize(("name", "shape"), [("phantom_gre_1coil", (256, 256)), ("phantom_gre_2coil", (160, 160))])
def test_samples_match_the_published_arrays(real_data, name, shape, capfd):
    scan = read(real_data / "kspace" / f"{name}.dat")
    np.testing.assert_array_equal(scan.kspace[:][0], np.load(real_data / "kspace" / f"{name}.npy").swapaxes(1, 2))
    assert scan.image_shape == shape
    assert capfd.readouterr() == ("", "")


def test_the_slice_is_at_the_protocol_position_with_the_air_bubble_on_top(real_data):
    path = real_data / "kspace" / "phantom_gre_2coil.dat"
    affine, image = read(path).affine, image_of(path)
    np.testing.assert_allclose(affine @ (0, 80, 80, 1), (2.5897, -53.9224, -53.9995, 1), atol=1e-3)
    np.testing.assert_allclose(nibabel.affines.voxel_sizes(affine), (4, 1.25, 1.25), rtol=1e-5)
    # The bubble flattens the anterior side of the round phantom, so the water ends more widely there.
    water = image[0] > 0.4 * np.percentile(image, 90)
    widths = water.sum(0)[water.sum(0) > 25]
    widths = widths if affine[1, 2] > 0 else widths[::-1]
    assert widths[-1] > 2 * widths[0]


@pytest.mark.parametrize("kept", [0, 1e-5, 0.2, 0.9])
@pytest.mark.parametrize("zero_filled", [False, True])
def test_an_incomplete_file_gives_one_line(real_data, tmp_path, kept, zero_filled):
    content = (real_data / "kspace" / "phantom_gre_2coil.dat").read_bytes()
    (tmp_path / "cut.dat").write_bytes(content[: int(kept * len(content))].ljust(len(content) * zero_filled, b"\0"))
    assert any(cause in refusal(tmp_path / "cut.dat") for cause in ("empty", "truncated", "not Siemens"))


def test_another_kind_of_dat_file(tmp_path):
    (tmp_path / "table.dat").write_text("1 2 3\n" * 500)
    assert "Siemens" in refusal(tmp_path / "table.dat")
