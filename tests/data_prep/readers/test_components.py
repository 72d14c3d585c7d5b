"""Phase, real and imaginary images are told from magnitudes, and never become training or test slices."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from data_prep import InputError, writers
from data_prep.dataset import open_dataset
from data_prep.readers import read_scans
from tests import helpers
from tests.data_prep.readers import samples


def used(folder):
    """Each scan's file, and its label in that file."""
    entries = open_dataset(folder, ("test",), {"size": 32}).splits["test"].entries
    return {"/".join([Path(entry.origin).name.split(".")[0], *entry.name.split("/")[2:]]) for entry in entries}


@pytest.mark.parametrize(
    ("name", "sidecar", "component"),
    [
        ("sub-01_part-phase_T1w", None, "phase"),
        ("sub-01_echo-1_part-imag_MEGRE", None, "imaginary"),
        ("sub-01_phasediff", None, "phase"),
        ("sub-01_part-mag_T1w", None, ""),
        ("arterial_phase", None, ""),
        ("gre_e2_ph", '{"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND", "PHASE"]}', "phase"),
        ("gre", '{"ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"]}', ""),
        ("gre", "[1, 2]", ""),
        ("gre", "notes", ""),
    ],
)
def test_a_nifti_file_is_known_by_its_bids_name_or_sidecar(tmp_path, name, sidecar, component):
    path = helpers.write_volume(tmp_path / f"{name}.nii.gz", helpers.head())
    if sidecar:
        (tmp_path / f"{name}.json").write_text(sidecar)
    assert samples.read(path).component == component
    helpers.write_volume(tmp_path / "other.nii", helpers.head(1))
    assert used(tmp_path) == ({"other"} if component else {"other", name})


def test_a_dicom_phase_series_is_left_out(tmp_path):
    samples.write_dicom(tmp_path / "b", samples.phantom(2), series=4, ImageType=["ORIGINAL", "PRIMARY", "P"])
    with pytest.raises(InputError, match="no magnitude slices"):
        used(tmp_path)
    samples.write_dicom(tmp_path / "a", samples.phantom(2) + 1, series=3)
    assert len(used(tmp_path)) == 1


def test_a_par_file_gives_one_scan_for_each_component(tmp_path):
    par = Path(nibabel.__file__).parent / "tests/data/T1_3echo_mag_real_imag_phase.PAR"
    with par.open() as file:
        rows = nibabel.parrec.parse_PAR_header(file)[1]
    stored = np.zeros((len(rows), *rows["recon resolution"][0]), "<u2")
    stored[rows["index in REC file"]] = 1000 + 100 * rows["image_type_mr"][:, None, None]
    shutil.copy(par, tmp_path / "a.PAR")
    stored.tofile(tmp_path / "a.REC")
    scans = {scan.label: scan for scan in read_scans(tmp_path / "a.PAR")}
    assert len(scans) == 4
    for kind, label in enumerate(("magnitude", "real", "imaginary", "phase")):
        row = rows[rows["image_type_mr"] == kind][0]
        assert scans[label].frames == 3
        np.testing.assert_allclose(
            scans[label].images, (1000 + 100 * kind) * row["rescale slope"] + row["rescale intercept"], rtol=1e-5
        )
    assert used(tmp_path) == {"a/magnitude"}
    writers.write_images(tmp_path / "out.nii", scans["magnitude"].images, scans["magnitude"], "")
    assert nibabel.load(tmp_path / "out.nii").shape == (*nibabel.load(tmp_path / "a.PAR").shape[:3], 3)
