import dataclasses
import json

import h5py
import ismrmrd
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.sampling import plain_reconstruction
from data_prep.scans import Frame, ImageScan, placeholder_affine
from data_prep.writers import check_output, nifti, output_paths, write_images
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, assert_same_in_space, dcm2niix, read

IMAGES = samples.phantom()
BARE = ImageScan(images=IMAGES, affine=placeholder_affine((3, 1, 2)), placed=False)
OBLIQUE = nibabel.affines.from_matvec(samples.OBLIQUE @ np.diag([1.5, 4, -2]), (5, -60, 7))
NAMES = ["out.nii", "OUT.NII.GZ", "out.dcm", "out", "out.h5", "out.cfl", "out.NPY"]


def rewrite(source, target, description="test"):
    scan = read(source)
    write_images(target, scan.images, scan, description)
    return target


def dicom_errors(folder):
    report = samples.run("dciodvfy", sorted(folder.iterdir())[-1], check=False).stderr
    assert "MRImage" in report
    return [line for line in report.splitlines() if line.startswith("Error")]


@pytest.fixture
def series(tmp_path):
    samples.write_dicom(tmp_path / "series", IMAGES, ScanningSequence=["SE", "IR"], SequenceVariant="SK")
    return tmp_path / "series"


@pytest.mark.parametrize("name", NAMES)
def test_each_format_reads_back_and_writes_only_what_it_lists(tmp_path, name):
    write_images(tmp_path / name, IMAGES, BARE, "test")
    assert set(tmp_path.rglob("*")) == set(output_paths(tmp_path / name))
    assert_close(read(tmp_path / name).images, IMAGES, 2e-5)


@pytest.mark.parametrize("shape", [(9, 3, 7), (9, 3, 7, 1), (9, 3, 7, 2, 3), (9, 7)])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_goes_back_on_its_own_grid_as_exact_floats(tmp_path, shape, kind):
    original = kind(np.arange(np.prod(shape), dtype=np.int16).reshape(shape), OBLIQUE)
    original.header["descrip"] = original.header["aux_file"] = b"Doe^Jane"
    original.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Doe^Jane"))
    original.to_filename(tmp_path / "in.nii")
    scan = read(tmp_path / "in.nii")
    write_images(tmp_path / "out.nii", scan.images / 7, scan, "é" * 99)
    result = nibabel.load(tmp_path / "out.nii")
    assert type(result) is kind and result.get_data_dtype() == np.float32
    np.testing.assert_array_equal(result.dataobj, original.get_fdata(dtype=np.float32) / 7)
    np.testing.assert_array_equal(result.affine, nibabel.load(tmp_path / "in.nii").affine)
    assert result.header["descrip"].item().decode() == "é" * 39
    assert b"Jane" not in (tmp_path / "out.nii").read_bytes()


def test_nifti_from_dicom_matches_dcm2niix(series, tmp_path):
    ours = nibabel.load(rewrite(series, tmp_path / "out.nii.gz"))
    assert_same_in_space(ours.get_fdata(), ours.affine, dcm2niix(series, tmp_path / "theirs"))
    np.testing.assert_allclose(ours.get_qform(), ours.get_sform(), atol=1e-4)


@pytest.mark.parametrize("mirror", [1, -1])
def test_dcm2niix_finds_our_dicom_where_the_volume_was(tmp_path, mirror):
    original = nibabel.Nifti1Image(IMAGES.transpose(1, 0, 2) - 50, OBLIQUE @ np.diag([1, mirror, 1, 1]))
    original.to_filename(tmp_path / "in.nii")
    theirs = dcm2niix(rewrite(tmp_path / "in.nii", tmp_path / "out"), tmp_path / "theirs")
    assert_same_in_space(theirs.get_fdata(), theirs.affine, original)
    assert dicom_errors(tmp_path / "out") == []


