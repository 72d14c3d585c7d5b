import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep import sampling
from data_prep.readers import find_scans, read_scans
from data_prep.readers.raw import mrd_header
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import (
    OBLIQUE,
    assert_close,
    fft,
    image_of,
    mrd_xml,
    read,
    readout,
    readouts,
    refusal,
    write_mrd,
)

IMAGES = samples.phantom(1, 32, 24)
KSPACE = fft(samples.coil_images(IMAGES))[0]
XML = mrd_xml((32, 24, 1))
AXES = dict(zip(("read_dir", "phase_dir", "slice_dir"), map(tuple, OBLIQUE.T), strict=True))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.h5"


def generate(path, *flags):
    samples.run("ismrmrd_generate_cartesian_shepp_logan", "-m", 64, "-c", 4, "-o", path, *flags)


@pytest.mark.parametrize(("flags", "tolerance"), [((), 1e-5), (("-k",), 1e-5), (("-C",), 0.03)])
def test_agrees_with_the_ismrmrd_reconstruction(path, flags, tolerance):
    generate(path, *flags)
    ours = image_of(path)[0]
    samples.run("ismrmrd_recon_cartesian_2d", path)
    with h5py.File(path) as file:
        theirs = file["dataset/cpp/data"][0, 0, 0].T / np.sqrt(128 * 64)  # Its FFT is not normalised.
    assert_close(ours, theirs, tolerance)


def test_generated_accelerated_files_unfold_without_aliasing(path):
    generate(path, "-a", 2, "-w", 16, "-n", 0)
    scan = read(path)
    with h5py.File(path) as file:
        maps, truth = (file[f"dataset/{name}"][0].view("c8").swapaxes(-1, -2) for name in ("csm", "phantom"))
    assert scan.frames == 2
    lines = np.arange(64)
    for frame, (kspace, mask) in enumerate(zip(scan.kspace[:], sampling.measured_mask(scan.kspace[:]), strict=True)):
        assert (mask == (lines % 2 == frame) | ((lines >= 24) & (lines < 40))).all()
        hybrid = fft(kspace.conj(), (1,)).conj()[:, 32:96][..., mask[0]]
        encode = fft(np.eye(64), (0,))[mask[0]]
        rows = [np.linalg.lstsq(np.vstack(encode * maps[:, n, None]), hybrid[:, n].ravel())[0] for n in range(64)]
        assert_close(np.abs(rows), np.abs(truth), 1e-3)


def test_order_averages_reversal_discards_and_other_readouts(path):
    padded = np.pad(KSPACE, ((0, 0), (3, 1), (0, 0)), constant_values=9e9)
    acquisitions = [
        *readouts(0.5 * padded, discard_pre=3, discard_post=1, center_sample=19),
        *readouts(1.5 * KSPACE[:, ::-1], None, ismrmrd.ACQ_IS_REVERSE, average=1),
        *(readout(np.full((2, 8), 9e9), 12, flag) for flag in (19, 23, 24, 26, 27, 28, 29, 30, 31)),
    ]
    shuffled = [acquisitions[n] for n in np.random.default_rng(0).permutation(len(acquisitions))]
    assert_close(read(write_mrd(path, XML, shuffled)).kspace[:][0], KSPACE)


def test_partial_fourier_lands_on_centre(path):
    part = KSPACE[:, 6:, 5:]
    kspace = read(write_mrd(path, mrd_xml((32, 24, 1), centre=7), readouts(part, center_sample=10))).kspace[:]
    assert_close(kspace[0], np.pad(part, ((0, 0), (6, 0), (5, 0))))
    assert sampling.is_gapless(sampling.measured_mask(kspace)[0])


def test_a_disc_stays_round_under_oversampling(path):
    disc = (np.hypot(*np.mgrid[-16:16, -16:16]) < 10).astype(float)[None]
    scan = read(write_mrd(path, mrd_xml((64, 32, 1), (32, 32, 1)), readouts(fft(np.pad(disc, ((0,), (16,), (0,)))))))
    assert_close(sampling.plain_reconstruction(scan), disc)
    assert nibabel.affines.voxel_sizes(scan.affine).tolist() == [2, 2, 2]


