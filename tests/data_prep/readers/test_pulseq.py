"""Pulseq scans: real ones, and sequences that are played here on a few bright points."""

import itertools
import shutil

import nibabel
import numpy as np
import pydicom
import pypulseq as pp
import pytest
import scipy.ndimage
from skimage.registration import phase_cross_correlation

from data_prep.fourier import center_fit
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, image_of, read, refusal

SIZE, FOV = 16, 0.16
OBJECT = samples.phantom(1, SIZE, SIZE)[0]
CENTRIC = sorted(range(SIZE), key=lambda line: abs(line - SIZE // 2))


def write(folder, lines=range(SIZE), echoes=1, slices=1, bipolar=False, angle=0.0, old_spin_echo=False):
    """A gradient echo with no labels, and the MRD file made of it. Slice n has 1 + n times the signal."""
    sequence, shares = pp.Sequence(), []
    read_out = pp.make_trapezoid("x", flat_area=SIZE / FOV, flat_time=3.2e-3)
    adc = pp.make_adc(SIZE, duration=read_out.flat_time, delay=read_out.rise_time)
    for line, place in itertools.product(lines, range(slices)):
        rf, select, rephase = pp.make_sinc_pulse(
            0.2, duration=2e-3, slice_thickness=4e-3, return_gz=True, use="excitation"
        )
        rf.freq_offset = select.amplitude * 6e-3 * place
        sequence.add_block(rf, select)
        before = pp.make_trapezoid("x", area=-read_out.area / 2 - 0.5 / FOV, duration=2e-3)
        phase = pp.make_trapezoid("y", area=(line - SIZE // 2) / FOV * (not angle), duration=2e-3)
        winding = [pp.scale_grad(one, -1 if old_spin_echo else 1) for one in (before, phase)]
        sequence.add_block(*pp.rotate(*winding, angle=angle * line, axis="z"), rephase)
        if old_spin_echo:  # Files before version 1.5 do not keep a pulse's use.
            sequence.add_block(pp.make_block_pulse(np.pi, duration=2e-3, use="refocusing"))
        for echo in range(echoes):
            played = pp.scale_grad(read_out, -1) if bipolar and echo % 2 else read_out
            sequence.add_block(*pp.rotate(played, angle=angle * line, axis="z"), adc)
            if not bipolar:
                sequence.add_block(pp.make_trapezoid("x", area=-read_out.area, duration=2e-3))
            shares.append((1 + place) / (1 + echo))
    sequence.set_definition("FOV", [FOV, FOV, 4e-3])
    sequence.write(str(folder / "scan.seq"), v141_compat=old_spin_echo)
    positions = (np.indices(OBJECT.shape).reshape(2, -1) - SIZE // 2) * FOV / SIZE
    signal = np.exp(-2j * np.pi * sequence.calculate_kspace()[0][:2].T @ positions) @ OBJECT.ravel() / SIZE
    rows = signal.reshape(-1, 1, SIZE) * np.array(shares)[:, None, None]
    axes = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
    acquisitions = [samples.readout(row, 0, **axes) for row in rows]
    return samples.write_mrd(folder / "scan.h5", samples.mrd_xml((64, 32, 2)), acquisitions)


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"lines": CENTRIC},
        {"lines": range(1, SIZE + 1)},
        {"old_spin_echo": True},
        {"echoes": 3},
        {"echoes": 2, "bipolar": True},
        {"slices": 3, "echoes": 2},
    ],
)
def test_unlabelled_lines_are_placed_by_the_sequence(tmp_path, flags):
    path, echoes, slices = write(tmp_path, **flags), flags.get("echoes", 1), flags.get("slices", 1)
    scan = read(path)
    assert_close(image_of(path), np.stack([OBJECT * (1 + n) / (1 + e) for e, n in np.ndindex(echoes, slices)]), 2e-3)
    assert scan.frames == echoes and scan.placed
    np.testing.assert_allclose(nibabel.affines.voxel_sizes(scan.affine), (6 if slices > 1 else 4, 10, 10), rtol=1e-3)


def test_skipped_lines_stay_empty(tmp_path):
    lines = [0, 2, 4, 6, 7, 8, 9, 10, 12, 14]
    assert np.flatnonzero(read(write(tmp_path, lines)).kspace[:].any((0, 1, 2))).tolist() == lines


def test_the_sequence_is_asked_for_and_checked(tmp_path):
    path = write(tmp_path, echoes=2)
    other = (tmp_path / "scan.seq").rename(tmp_path / "other.seq")
    assert "--seq" in refusal(path)
    assert read(path, seq=other).frames == 2
    assert "not those of its Pulseq file" in refusal(write(tmp_path, range(9)), seq=other)


@pytest.mark.parametrize("flags", [{}, {"slices": 2, "echoes": 2, "bipolar": True}])
def test_spokes_are_placed_by_the_sequence(tmp_path, flags):
    count = flags.get("slices", 1)
    scan = read(write(tmp_path, range(26), angle=np.pi / 26, **flags))
    assert scan.frames == count and scan.placed and scan.image_shape == (SIZE, SIZE)
    for index, (echo, place) in enumerate(np.ndindex(count, count)):
        found = scan.samples(index)
        expected = found.trajectory.forward(center_fit(OBJECT[None], found.trajectory.shape)) * (1 + place) / (1 + echo)
        assert_close(found.values, expected, 2e-3)


def test_a_real_radial_scan_lands_on_the_cartesian_one(real_data):
    pytest.importorskip("twixtools")
    paths = [real_data / "trajectories" / f"bottle_{name}.dat" for name in ("radial", "cartesian")]
    np.testing.assert_allclose(*(read(path).affine for path in paths), atol=1e-3)
    radial, cartesian = (image_of(path)[0] for path in paths)
    assert np.abs(phase_cross_correlation(radial, cartesian, normalization=None)[0]).max() <= 2
    assert np.corrcoef(radial.ravel(), cartesian.ravel())[0, 1] > 0.95


def test_three_real_echoes(real_data, tmp_path):
    pytest.importorskip("twixtools")
    path = real_data / "trajectories" / "three_echoes.dat"
    images, single = image_of(path), image_of(real_data / "kspace" / "phantom_gre_1coil.dat")
    assert images.shape == (3, 256, 256)
    assert [label.echo_ms for label in read(path).frame_labels] == [4, 9, 15]
    assert all(np.corrcoef(image.ravel(), single.ravel())[0, 1] > 0.9 for image in images)
    assert "--seq" in refusal(tmp_path / shutil.copy(path, tmp_path))


@pytest.mark.parametrize("with_sequence", [True, False])
def test_a_real_scan_lands_on_the_scanners_own_image(real_data, tmp_path, with_sequence):
    pytest.importorskip("twixtools")
    path = real_data / "trajectories" / "bottle_cartesian.dat"
    theirs = pydicom.dcmread(path.with_name("bottle_cartesian_scanner.dcm"))
    path = path if with_sequence else tmp_path / shutil.copy(path, tmp_path)
    steps = np.reshape(theirs.ImageOrientationPatient, (2, 3))[::-1] * np.reshape(theirs.PixelSpacing, (2, 1))
    lps = np.moveaxis(np.indices((256, 256)), 0, -1) @ steps + np.array(theirs.ImagePositionPatient)
    voxels = nibabel.affines.apply_affine(np.linalg.inv(read(path).affine), lps * (-1, -1, 1))
    assert np.abs(voxels[..., 0]).max() < 0.01
    ours = scipy.ndimage.map_coordinates(image_of(path)[0], np.moveaxis(voxels[..., 1:], -1, 0), order=1)
    shift = phase_cross_correlation(ours, theirs.pixel_array, upsample_factor=20)[0]
    assert np.abs(shift).max() < 0.5
    assert np.corrcoef(ours.ravel(), theirs.pixel_array.ravel())[0, 1] > 0.99