def test_left_and_right_stay_put(real_data, tmp_path):
    path = real_data / "formats" / "nifti1_pair_LR.hdr"
    through_dicom = dcm2niix(rewrite(path, tmp_path / "out"), tmp_path / "theirs")
    for result in (nibabel.load(rewrite(path, tmp_path / "out.nii")), through_dicom):
        assert_same_in_space(result.get_fdata(), result.affine, nibabel.load(path))


def test_a_derived_series_is_new_but_in_the_same_study(series, tmp_path):
    text = "cascade\\x\n=1+1 <b>ü</b> " * 80
    ours = [pydicom.dcmread(path) for path in sorted(rewrite(series, tmp_path / "out.dcm", text).iterdir())]
    sources = [pydicom.dcmread(path) for path in sorted(series.iterdir())]
    for result, source in zip(ours, sources, strict=True):
        assert all(result[key] == source[key] for key in ("StudyInstanceUID", "FrameOfReferenceUID", *samples.PATIENT))
        assert result.ImageType[:2] == ["DERIVED", "SECONDARY"]
        assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert result.SeriesDescription.startswith("cascade/x =1+1 <b>ü</b>")
    assert len({dataset.SOPInstanceUID for dataset in ours + sources}) == 6
    assert len({dataset.SeriesInstanceUID for dataset in ours + sources}) == 2
    assert dicom_errors(tmp_path / "out.dcm") == []


@pytest.mark.parametrize(
    "name", ["classic_philips_phantom", "classic_siemens_t1_sag", "enhanced_rle.dcm", "enhanced_siemens_epi.dcm"]
)
def test_dicom_from_real_dicom_is_valid(real_data, tmp_path, name):
    assert dicom_errors(rewrite(real_data / "formats" / f"dicom_{name}", tmp_path / "out")) == []


@pytest.mark.parametrize("name", ["out.nii", "out.h5", "out.cfl", "out.npy", "out.png"])
def test_patient_details_reach_no_other_format(series, tmp_path, name):
    content = b"".join(path.read_bytes() for path in output_paths(rewrite(series, tmp_path / name)))
    assert not any(detail in content for detail in (b"ller^Zo", b"MRN-4711", b"19570312"))


def test_mrd_becomes_valid_dicom_without_the_patient(tmp_path):
    samples.write_mrd(tmp_path / "in.h5", samples.mrd_xml((48, 40, 1)), samples.readouts(samples.fft(IMAGES[:1])))
    scan = read(tmp_path / "in.h5")
    write_images(tmp_path / "out", plain_reconstruction(scan), scan, "test")
    (dataset,) = map(pydicom.dcmread, (tmp_path / "out").iterdir())
    assert_close(pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset), IMAGES[0], 1e-4)
    assert not dataset.PatientName and not dataset.PatientID
    assert "placeholders" in dataset.ImageComments
    assert dicom_errors(tmp_path / "out") == []


def test_unknown_geometry_is_marked_in_nifti(tmp_path):
    write_images(tmp_path / "out.nii", IMAGES, BARE, "test")
    header = nibabel.load(tmp_path / "out.nii").header
    assert (header["sform_code"], header["qform_code"], header.get_zooms()) == (0, 0, (2, 1, 3))


def test_fastmri_and_bart_read_our_arrays(tmp_path):
    write_images(tmp_path / "out.h5", IMAGES, BARE, "test")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["reconstruction"], IMAGES)
    write_images(tmp_path / "out.cfl", IMAGES, BARE, "test")
    samples.run("bart", "slice", 2, 1, tmp_path / "out", tmp_path / "second")
    np.testing.assert_array_equal(samples.read_cfl(tmp_path / "second.cfl"), IMAGES[1])


@pytest.mark.parametrize(("gain", "extrema"), [(1, (0, 255)), (1e-9, (0, 255)), (0, (0, 0))])
def test_the_preview_tiles_slices_in_true_proportions(tmp_path, gain, extrema):
    write_images(tmp_path / "out.png", gain * IMAGES, BARE, "test")
    with Image.open(tmp_path / "out.png") as picture:
        assert (picture.size, picture.getextrema()) == ((2 * 80, 2 * 48), extrema)