def test_a_finer_recon_grid_interpolates(path):
    scan = read(write_mrd(path, mrd_xml((32, 24, 1), (48, 36, 1), recon_fov=(64, 48, 2)), readouts(KSPACE)))
    assert_close(1.5 * sampling.plain_reconstruction(scan)[:, ::3, ::3], IMAGES[:, ::2, ::2])
    np.testing.assert_allclose(nibabel.affines.voxel_sizes(scan.affine), (2, 4 / 3, 4 / 3))


@pytest.mark.parametrize(("mode", "contrast", "merged"), [("embedded", 1, 1), ("separate", 1, 1), ("separate", 3, 0)])
def test_calibration_lines(path, mode, contrast, merged):
    reference = readouts(contrast * KSPACE, range(9, 15), ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    scan = read(write_mrd(path, mrd_xml((32, 24, 1), mode=mode), reference + readouts(KSPACE, range(0, 24, 2))))
    centre = np.isin(range(24), range(9, 15))
    assert_close(scan.kspace[:][0], KSPACE * ((np.arange(24) % 2 == 0) | (centre & bool(merged))))
    assert_close(scan.calibration[:][0], contrast * KSPACE * centre)


def test_whitening_decorrelates_coils_and_keeps_their_mean_power(path):
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0], [2j, 1.5]])
    noise = np.einsum("ab,bxy->axy", mixing, rng.normal(size=(2, 256, 48, 2)) @ [1, 1j])
    acquisitions = readouts(noise[..., 24:], None, ismrmrd.ACQ_IS_NOISE_MEASUREMENT) + readouts(noise[..., :24])
    white = read(write_mrd(path, mrd_xml((256, 24, 1)), acquisitions)).kspace[:].reshape(2, -1)
    assert_close(np.cov(white), 7.25 * np.eye(2), 0.06)


@pytest.mark.parametrize("vendor", [None, "SIEMENS"])
def test_a_marker_in_oblique_interleaved_slices_keeps_its_position(path, vendor):
    centre, offset = np.array([10.0, -20, 30]), np.array([8.0, -6])  # The marker, in mm along readout and phase.
    cycles = np.add.outer((np.arange(32) - 16) / 64 * offset[0], (np.arange(24) - 12) / 48 * offset[1])
    marker = np.exp((2j if vendor else -2j) * np.pi * cycles)[None]
    acquisitions = []
    for counter, depth in enumerate((0, 10, 5, 15)):
        position = tuple(centre + depth * OBLIQUE[:, 2])
        acquisitions += readouts(marker * (1 + (depth == 10)), slice=counter, position=position, **AXES)
    scan = read(write_mrd(path, mrd_xml((32, 24, 1), vendor=vendor), acquisitions))
    images = sampling.plain_reconstruction(scan)
    found = nibabel.affines.apply_affine(scan.affine, np.unravel_index(images.argmax(), images.shape))
    np.testing.assert_allclose(found * (-1, -1, 1), centre + OBLIQUE @ (*offset, 10), atol=1e-3)


def test_uneven_slices_lose_their_place(path, caplog):
    places = [readouts(KSPACE, slice=n, position=tuple(z * OBLIQUE[:, 2]), **AXES) for n, z in enumerate((0, 4, 13))]
    assert not read(write_mrd(path, XML, [item for place in places for item in place])).placed
    assert "evenly spaced" in caplog.text


@pytest.mark.parametrize(
    ("keep", "order"),
    [(lambda z, y: True, (0, 1, 2)), (lambda z, y: (z + y) % 2, (1, 0, 2)), (lambda z, y: z % 2, (1, 2, 0))],
)
def test_3d_is_cut_along_a_fully_sampled_axis(path, keep, order):
    volume = samples.phantom(8, 16, 12)
    volume[2, 3, 9] = 1e5
    kspace = fft(volume, (0, 1, 2)) * np.array([[[keep(z, y) for y in range(12)]] for z in range(8)])
    acquisitions = [
        readout(kspace[None, z, :, y], y, kspace_encode_step_2=z, **AXES) for z, y in np.ndindex(8, 12) if keep(z, y)
    ]
    scan = read(write_mrd(path, mrd_xml((16, 12, 8), (8, 12, 6)), acquisitions))
    images = sampling.plain_reconstruction(scan)
    assert_close(images, np.abs(fft(kspace.conj(), (0, 1, 2)))[1:7, 4:12].transpose(order))
    middle = np.array(images.shape) // 2
    moved = nibabel.affines.apply_affine(scan.affine, middle + np.array([1, 2, 3])[list(order)])
    np.testing.assert_allclose(moved * (-1, -1, 1), OBLIQUE @ (4, 6, 2), atol=1e-4)


