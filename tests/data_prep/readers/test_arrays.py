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


@pytest.mark.parametrize("axis", range(5))
def test_real_and_imaginary_parts_are_found_on_any_axis(npy, axis):
    assert_close(read(npy(np.stack([KSPACE.real, KSPACE.imag], axis))).kspace[:], KSPACE)


def test_real_arrays_that_may_be_complex_are_never_taken_for_images(npy):
    assert "complex" in refusal(npy(np.concatenate([KSPACE.real, KSPACE.imag], 1)[0]))
    assert "complex" in refusal(npy(np.stack([KSPACE.real, KSPACE.imag], 1)[:2]))
    assert "--axes" in refusal(npy(np.stack([COILS[0, 2].real, COILS[0, 2].imag])))
    assert_close(image_of(npy(IMAGES[:2])), IMAGES[:2])


@pytest.mark.parametrize("share", [9 / 16, 5 / 8, 6 / 8])
@pytest.mark.parametrize("first_half", [False, True])
def test_unpadded_partial_fourier_is_padded(npy, share, first_half):
    kspace = fft(samples.coil_images(samples.phantom(1, 64, 96)))
    kept = np.arange(96) < 96 * share if first_half else np.arange(96) >= 96 * (1 - share)
    scan = read(npy(kspace[..., kept]))
    assert_close(scan.kspace[:], kspace * kept)
    assert scan.digest == read(npy(kspace[..., kept]), dc="centre").digest


def test_partial_fourier_along_partitions(npy):
    volume = np.pad(samples.phantom(20, 48, 40), ((6, 6), (0, 0), (0, 0)))
    kspace = fft(volume, (0, 1, 2))
    kspace[:8] = 0
    assert_close(image_of(npy(kspace[8:]), axes="partition,row,column"), np.abs(fft(kspace.conj(), (0, 1, 2))))


def test_averages_may_each_hold_other_lines(npy):
    even = np.arange(40) % 2 == 0
    averages = np.stack([0.5 * KSPACE * even, KSPACE * ~even, 1.5 * KSPACE * even])
    assert_close(read(npy(averages), axes="average,slice,coil,row,column").kspace[:], KSPACE)
    assert_close(image_of(npy(np.stack([0 * IMAGES, 2 * IMAGES])), axes="average,slice,row,column"), IMAGES)


@pytest.mark.parametrize("place", [(0, 0), (1, 20), (24, 39), (10, 30)])
@pytest.mark.parametrize("gain", [3, 1000])
def test_a_spike_changes_nothing_else(npy, place, gain):
    kspace = fft(samples.coil_images(samples.phantom(9)))
    kspace[4, :, place[0], place[1]] = gain * np.abs(kspace).max()
    np.testing.assert_array_equal(read(npy(kspace)).kspace[:], kspace)


@pytest.mark.parametrize("signs", [(-1.0) ** np.arange(40), (-1.0) ** np.arange(48)[:, None]])
def test_alternating_signs_along_one_axis_are_undone(npy, signs):
    assert_close(image_of(npy(KSPACE * signs)), IMAGES)


@pytest.mark.parametrize("shading", [0, 0.1])
def test_slices_of_a_featureless_phantom_never_pass_for_coils(npy, shading):
    y, x = np.mgrid[-1:1:48j, -1:1:40j]
    slices = np.stack([(x**2 + y**2 < 0.6) * (1 + shading * z * x) * np.exp(0.3j * z * y) for z in range(4)])
    assert "--axes ?,row,column" in refusal(npy(fft(slices)))


def test_a_hint_names_only_what_the_samples_show(npy):
    frames = np.stack([KSPACE, KSPACE[::-1]])
    assert "--axes ?,?,coil,row,column" in refusal(npy(frames))


def test_no_real_coil_is_moved_or_padded_and_coils_are_known(real_data, npy):
    for path in sorted((real_data / "real").glob("*.npz")):
        coils = np.load(path)["kspace"].astype("c8")
        coils = coils.reshape(-1, *coils.shape[-2:])
        for kspace in (coils, *coils[:, None]):
            np.testing.assert_array_equal(read(npy(kspace)).kspace[:][0], kspace, path.name)


@pytest.mark.parametrize("size", [48, 64, 96, 128, 256])
@pytest.mark.parametrize("noise", [0, 3, 30])
def test_a_rolled_echo_is_no_partial_fourier(npy, size, noise):
    kspace = fft(samples.phantom(1, 48, size)[0]) + np.random.default_rng(0).normal(0, noise, (48, size, 2)) @ [1, 1j]
    assert read(npy(np.roll(kspace, 8, 1))).image_shape == (48, size)
