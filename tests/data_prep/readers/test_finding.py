from pathlib import Path

import pytest
from PIL import Image

from data_prep.readers import find_scans, read_scans, scan_stem
from tests.data_prep.readers import samples


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_scans(folder)]


def test_each_scan_is_listed_once_and_strays_are_not(tmp_path):
    scans = ["B.NII.GZ", "a.nii", "bart.cfl", "deep/er/k.H5", "lone.img", "pair.hdr", "philips.PAR"]
    halves = ["bart.hdr", "pair.img", "pair.mat", "philips.rec"]
    strays = ["._a.nii", ".hidden/x.nii", "README", "a.json", "a.bval", "preview.png", "deep/view.png", "Thumbs.db"]
    for name in (*scans, *halves, *strays):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("content")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert found(tmp_path) == scans


def test_series_and_stacks_are_listed_as_their_folders(tmp_path):
    samples.write_dicom(tmp_path / "study" / "1", samples.phantom(), "IM{}")
    samples.write_dicom(tmp_path / "study" / "1" / "inner", samples.phantom(), series=2)
    for series in (3, 4):
        samples.write_dicom(tmp_path, samples.phantom(1), f"single{series}.dcm", series=series)
    (tmp_path / "stack").mkdir()
    for name in ("1.PNG", "2.png"):
        Image.new("L", (8, 8)).save(tmp_path / "stack" / name)
    assert found(tmp_path) == ["single3.dcm", "single4.dcm", "stack", "study/1", "study/1/inner"]
    assert [len(read_scans(path)) for path in find_scans(tmp_path)] == [1] * 5


@pytest.mark.parametrize(
    ("name", "stem"),
    [("sub-01_T1w.nii.gz", "sub-01_T1w"), ("A.NII.GZ", "A"), ("v1.2.h5", "v1.2"), ("1.2.840.113", "1.2.840.113")],
)
def test_stem(name, stem):
    assert scan_stem(Path("folder", name)) == stem
