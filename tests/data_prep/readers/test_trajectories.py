"""Samples along a trajectory in each format, made by a direct Fourier sum or by BART."""

import ismrmrd
import numpy as np
import pytest
import scipy.io

from data_prep.dataset import open_dataset
from data_prep.errors import InputError
from data_prep.fourier import center_fit, rss
from recon_tf.cascade.trajectory_shapes import golden_radial, spiral
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import direct_sum, fft, image_of, read, read_cfl, refusal, relative_error, run

SIZE = 32
OBJECT = samples.phantom(4, SIZE, SIZE)
COILS = samples.coil_images(OBJECT)
SPOKES, ARMS = golden_radial(SIZE, 0.8), spiral(SIZE, 0.7, 0.7)
VALUES = direct_sum(COILS[0], SPOKES)


def assert_holds(scan, coil_images):
    """Each slice's samples are those of its coil images."""
    assert scan.image_shape == (SIZE, SIZE) and scan.kspace.shape[0] == len(coil_images)
    for number, images in enumerate(coil_images):
        found = scan.samples(number)
        assert relative_error(found.values, found.trajectory.forward(images)) < 1e-3


def pair(folder, values, points):
    np.save(folder / "samples.npy", values)
    np.save(folder / "points.npy", points)
    return {"path": folder / "samples.npy", "trajectory": folder / "points.npy"}


@pytest.mark.parametrize(
    ("values", "points", "flags"),
    [
        (VALUES, SPOKES * SIZE, {}),
        (VALUES.T, SPOKES.T * SIZE, {}),
        (VALUES, SPOKES @ (1, 1j), {"matrix": SIZE}),
        (VALUES, 2 * np.pi * SPOKES, {"matrix": SIZE}),
        (VALUES, 1000 * SPOKES, {"matrix": SIZE}),
        (VALUES.reshape(4, -1), SPOKES.reshape(-1, 2) * SIZE, {}),
        (np.stack([VALUES.real, VALUES.imag], -1), SPOKES * SIZE, {}),
        (direct_sum(COILS[0], ARMS), ARMS * SIZE, {}),
    ],
)
def test_arrays_in_any_order_and_unit(tmp_path, values, points, flags):
    assert_holds(read(**pair(tmp_path, values, points), **flags), COILS[:1])


def test_a_file_with_both_arrays_needs_no_flags(tmp_path):
    variables = {"rawdata": VALUES.T, "k": SIZE * (SPOKES @ (1, 1j)).T}
    scipy.io.savemat(tmp_path / "old.mat", variables)
    np.savez(tmp_path / "both.npz", **variables)
    for path in (tmp_path / "old.mat", tmp_path / "both.npz", samples.write_mat73(tmp_path / "new.mat", **variables)):
        assert_holds(read(path), COILS[:1])


def test_slices_and_stacks_are_named(tmp_path):
    values = direct_sum(COILS, SPOKES)
    assert "--axes" in refusal(**pair(tmp_path, values, SPOKES * SIZE))
    assert_holds(read(**pair(tmp_path, values, SPOKES * SIZE), axes="slice,coil,spoke,sample"), COILS)
    assert_holds(read(**pair(tmp_path, fft(values, (0,)), SPOKES * SIZE), axes="partition,coil,spoke,sample"), COILS)


@pytest.mark.parametrize(
    ("values", "points", "cause"),
    [
        (VALUES, 1000 * SPOKES, "ambiguous"),
        (direct_sum(COILS[0], ARMS), ARMS, "--matrix"),
        (VALUES, SPOKES[1:] * SIZE, "does not fit"),
        (VALUES * np.nan, SPOKES * SIZE, "NaN"),
        (VALUES.real, SPOKES * SIZE, "real numbers"),
        (VALUES, SPOKES[..., [0, 1, 1]] * SIZE, "3-D"),
    ],
)
def test_bad_pairs_are_refused(tmp_path, values, points, cause):
    assert cause in refusal(**pair(tmp_path, values, points))


