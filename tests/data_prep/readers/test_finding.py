import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_prep.readers import find_scans, read_scans, scan_stem
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import refusal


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


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["P12345.7"], "ge_to_ismrmrd"),
        (["raw_001.data", "raw_001.list"], "philips_to_ismrmrd"),
        (["A.RAW", "A.LAB", "A.SIN"], "philips_to_ismrmrd"),
        (["fid", "acqp", "method"], "bruker_to_ismrmrd"),
        (["rawdata.job0"], "Bruker"),
        (["fid", "procpar"], "Varian"),
        (["head.nrrd"], "NIfTI"),
        (["scan.dat.gz"], "unpack"),
    ],
)
def test_other_formats_are_listed_and_refused_with_their_converter(tmp_path, names, cause):
    for name in (*names, "notes.data"):
        (tmp_path / name).write_text("content")
    assert found(tmp_path) == names[:1]
    assert cause in refusal(tmp_path / names[0])


def test_formats_that_share_a_suffix_with_ours(tmp_path):
    archive = samples.write_h5(tmp_path / "ScanArchive_1.h5", **{"Data/packet": np.ones((9, 9), "u1")})
    assert "ge_to_ismrmrd" in refusal(archive)
    (tmp_path / "new.mrd").write_bytes(b"yardl\x01" + bytes(99))
    assert "version 2" in refusal(tmp_path / "new.mrd")


def test_broken_and_looping_links_are_named(tmp_path):
    for name, target in (("loop.nii", "loop.nii"), ("mount", "absent"), ("notes.txt", "absent")):
        (tmp_path / name).symlink_to(target)
    assert found(tmp_path) == ["loop.nii", "mount"]
    assert all("link" in refusal(path) for path in find_scans(tmp_path))


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_tiff_stack_cut_anywhere_is_listed_and_refused(tmp_path, compression):
    pages = [Image.fromarray(image.astype("u2")) for image in samples.phantom(4, 12, 10)]
    pages[0].save(path := tmp_path / "stack.tif", save_all=True, append_images=pages[1:], compression=compression)
    (tmp_path / "a.nii").touch()
    content = path.read_bytes()
    for length in range(0, len(content) - 40, 7):
        path.write_bytes(content[:length])
        assert found(tmp_path) == ["a.nii", "stack.tif"], length
        refusal(path)


def test_a_tiff_stack_that_lists_fewer_pages_than_it_declares(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "stack.tif", description="ImageJ=1.53\nimages=5\nslices=5\n")
    assert "5 pages" in refusal(tmp_path / "stack.tif")


def test_a_gap_in_numbered_pictures_is_reported(tmp_path, caplog):
    for number in (1, 2, 3, 5):
        Image.new("L", (8, 8)).save(tmp_path / f"slice{number}.png")
    read_scans(tmp_path)
    assert "skip after slice3.png" in caplog.text


def test_every_format_is_read_from_a_latin_1_folder(tmp_path):
    try:
        (folder := tmp_path / os.fsdecode(b"Zo\xeb")).mkdir()
    except OSError, UnicodeError:
        pytest.skip("this file system takes only Unicode names")
    (tmp_path / "plain").mkdir()
    samples.write_every_format(tmp_path / "plain")
    (tmp_path / "plain").replace(folder)
    for path in find_scans(folder):
        samples.assert_close(samples.image_of(path), samples.phantom())
