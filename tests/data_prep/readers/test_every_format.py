"""What holds for all formats alike."""

import gzip
import os
import shutil
import subprocess
import sys
import time
import tracemalloc

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.readers import find_scans
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, image_of, read, refusal

FILES = [
    *("a.nii", "a.nii.gz", "a.mgz", "a.tif", "a.npy", "images.npy", "a.npz", "v5.mat", "v73.mat", "a.cfl"),
    *("fastmri.h5", "mrd.h5", "calgary.npy", "calgary.h5"),
]
# What to read, and the file of it to damage.
TARGETS = [
    *((name, name) for name in FILES),
    *(("pair.hdr", "pair.hdr"), ("pair.hdr", "pair.img"), ("a.cfl", "a.hdr")),
    *(("dicom", "dicom/001.dcm"), ("pngs", "pngs/slice10.png")),
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    samples.write_every_format(folder)
    return folder


@pytest.fixture
def copies(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "copies")


@pytest.mark.parametrize("name", [*FILES, "pair.hdr", "pair.img", "a.hdr", "dicom", "pngs"])
def test_one_scan_gives_the_same_image_with_no_flag(originals, name):
    assert_close(image_of(originals / name), samples.phantom())


def test_reading_changes_nothing(copies):
    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in copies.rglob("*")}

    before = state()
    assert len([image_of(path) for path in find_scans(copies)]) == len(FILES) + 3
    assert state() == before


@pytest.mark.parametrize("damage", ["empty", "start", "half", "text", "mislabelled"])
@pytest.mark.parametrize(("name", "part"), TARGETS)
def test_a_bad_file_gives_one_line(copies, name, part, damage, capfd):
    content = (copies / part).read_bytes()
    other = (copies / ("a.tif" if part.endswith(".npy") else "a.npy")).read_bytes()[:3000]
    replacement = {"empty": b"", "start": content[:9], "half": content[: len(content) // 2], "text": b"no scan\n" * 99}
    (copies / part).write_bytes(replacement.get(damage, other))
    assert len(refusal(copies / name)) < len(str(copies)) + 170
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.nii", "a.npy", "a.npz", "a.tif", "dicom/001.dcm"])
@given(changes=st.dictionaries(st.integers(0, 700), st.integers(0, 255), min_size=1, max_size=4))
def test_damaged_headers_give_an_image_or_an_input_error(originals, tmp_path_factory, name, changes):
    content = bytearray((originals / name).read_bytes())
    for position, value in changes.items():
        content[position] = value
    path = tmp_path_factory.getbasetemp() / f"fuzzed{(originals / name).suffix}"
    path.write_bytes(content)
    try:
        assert image_of(path).ndim == 3
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)


def _absurd(folder, name):
    path = folder / name
    if name.startswith("huge.nii"):
        header = nibabel.Nifti1Header()
        header.set_data_shape((30000,) * 3 if name == "huge.nii" else (1500,) * 3)
        content = header.binaryblock + bytes(1000)
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    elif name == "huge.npy":
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": (9999,) * 4})
    elif name == "huge.cfl":
        path.write_bytes(bytes(800))
        path.with_suffix(".hdr").write_text("# Dimensions\n99999 99999 99999 99999\n")
    elif name == "huge.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("kspace", (5000, 64, 4096, 4096), "c8", chunks=(1, 1, 64, 64))
    elif name.endswith(".mrd"):
        side = 65535 if name == "huge.mrd" else 16000
        samples.write_mrd(path, samples.mrd_xml((side, side, 1)), samples.readouts(np.ones((1, 8, 8))))
    else:
        (file,) = samples.write_dicom(folder, samples.phantom(1))
        dataset = pydicom.dcmread(file)
        dataset.Rows, dataset.Columns, dataset.NumberOfFrames = 16000, 16000, 10
        dataset.save_as(path)
    return path


@pytest.mark.parametrize(
    "name", ["huge.nii", "huge.nii.gz", "huge.npy", "huge.cfl", "huge.h5", "huge.mrd", "sparse.mrd", "huge.dcm"]
)
def test_an_absurd_size_is_refused_within_a_second(tmp_path, name):
    path = _absurd(tmp_path, name)
    start = time.process_time()
    assert "declares" in refusal(path)
    assert time.process_time() - start < 1


@pytest.mark.parametrize("name", ["long.h5", "long.npy", "long.cfl", "long.mrd"])
def test_kspace_streams(tmp_path, name):
    path, one = tmp_path / name, samples.fft(samples.coil_images(samples.phantom(1, 256, 16), 8))
    kspace = np.repeat(one, 100, axis=0)
    flags = {"axes": "slice,coil,row,column", "dc": "centre"} if name == "long.npy" else {}
    if name == "long.h5":
        samples.write_h5(path, {"acquisition": "AXT1"}, kspace=kspace)
    elif name == "long.npy":
        np.save(path, kspace)
    elif name == "long.cfl":
        samples.write_cfl(path, kspace.transpose(2, 3, 1, 0).reshape(256, 16, 1, 8, *[1] * 9, 100))
    else:
        rows = [item for index in range(100) for item in samples.readouts(one[0], slice=index)]
        samples.write_mrd(path, samples.mrd_xml((256, 16, 1)), rows)
    scan = read(path, **flags)
    tracemalloc.start()
    part = scan.kspace[98:200]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(part, kspace[98:])
    assert peak < kspace.nbytes / 8


def test_missing_and_unknown_paths(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    assert "no such file" in refusal(tmp_path / "absent.nii")
    assert "no known format" in refusal(tmp_path / "notes.txt")
    assert "not a folder of DICOM" in refusal(tmp_path)


def test_importing_loads_no_format_library():
    code = "import sys, data_prep.readers, data_prep.writers; print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True, text=True)
    assert not {"tensorflow", "keras", "pydicom", "h5py", "ismrmrd", "twixtools"} & set(loaded.stdout.split())


def test_every_real_file_reads(real_data):
    paths = [*find_scans(real_data / "formats"), *find_scans(real_data / "kspace")]
    assert len(paths) == 22
    for path in paths:
        if path.suffix != ".dat":
            assert image_of(path).max() > 0, path
