import logging
import shutil

import numpy as np
import pydicom
import pytest

from data_prep.readers import read_scans
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import phantom, read, refusal, write_dicom


def test_an_oblique_series_lies_where_dcm2niix_puts_it(tmp_path):
    write_dicom(tmp_path / "in", phantom(), RescaleSlope=2, RescaleIntercept=-7)
    scan = read(tmp_path / "in")
    np.testing.assert_array_equal(scan.images, 2 * phantom() - 7)
    np.testing.assert_allclose(scan.affine[:3, 3], (30, -12, 40))
    samples.assert_same_in_space(scan.images, scan.affine, samples.dcm2niix(tmp_path / "in", tmp_path / "out"))


@pytest.mark.parametrize(
    "name",
    ["classic_philips_phantom", "classic_siemens_t1_sag", "enhanced_philips_phantom.dcm", "enhanced_siemens_epi.dcm"],
)
def test_real_series_lie_where_dcm2niix_puts_them(tmp_path, real_data, name):
    path = real_data / "formats" / f"dicom_{name}"
    scan = read(path)
    samples.assert_same_in_space(scan.images, scan.affine, samples.dcm2niix(path, tmp_path / "out"))


def test_real_compressed_files_agree_and_have_no_place(real_data):
    first, second = (read(real_data / "formats" / f"dicom_enhanced_{name}.dcm") for name in ("jpeg2000", "rle"))
    np.testing.assert_array_equal(first.images, second.images)
    assert first.images.shape == (10, 64, 64) and not first.placed


@pytest.mark.parametrize("syntax", ["RLELossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"])
def test_lossless_compression(tmp_path, syntax):
    gdcm = pytest.importorskip("gdcm")
    (file,) = write_dicom(tmp_path, phantom(1))
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(file))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(packed := tmp_path / "packed.dcm"))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(packed).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(read(packed).images, phantom(1))
    packed.write_bytes(packed.read_bytes()[:-200])
    assert "truncated" in refusal(packed)


def test_a_messy_study_folder(tmp_path):
    files = write_dicom(tmp_path / "a" / "b", phantom(), "IM{}", series=7, InstanceNumber=None)
    files[0].rename(files[0].with_name("ZZ"))
    shutil.copy(files[1], tmp_path / "a" / "copy")
    write_dicom(tmp_path / "a" / "b", phantom(2) + 1, "1.2.{}", series=3)
    write_dicom(tmp_path / "c", phantom(2), series=3, ImageType=["ORIGINAL", "PRIMARY", "P"])
    (tmp_path / "a" / "b" / "README").write_text("stray")
    (report,) = write_dicom(tmp_path / "d", phantom(1), SOPClassUID=pydicom.uid.BasicTextSRStorage)
    dataset = pydicom.dcmread(report)
    del dataset[0x00280000:]
    dataset.save_as(report)
    scans = read_scans(tmp_path)
    assert [scan.label for scan in scans] == ["series3", "series3_phase", "series7"]
    np.testing.assert_array_equal(scans[0].images, phantom(2) + 1)
    np.testing.assert_array_equal(scans[2].images, phantom())


def test_a_file_with_no_preamble(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path, phantom(1))[0])
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    pydicom.dcmwrite(tmp_path / "old", pydicom.Dataset(dataset), implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read(tmp_path / "old").images, phantom(1))


def test_echoes_become_frames(tmp_path):
    write_dicom(tmp_path, phantom() + 1, EchoTime=80)
    write_dicom(tmp_path, phantom(), first=3, EchoTime=10)
    scan = read(tmp_path)
    assert scan.frames == 2
    np.testing.assert_array_equal(scan.images, np.concatenate([phantom(), phantom() + 1]))
    (tmp_path / "000.dcm").unlink()
    assert "missing" in refusal(tmp_path)


def test_a_missing_slice_is_never_closed_up(tmp_path):
    write_dicom(tmp_path, phantom(5))[1].unlink()
    assert "unevenly spaced" in refusal(tmp_path)
    write_dicom(tmp_path, phantom(), first=10, series=2)
    assert "series1" in refusal(tmp_path)
    failures = []
    assert [scan.label for scan in read_scans(tmp_path, failures=failures)] == ["series2"]
    assert len(failures) == 1 and "series1" in failures[0]


@pytest.mark.parametrize("name", ["IM{}", "1.2.840.{}", "MR{:06X}"])
@pytest.mark.parametrize("content", [b"", bytes(100), bytes(5000)])
def test_a_damaged_file_with_no_suffix_is_still_one_of_its_series(tmp_path, name, content):
    last = write_dicom(tmp_path, phantom(), name, first=8)[-1]
    last.write_bytes(content)
    assert last.name in refusal(tmp_path)


def test_a_series_that_is_shorter_than_it_says(tmp_path):
    files = write_dicom(tmp_path, phantom(), ImagesInAcquisition=3, ImageType=["ORIGINAL", "PRIMARY"])
    assert len(read(tmp_path).images) == 3
    files[-1].unlink()
    assert "2 of its 3" in refusal(tmp_path)
    assert len(read(files[0]).images) == 1


def test_a_real_series_without_its_last_file(real_data, tmp_path):
    shutil.copytree(
        real_data / "formats" / "dicom_classic_philips_phantom", tmp_path / "a", ignore=lambda *_: ["0024.dcm"]
    )
    assert "23 of its 24" in refusal(tmp_path / "a")


def test_a_gap_in_a_series_with_no_positions(tmp_path):
    write_dicom(tmp_path, phantom(5), ImagePositionPatient=None)[2].unlink()
    assert "missing" in refusal(tmp_path)


@pytest.mark.parametrize("length", [140, 200, 330, 420, 600, 900])
def test_a_last_slice_cut_anywhere_is_noticed(tmp_path, length):
    last = write_dicom(tmp_path, phantom())[-1]
    last.write_bytes(last.read_bytes()[:length])
    assert last.name in refusal(tmp_path)


def test_mosaics_are_refused_by_name(tmp_path):
    write_dicom(tmp_path, phantom(1), ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    assert "mosaic" in refusal(tmp_path)


@pytest.mark.filterwarnings("ignore:The value length")  # From writing the over-long ID, which pydicom would quote.
def test_patient_details_stay_out_of_logs_and_records(tmp_path, caplog, capfd):
    write_dicom(tmp_path / "a", phantom(), PatientID="MRN-4711" * 9)
    write_dicom(tmp_path / "b", phantom(), PatientID="MRN-4711" * 9, series=2)
    write_dicom(tmp_path / "c", phantom())
    with caplog.at_level(logging.DEBUG):
        first, again, other = (read(tmp_path / name) for name in "abc")
    assert first.person == again.person != other.person
    shown = caplog.text + "".join(capfd.readouterr()) + repr(first) + repr(first.source)
    assert not any(detail in shown for detail in samples.PATIENT.values())
