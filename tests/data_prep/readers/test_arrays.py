"""Bare arrays: NumPy, MATLAB and BART."""

import itertools
import logging

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.readers import ReadOptions
from data_prep.readers.arrays import bart, stored
from data_prep.readers.checks import Refusal
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, fft, image_of, read, read_cfl, refusal, run

IMAGES = samples.phantom()
COILS = samples.coil_images(IMAGES)
KSPACE = fft(COILS)


@pytest.fixture
def npy(tmp_path):
    def save(array):
        np.save(tmp_path / "scan.npy", array)
        return tmp_path / "scan.npy"

    return save


@pytest.mark.parametrize(
    "order", [order for order in itertools.permutations(range(4)) if order.index(2) < order.index(3)]
)
def test_axes_are_found_in_any_order(npy, order):
    assert_close(read(npy(KSPACE.transpose(order))).kspace[:], KSPACE)


@pytest.mark.parametrize("columns", [True, (np.arange(40) % 3 == 0) | (np.abs(np.arange(40) - 20) < 5)])
def test_coils_are_told_from_slices_and_the_log_says_so(npy, caplog, columns):
    with caplog.at_level(logging.INFO):
        assert read(npy(KSPACE[0] * columns)).kspace.shape == (1, 4, 48, 40)
        assert read(npy(KSPACE[:, 0] * columns)).kspace.shape == (3, 1, 48, 40)
    assert "coil 4, row 48" in caplog.text and "slice 3, row 48" in caplog.text


def test_what_cannot_be_told_names_its_flag(npy):
    twins = npy(fft(IMAGES[[0, 0]]))
    assert "2x48x40" in refusal(twins) and "--axes" in refusal(twins)
    assert_close(image_of(twins, axes="slice,row,column"), IMAGES[[0, 0]])
    assert "names 2 axes" in refusal(twins, axes="row,column")
    assert "--dc" in refusal(npy(np.fft.ifftshift(KSPACE, 2)))
    assert "--domain" in refusal(npy(np.random.default_rng(0).normal(size=(32, 32, 2)) @ [1, 1j]))
    assert "zero" in refusal(npy(0 * KSPACE))


@pytest.mark.parametrize("shape", [(48, 40), (47, 41)])
@pytest.mark.parametrize(("shift_before", "shift_after"), list(itertools.product([False, True], repeat=2)))
def test_every_way_of_shifting_gives_the_image(npy, shape, shift_before, shift_after):
    image = samples.phantom(1, *shape)[0]
    kspace = np.fft.fft2(np.fft.ifftshift(image) if shift_before else image, norm="ortho")
    assert_close(read(npy(np.fft.fftshift(kspace) if shift_after else kspace)).kspace[:][0, 0], fft(image))


def test_an_off_centre_peak_is_left_alone(npy):
    shifted = np.roll(KSPACE, 8, axis=-1)
    np.testing.assert_array_equal(read(npy(shifted)).kspace[:], shifted)


def test_complex_images_and_coil_images(npy):
    np.testing.assert_array_equal(read(npy(COILS[:, 0])).images, COILS[:, 0].astype("c8"))
    assert_close(read(npy(COILS)).kspace[:], KSPACE)
    assert_close(image_of(npy(IMAGES.transpose(1, 2, 0))), IMAGES)


def test_real_and_imaginary_parts_on_an_axis(npy):
    assert_close(read(npy(np.stack([KSPACE.real, KSPACE.imag], -1))).kspace[:], KSPACE)
    scan = read(npy(np.stack([KSPACE.real, KSPACE.imag])), axes="complex,frame,coil,row,column")
    assert_close(scan.kspace[:], KSPACE)
    assert scan.frames == 3
    two_slices = npy(IMAGES[:2].transpose(1, 2, 0))
    assert "--axes" in refusal(two_slices)
    assert_close(image_of(two_slices, axes="row,column,slice"), IMAGES[:2])


def test_pickles_are_never_loaded(npy):
    assert "objects" in refusal(npy(np.array([{"kspace": KSPACE}])))