def test_echoes_are_frames_and_slabs_are_scans(path):
    acquisitions = readouts(2 * KSPACE, contrast=1) + readouts(KSPACE)
    assert read(write_mrd(path, XML, acquisitions)).frames == 2
    assert_close(image_of(path), np.concatenate([IMAGES, 2 * IMAGES]))
    slabs = [item for n, z in np.ndindex(2, 2) for item in readouts(KSPACE, slice=n, kspace_encode_step_2=z)]
    assert [scan.label for scan in read_scans(write_mrd(path, mrd_xml((32, 24, 2)), slabs))] == ["slab0", "slab1"]


@pytest.mark.parametrize("trajectory", ["radial", "spiral", "goldenangle", "epi"])
def test_other_trajectories_are_refused_by_name(path, trajectory):
    assert trajectory in refusal(write_mrd(path, mrd_xml((32, 24, 1), trajectory=trajectory), readouts(KSPACE)))


@pytest.mark.parametrize(
    ("acquisitions", "cause"),
    [
        (readouts(KSPACE, None, ismrmrd.ACQ_IS_NOISE_MEASUREMENT), "no imaging readouts"),
        ([*readouts(KSPACE), readout(KSPACE[:2, :, 0])], "numbers of coils"),
        ([*readouts(KSPACE), readout(KSPACE[..., 0], 99)], "counter reaches 99"),
        (readouts(KSPACE * np.nan), "NaN"),
    ],
)
def test_inconsistent_readouts(path, acquisitions, cause):
    assert cause in refusal(write_mrd(path, XML, acquisitions))


