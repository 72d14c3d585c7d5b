import nibabel
import numpy as np
import pytest

from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, image_of, read, refusal, write_dat

pytest.importorskip("twixtools", reason="the siemens extra is not installed")

IMAGES = samples.phantom(1, 32, 32)
KSPACE = samples.fft(samples.coil_images(np.pad(IMAGES, ((0, 0), (16, 16), (0, 0))), 2))[0]
GAINS = '<ParamDouble."dRawDataCorrectionFactorIm"> { } } { {"A"} {1} {4} {} } { {"B"} {1} {0} {5} } <Param'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.dat"


def blocks(kspace=KSPACE, lines=range(32), flags=(), **values):
    return [(kspace[..., line], flags, {"Lin": line, **values}) for line in lines]


def test_dummy_scans_are_dropped(path):
    assert_close(image_of(write_dat(path, blocks(9 * KSPACE, [15, 16], ["RETRO_DUMMYSCAN"]) + blocks(), 32)), IMAGES)


@pytest.mark.parametrize(("counter", "name"), [("Ida", "user0"), ("Ide", "user4"), ("Phs", "cardiac_phase")])
def test_counters_make_frames(path, counter, name):
    write_dat(path, blocks(2 * KSPACE, **{counter: 1}) + blocks(), 32)
    assert_close(image_of(path), np.concatenate([IMAGES, 2 * IMAGES]))
    assert [label.counters for label in read(path).frame_labels] == [{name: 0}, {name: 1}]


def test_a_lower_receiver_gain_is_undone_or_refused(path):
    centre = blocks(KSPACE / np.array([4, 5j])[:, None, None], range(14, 18), ["RAWDATACORRECTION"])
    content = centre + blocks(lines=[*range(14), *range(18, 32)])
    assert_close(read(write_dat(path, content, 32, config=GAINS)).kspace[:][0], KSPACE)
    assert "receiver gain" in refusal(write_dat(path, content, 32))


def test_simultaneous_slices_and_epi_are_refused_by_name(path):
    assert "multiband" in refusal(write_dat(path, blocks(), 32, {"sSliceAcceleration.lMultiBandFactor": 2}))
    assert "multiband" in refusal(write_dat(path, blocks(flags=["SLICE_ACCEL_REFSCAN"]) + blocks(), 32))
    assert "EPI" in refusal(
        write_dat(path, blocks(lines=range(0, 32, 2)) + blocks(KSPACE, range(1, 32, 2), ["REFLECT"]), 32)
    )


def test_the_table_position_and_timing_are_kept(path):
    protocol = {"lScanRegionPosTra": -120, "alTR[0]": 20000, "alTE[0]": 4500, "lContrasts": 1}
    scan = read(write_dat(path, blocks(Sag=3, Cor=5, Tra=7), 32, protocol))
    np.testing.assert_allclose(scan.affine @ (0, 16, 16, 1), (-3, -5, -113, 1))
    assert (scan.details["RepetitionTime"], scan.details["SliceThickness"], scan.frame_labels[0].echo_ms) == (
        20,
        2,
        4.5,
    )


def test_a_separate_reference_numbered_from_zero(path):
    reference = blocks(3 * KSPACE[:, 16:48, 10:], range(12), ["PATREFSCAN"], CenterLin=6)
    scan = read(write_dat(path, reference + blocks(lines=range(0, 32, 2)), 32))
    assert_close(scan.kspace[:][0], KSPACE * (np.arange(32) % 2 == 0))
    assert_close(scan.calibration[:][0], np.pad(3 * KSPACE[:, 16:48, 10:22], ((0, 0), (16, 16), (10, 10))))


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