def test_a_failed_write_leaves_the_old_output(tmp_path, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.nii").write_text("old")
    monkeypatch.setattr(nifti, "write", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_images(tmp_path / "out.nii", IMAGES, BARE, "test")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_an_earlier_series_is_replaced_never_another_folder(series, tmp_path):
    for images in (IMAGES, IMAGES[:1]):
        write_images(tmp_path / "out", images, BARE, "test")
    assert len(list((tmp_path / "out").iterdir())) == 1
    with pytest.raises(InputError, match="other files"):
        write_images(series, IMAGES, BARE, "test")
    assert len(list(series.iterdir())) == 3


def test_bad_requests(tmp_path):
    with pytest.raises(InputError, match=r"\.jpg.*\.nii\.gz"):
        check_output(tmp_path / "out.jpg")
    with pytest.raises(InputError, match="NaN"):
        write_images(tmp_path / "out.npy", IMAGES * np.nan, BARE, "test")


@pytest.mark.parametrize("gain", [1e-9, 1e-3, 1, 1e6])
def test_the_dicom_window_shows_the_image_at_any_scale(tmp_path, gain):
    images = gain * IMAGES
    images[0, 0, 0] = 20 * images.max()
    write_images(tmp_path / "out", images, BARE, "test")
    dataset = pydicom.dcmread(tmp_path / "out" / "slice000002.dcm")
    shown = pydicom.pixels.apply_voi_lut(pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset), dataset)
    assert_close(shown / shown.max(), IMAGES[1] / IMAGES.max(), 0.02)
    assert dicom_errors(tmp_path / "out") == []


def test_phase_is_marked_and_in_radians(tmp_path):
    phase = np.angle(np.exp(0.02j * IMAGES)).astype("f4")
    for name in ("out.nii", "out.dcm"):
        write_images(tmp_path / name, phase, BARE, "test", "phase")
        assert read(tmp_path / name).component == "phase"
        assert_close(read(tmp_path / name).images, phase, 1e-4)
    assert json.loads((tmp_path / "out.json").read_text())["Units"] == "rad"
    assert dicom_errors(tmp_path / "out.dcm") == []
    theirs = dcm2niix(tmp_path / "out.dcm", tmp_path / "theirs")
    assert theirs.get_filename().endswith("_ph.nii")
    assert_same_in_space(phase, BARE.affine, theirs)


@pytest.mark.parametrize("name", ["out.nii.gz", "out.h5", "out.cfl", "out.npy"])
def test_complex_images_keep_their_phase(tmp_path, name):
    images = samples.coil_images(IMAGES)[:, 0].astype("c8")
    write_images(tmp_path / name, images, BARE, "test", "complex")
    np.testing.assert_array_equal(read(tmp_path / name).images, images)


@pytest.mark.parametrize("name", ["out.dcm", "out", "out.png"])
def test_complex_is_refused_where_it_does_not_fit(name):
    with pytest.raises(InputError, match="cannot hold complex"):
        check_output(name, "complex")


@pytest.fixture
def echoes(tmp_path):
    """Two echoes of 2 mm slices that are 6 mm apart."""
    xsd, axes = (
        ismrmrd.xsd,
        dict(zip(("read_dir", "phase_dir", "slice_dir"), map(tuple, samples.OBLIQUE.T), strict=True)),
    )
    xml = samples.mrd_xml(
        (48, 40, 1),
        studyInformation=xsd.studyInformationType(studyInstanceUID="1.2.3.4", bodyPartExamined="knee"),
        measurementInformation=xsd.measurementInformationType(patientPosition="HFS", frameOfReferenceUID="1.2.3.5"),
        sequenceParameters=xsd.sequenceParametersType(TR=[500.0], TE=[5.0, 12.5], TI=[100.0]),
    )
    acquisitions = []
    for echo, n in np.ndindex(2, 3):
        place = tuple(6 * n * samples.OBLIQUE[:, 2])
        kspace = samples.fft(IMAGES[n : n + 1] / (1 + echo))
        acquisitions += samples.readouts(kspace, slice=n, contrast=echo, position=place, **axes)
    return read(samples.write_mrd(tmp_path / "in.h5", xml, acquisitions))


@pytest.mark.parametrize("part", ["magnitude", "phase"])
def test_dicom_from_raw_data_keeps_timing_thickness_and_study(echoes, tmp_path, part):
    images = plain_reconstruction(echoes) / 300
    write_images(tmp_path / "out", images, echoes, "test", part)
    last = pydicom.dcmread(tmp_path / "out" / "slice000006.dcm")
    assert (last.SliceThickness, round(last.SpacingBetweenSlices, 4)) == (2, 6)
    assert (last.RepetitionTime, last.EchoTime, last.InversionTime, last.EchoNumbers) == (500, 12.5, 100, 2)
    assert (last.StudyInstanceUID, last.FrameOfReferenceUID, last.BodyPartExamined) == ("1.2.3.4", "1.2.3.5", "KNEE")
    assert dicom_errors(tmp_path / "out") == []
    samples.run("dcm2niix", "-g", "i", "-p", "n", "-z", "n", "-f", "theirs", "-o", tmp_path, tmp_path / "out")
    for path, volume, time in zip(
        sorted(tmp_path.glob("theirs*.nii")), np.split(images, 2), (0.005, 0.0125), strict=True
    ):
        assert_same_in_space(volume, echoes.affine, nibabel.load(path))
        assert json.loads(path.with_suffix(".json").read_text())["EchoTime"] == time


def test_the_sidecar_has_the_timing_and_gives_it_back(echoes, tmp_path):
    write_images(tmp_path / "out.nii", plain_reconstruction(echoes), echoes, "test")
    text = (tmp_path / "out.json").read_text()
    wanted = {
        "RepetitionTime": 0.5,
        "EchoTime": [0.005, 0.0125],
        "SliceThickness": 2,
        "FrameCounters": {"echo": [0, 1]},
    }
    assert {name: json.loads(text)[name] for name in wanted} == wanted
    assert not any(detail in text for detail in ("Jane", "MRN", "1.2.3"))
    again = read(rewrite(tmp_path / "out.nii", tmp_path / "out.dcm"))
    assert again.frame_labels == echoes.frame_labels
    assert again.details["RepetitionTime"] == 500


def test_time_points_are_numbered_and_named(tmp_path):
    labels = tuple(Frame({"cardiac_phase": n}) for n in range(3))
    write_images(tmp_path / "out", IMAGES, dataclasses.replace(BARE, frames=3, frame_labels=labels), "test")
    last = pydicom.dcmread(tmp_path / "out" / "slice000003.dcm")
    assert (last.TemporalPositionIdentifier, last.NumberOfTemporalPositions) == (3, 3)
    assert last.ImageComments.startswith("cardiac phase 3.")
    assert dicom_errors(tmp_path / "out") == []


@pytest.mark.parametrize(
    "fields",
    [
        {"ImageLaterality": "L", "BodyPartExamined": "KNEE", "ContrastBolusAgent": "Gd", "DiffusionBValue": 800},
        {"Laterality": "R", "BodyPartExamined": "KNEE", "PatientIdentityRemoved": "YES"},
        {"BodyPartExamined": "BRAIN"},
    ],
)
def test_dicom_from_dicom_keeps_what_a_reader_of_the_images_needs(tmp_path, fields):
    samples.write_dicom(tmp_path / "in", IMAGES, **fields)
    first = pydicom.dcmread(rewrite(tmp_path / "in", tmp_path / "out") / "slice000001.dcm")
    assert {keyword: first.get(keyword) for keyword in fields} == fields
    assert (first.SliceThickness, round(first.SpacingBetweenSlices, 3)) == (4, 5)
    assert dicom_errors(tmp_path / "out") == []


@pytest.mark.parametrize("name", ["out.nii", "out.dcm", "out.h5", "out.png"])
def test_a_description_may_quote_a_latin_1_name(tmp_path, name):
    write_images(tmp_path / name, IMAGES, BARE, "mask Zo\udceb.npy")
    assert (tmp_path / name).exists()