@given(*[st.tuples(*[st.integers(1, 4000)] * 3)] * 2, st.integers(0, 4000))
def test_the_header_parser_reads_what_the_library_writes(encoded, recon, centre):
    header = mrd_header.parse(mrd_xml(encoded, recon, centre=centre).encode())
    (encoding,) = header.encodings
    assert (encoding.matrix, encoding.recon_matrix) == tuple((z, x, y) for x, y, z in (encoded, recon))
    assert encoding.centre == (encoded[2] // 2, centre)
    assert encoding.grids()[1] == tuple(map(min, encoding.matrix, encoding.recon_matrix, strict=True))
    assert samples.PATIENT["PatientID"] not in repr(header)


def test_a_reference_scan_in_its_own_encoding_space(path):
    header = ismrmrd.xsd.CreateFromDocument(mrd_xml((32, 24, 1), mode="separate"))
    header.encoding += ismrmrd.xsd.CreateFromDocument(mrd_xml((16, 8, 1), fov=(64, 48, 2))).encoding
    reference = readouts(3 * KSPACE[:, 8:24, 8:16], None, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, encoding_space_ref=1)
    scan = read(write_mrd(path, ismrmrd.xsd.ToXML(header), reference + readouts(KSPACE, range(0, 24, 2))))
    assert_close(scan.calibration[:][0], np.pad(3 * KSPACE[:, 8:24, 8:16], ((0, 0), (8, 8), (8, 8))))
    assert_close(scan.kspace[:][0], KSPACE * (np.arange(24) % 2 == 0))


def test_epi_that_is_labelled_cartesian(path):
    header = ismrmrd.xsd.CreateFromDocument(XML)
    header.encoding[0].trajectoryDescription = ismrmrd.xsd.trajectoryDescriptionType(identifier="ConventionalEPI")
    assert "EPI" in refusal(write_mrd(path, ismrmrd.xsd.ToXML(header), readouts(KSPACE)))


def test_spokes_that_are_labelled_cartesian(path):
    assert "radial" in refusal(write_mrd(path, XML, readouts(KSPACE[..., [12] * 24])))


@pytest.mark.parametrize("index", [0, 4, 7])
def test_a_user_counter_makes_frames_unless_it_numbers_shots(path, index):
    first, second = readouts(KSPACE), readouts(2 * KSPACE)
    for acquisition in second + first[::2]:
        acquisition.idx.user[index] = 1
    assert_close(image_of(write_mrd(path, XML, first)), IMAGES)
    assert_close(image_of(write_mrd(path, XML, second + readouts(KSPACE))), np.concatenate([IMAGES, 2 * IMAGES]))


def test_the_table_position_is_part_of_the_place(path):
    table = ismrmrd.xsd.threeDimensionalFloat(x=0, y=0, z=-120)
    section = ismrmrd.xsd.measurementInformationType(patientPosition="HFS", relativeTablePosition=table)
    xml = mrd_xml((32, 24, 1), measurementInformation=section)
    affine = read(write_mrd(path, xml, readouts(KSPACE, position=(3, 5, 7), **AXES))).affine
    np.testing.assert_allclose(affine @ (0, 16, 12, 1), (-3, -5, -113, 1), atol=1e-4)


@pytest.mark.parametrize("name", ["scan.mrd", "scan.bin", "scan.dat", "scan.h5"])
def test_streams_are_found_read_and_never_taken_short(tmp_path, name):
    wave = ismrmrd.Waveform.from_array(np.ones((2, 9), np.uint32))
    path = samples.write_stream(tmp_path / name, XML, [wave, *readouts(KSPACE), "text"])
    assert find_scans(tmp_path) == [path]
    assert_close(image_of(path), IMAGES)
    path.write_bytes(path.read_bytes()[:-3000])
    assert "truncated" in refusal(path)


def test_a_3d_calibration_box_is_not_cut_across(path):
    kspace = fft(samples.phantom(16, 12, 24), (0, 1, 2))
    mask = np.tile(np.arange(24) % 2 == 0, (16, 1))
    mask[5:11, 9:15] = True
    acquisitions = [readout(kspace[None, z, :, y], y, kspace_encode_step_2=z) for z, y in np.argwhere(mask)]
    assert (
        sampling.measured_mask(read(write_mrd(path, mrd_xml((12, 24, 16)), acquisitions)).kspace[:])[6] == mask
    ).all()


def test_a_ge_echo_train_is_corrected_by_its_unencoded_shot(path):
    errors = np.exp(1j * np.outer(range(4), 0.5 + 0.02 * np.arange(32)))
    hybrid = fft(np.dstack([KSPACE, KSPACE[..., [12] * 4]]).conj(), (1,)).conj()
    spoiled = fft(hybrid * errors[np.arange(28) % 4].T, (1,))
    acquisitions = [readout(spoiled[..., line], line, segment=line % 4) for line in range(28)]
    assert_close(
        image_of(write_mrd(path, mrd_xml((32, 24, 1), vendor="GE MEDICAL SYSTEMS"), acquisitions)), IMAGES, 1e-4
    )


def test_an_ocmr_cine_with_a_pilot_tone(path):
    acquisitions = []
    for phase in range(3):
        spoiled = (1 + phase) * KSPACE[:, 6:].copy()
        spoiled[:, [0, 1, 2, -1]] = 1e5
        acquisitions += readouts(spoiled, range(phase, 24, 3), phase=phase, center_sample=10)
    scan = read(write_mrd(path, mrd_xml((32, 24, 1), parameters={"PilotTone": 1}), acquisitions))
    kept = np.isin(range(32), range(9, 31))[:, None]
    assert_close(scan.kspace[:], np.stack([(1 + n) * KSPACE * kept * (np.arange(24) % 3 == n) for n in range(3)]))


@pytest.mark.parametrize("declared", [8, 16, 64])
def test_a_dummy_header_never_crops_the_object(path, declared):
    images = samples.phantom(1, 32, 32)
    xml = mrd_xml((2 * declared, declared, 1), (declared, declared, 1))
    kspace = read(write_mrd(path, xml, readouts(fft(images)))).kspace[:]
    size = max(32, declared)
    assert read(path).image_shape == (size, size)
    assert_close(kspace[0], np.pad(fft(images), ((0,), ((size - 32) // 2,), ((size - 32) // 2,))))