def test_a_huge_matrix_and_lost_coordinates_are_refused(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        read(**pair(tmp_path, VALUES, SPOKES * np.nan))
    assert "limits" in refusal(**pair(tmp_path, VALUES, SPOKES), matrix=100_000)


def test_an_object_beyond_the_field_of_view_does_not_fold_in(tmp_path):
    wide = samples.phantom(1, 2 * SIZE, 2 * SIZE)
    points = golden_radial(SIZE, 0.4)
    image = image_of(**pair(tmp_path, direct_sum(wide, points), points * SIZE))
    assert np.corrcoef(image.ravel(), center_fit(wide, (SIZE, SIZE)).ravel())[0, 1] > 0.8


def test_gridding_agrees_with_bart(tmp_path):
    spokes, points, values, image = (tmp_path / name for name in ("spokes", "points", "values", "image"))
    run("bart", "traj", "-r", "-x", 128, "-y", 121, spokes)
    run("bart", "scale", 0.5, spokes, points)
    run("bart", "phantom", "-k", "-s", 2, "-t", points, values)
    scan = read(values.with_suffix(".cfl"), trajectory=points)
    found = scan.samples(0)
    weighted = read_cfl(values.with_suffix(".cfl")) * found.trajectory.weights.reshape(121, 128).T[..., None]
    samples.write_cfl(tmp_path / "weighted.cfl", weighted[None])
    for flag, source, tolerance in (("-a", tmp_path / "weighted", 0.01), ("-i", values, 0.04)):
        run("bart", "nufft", flag, "-d", "64:64:1", points, source, image)
        ours, theirs = rss(found.gridded()), rss(np.moveaxis(read_cfl(image.with_suffix(".cfl")), -1, 0))
        gain = np.vdot(ours, theirs) / np.vdot(theirs, theirs)
        assert gain == pytest.approx(1, abs=0.01) and relative_error(ours, gain * theirs) < tolerance


def test_barts_kooshball_is_refused_by_name(tmp_path):
    run("bart", "traj", "-r", "-3", "-x", 16, "-y", 40, tmp_path / "points")
    run("bart", "ones", 3, 1, 16, 40, tmp_path / "values")
    assert "3-D" in refusal(tmp_path / "values.cfl", trajectory=tmp_path / "points")


def write_mrd(path, values, points, kind="radial"):
    """Values are `(partition, coil, readout, sample)`."""
    acquisitions = []
    for partition, line in np.ndindex(len(values), len(points)):
        one = ismrmrd.Acquisition.from_array(np.complex64(values[partition, :, line]), np.float32(points[line]))
        one.idx.kspace_encode_step_1, one.idx.kspace_encode_step_2 = line, partition
        one.read_dir[:], one.phase_dir[:], one.slice_dir[:] = samples.OBLIQUE
        acquisitions.append(one)
    return samples.write_mrd(path, samples.mrd_xml((SIZE, SIZE, len(values)), trajectory=kind), acquisitions)


@pytest.mark.parametrize(("unit", "kind"), [(1, "radial"), (SIZE, "other"), (2 * np.pi, "cartesian"), (500, "radial")])
def test_mrd_in_the_usual_units(tmp_path, unit, kind):
    scan = read(write_mrd(tmp_path / "scan.h5", VALUES[None], SPOKES * unit, kind))
    assert_holds(scan, COILS[:1])
    assert scan.placed
    np.testing.assert_allclose(np.linalg.norm(scan.affine[:3, :3], axis=0), 2, rtol=1e-5)


def test_mrd_stack_of_spirals_with_weights(tmp_path):
    points = np.concatenate([ARMS, np.linalg.norm(ARMS, axis=-1, keepdims=True)], -1)
    assert_holds(read(write_mrd(tmp_path / "scan.h5", fft(direct_sum(COILS, ARMS), (0,)), points, "spiral")), COILS)


def test_mrd_that_is_unclear_or_3d_is_refused(tmp_path):
    assert "--matrix" in refusal(write_mrd(tmp_path / "a.h5", VALUES[None], SPOKES * 77))
    assert "3-D" in refusal(write_mrd(tmp_path / "b.h5", VALUES[None], SPOKES[..., [0, 1, 1]]))


def test_such_a_scan_is_no_reference(tmp_path):
    write_mrd(tmp_path / "scan.h5", VALUES[None], SPOKES)
    with pytest.raises(InputError, match="non-Cartesian"):
        open_dataset(tmp_path)