def test_matlab_versions_agree(tmp_path):
    array = np.arange(24).reshape(2, 3, 4) * (1 + 2j)
    scipy.io.savemat(tmp_path / "v5.mat", {"x": array})
    for path in (tmp_path / "v5.mat", samples.write_mat73(tmp_path / "v73.mat", x=array)):
        np.testing.assert_array_equal(read(path, axes="coil,row,column", dc="centre").kspace[:][0], array)


def test_matlab_structs(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"scan": {"raw": KSPACE, "name": "x"}, "maps": COILS})
    assert "'scan.raw'" in refusal(tmp_path / "a.mat")
    assert_close(image_of(tmp_path / "a.mat", variable="scan.raw"), IMAGES)


@pytest.mark.parametrize(("flags", "fourier_axes"), [(("-x", 63, "-s", 4), 3), (("-x", 24, "-3", "-s", 2), 7)])
def test_agrees_with_bart(tmp_path, flags, fourier_axes):
    kspace, coils, image = (tmp_path / name for name in ("kspace", "coils", "image"))
    run("bart", "phantom", *flags, coils)
    run("bart", "fft", "-u", fourier_axes, coils, kspace)
    run("bart", "rss", 8, coils, image)
    theirs = np.moveaxis(np.atleast_3d(read_cfl(image.with_suffix(".cfl")).real), 2, 0)
    for path in (kspace, coils, image):
        assert_close(image_of(path.with_suffix(".cfl")), theirs)


def test_bart_3d_undersampled_in_both_phase_directions_is_cut_along_readout(tmp_path):
    volume = samples.phantom(20, 24, 16).transpose(1, 2, 0)
    mask = np.random.default_rng(0).random((16, 20)) < 0.4
    mask[6:11, 8:13] = True
    scan = read(samples.write_cfl(tmp_path / "a.cfl", fft(volume, (0, 1, 2)) * mask))
    assert_close(scan.kspace[:][:, 0], fft(volume) * mask)


def test_bart_radial_data_is_refused_by_name(tmp_path):
    run("bart", "traj", "-r", "-x", 48, "-y", 21, tmp_path / "spokes")
    run("bart", "phantom", "-k", "-t", tmp_path / "spokes", tmp_path / "samples")
    assert all("non-Cartesian" in refusal(tmp_path / name) for name in ("spokes.cfl", "samples.cfl"))


@given(st.lists(st.integers(1, 10**6), max_size=14), st.sampled_from(["\n", "\r\n", " \n\n"]))
def test_bart_headers_round_trip(sizes, newline):
    lines = ["# Command", "fft 3 a b", "# Dimensions", " ".join(map(str, [*sizes, 2, 1])), "# Creator", "BART 1"]
    assert bart.parse_header(newline.join(lines)) == (*sizes, 2)


@given(st.text("0123456789 -.e²\n#"))
def test_any_bart_header_gives_positive_sizes_or_a_refusal(text):
    try:
        assert min(bart.parse_header("# Dimensions\n" + text)) >= 1
    except Refusal as error:
        assert "Dimensions" in str(error)


@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.integers(1, 30), st.sampled_from("CF"))
def test_blocks_cover_an_array_once(shape, budget, order):
    visits = np.zeros(shape, order=order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored, "BLOCK_SAMPLES", budget)
        for index, block in stored.StoredArray.in_memory(None, visits).blocks():
            assert block.size <= budget
            visits[index] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("flags", [{"axes": "row,row"}, {"axes": "x,row,column"}, {"domain": "k"}, {"dc": "middle"}])
def test_bad_flags_are_named(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
        ReadOptions(**flags)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("brain_t1_8coil_UNDERSAMPLED.npy", (1, 8, 230, 180)),
        ("phantom_gre_1coil.npy", (1, 1, 256, 256)),
        ("phantom_gre_2coil.npy", (1, 2, 160, 320)),
    ],
)
def test_real_arrays_read_unchanged_with_no_flag(real_data, name, shape):
    path = real_data / "kspace" / name
    np.testing.assert_array_equal(read(path).kspace[:], np.load(path).reshape(shape))
