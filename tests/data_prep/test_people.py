"""Who a model has seen, and that no name travels."""

import csv
import re
import shutil

import numpy as np
import pytest

from data_prep import InputError, people
from data_prep.dataset import SAMPLE, open_dataset
from recon_tf.evaluation.scoring import unseen
from recon_tf.runs import checkpoint
from recon_tf.runs.record import read_record
from tests import helpers
from tests.data_prep.readers import samples

NAMES = ("Jane Doe", "John Roe", "Zo\udceb Poe")


def write(folder, where, seed):
    """A volume at a path, or a DICOM series at `path:ID`."""
    path, _, patient = where.partition(":")
    if patient:
        samples.write_dicom(folder / path, helpers.head(seed).T, series=seed + 1, PatientID=patient)
    else:
        helpers.write_volume(folder / path, helpers.head(seed))


def opened(folder, **slicing):
    return open_dataset(folder, ("test",), {"size": 32} | slicing).splits["test"]


def is_left_out(tmp_path, learned, later, inside="", cohorts=(None, None)):
    for seed, where in enumerate(learned):
        write(tmp_path / "first", where, seed)
    write(tmp_path / "later", later, 9)
    entries = opened(tmp_path / "first", cohort=cohorts[0]).entries
    try:
        unseen(opened(tmp_path / "later" / inside, cohort=cohorts[1]), {"mine": people.remembered(entries, entries)})
    except InputError as error:
        assert re.search(r"train or validate mine: (sub|person)-\w+ \(.*later", str(error))
        return True
    return False


@pytest.mark.parametrize(
    ("learned", "later", "inside", "same"),
    [
        (["sub-01/ses-1/t1.nii"], "SUB-01_ses-2_T2w.nii", "", True),
        (["sub-01/ses-1/t1.nii"], "sub-01/ses-2/t1.nii", "sub-01/ses-2", True),
        (["sub-01/ses-1/t1.nii"], "sub-010/ses-1/t1.nii", "", False),
        (["Jane/t1.nii"], "jane/t2.nii", "", True),
        (["Jane/t1.nii"], "Jane/t2.nii", "Jane", True),
        (["Jane/t1.nii"], "John/t1.nii", "", False),
        (["1/2/t1.nii"], "2/1/t1.nii", "", False),
        (["a:471"], "b:471", "", True),
        (["a:471"], "a:472", "", False),
        (["sub-01:471"], "b:471", "", True),
        (["Jane:471"], "Jane/t1.nii", "", True),
        (["Jane/t1.nii"], "Jane:471", "", True),
        (["sub-01:anonymous", "sub-02:anonymous"], "sub-03:anonymous", "", False),
    ],
)
def test_a_person_is_known_again_from_another_visit_or_file(tmp_path, learned, later, inside, same):
    assert is_left_out(tmp_path, learned, later, inside) == same


@pytest.mark.parametrize(
    ("cohorts", "same"), [((None, "b"), False), (("a", "b"), False), (("a", "A"), True), (("a", None), True)]
)
def test_only_a_named_cohort_makes_a_label_someone_elses(tmp_path, cohorts, same):
    assert is_left_out(tmp_path, ["sub-01.nii"], "sub-01.nii", cohorts=cohorts) == same


def test_pseudonyms_never_change():
    assert people.pseudonym("jane doe") == "person-04147dd4c8be"


@pytest.mark.parametrize("model", checkpoint.shipped_models())
def test_shipped_models_know_the_samples_people_under_any_name(model, tmp_path):
    for split in ("train", "val", "test"):
        shutil.copy(next((SAMPLE / split).iterdir()), tmp_path / f"{split}.nii.gz")
    helpers.write_volume(tmp_path / "t1_msljub-long01.nii", helpers.head())
    kept = unseen(opened(tmp_path), {model: read_record(checkpoint.find_model(model)).seen})
    assert {entry.origin for entry in kept.entries} == {str(tmp_path / "test.nii.gz")}


def test_reconstruct_does_not_score_a_person_whom_the_model_knows(sara_run, dataset, tmp_path):
    flags = ["recon_tf.reconstruct", "--model", sara_run, "--mask=gauss1d", "--rate=30", "--output", tmp_path]
    for split in ("val", "test"):
        log = helpers.call(*flags, "--input", dataset.splits[split].entries[0].origin)
        assert ("SSIM" in log, "Not scored" in log) == (split == "test", split == "val")


def test_names_are_only_in_the_key(tmp_path):
    for seed, name in enumerate(NAMES):
        kspace = np.complex64(samples.fft(samples.coil_images(helpers.head(seed).T)))
        (tmp_path / "scans" / name).mkdir(parents=True)
        samples.write_h5(tmp_path / "scans" / name / f"{name}.h5", kspace=kspace)
    helpers.call("data_prep.prepare", "--input", tmp_path / "scans", "--output", tmp_path / "prepared")
    flags = ["--model=zero_filled", "--mask=gauss1d", "--rate=30", "--output_dir", tmp_path / "report"]
    assert "TMPDIR" in helpers.call("recon_tf.evaluate", "--data_dir", tmp_path / "scans", *flags)
    named = {path.name for path in tmp_path.glob("[pr]*/**/*.*") if re.search(rb"(?i)jane |john ", path.read_bytes())}
    assert not named
    keys = [tmp_path / f"{name}_pseudonym_key.csv" for name in ("prepared", "report")]
    assert keys[0].read_bytes() == keys[1].read_bytes()
    assert keys[0].stat().st_mode & 0o077 == 0
    key = {row["scan"]: row["file"] for row in csv.DictReader(keys[0].read_text(errors="surrogateescape").splitlines())}
    scored = {row["scan"] for row in csv.DictReader((tmp_path / "report/slices.csv").read_text().splitlines())}
    assert sorted(key[scan] for scan in scored) == [str(tmp_path / "scans" / name / f"{name}.h5") for name in NAMES]
