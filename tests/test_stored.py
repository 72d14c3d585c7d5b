"""What users stored under each released format version opens whole. Never regenerate these folders."""

import shutil

import numpy as np
import pytest

from data_prep import command
from data_prep.dataset import open_dataset
from recon_tf import load
from recon_tf.evaluation import cases, metrics
from recon_tf.runs import checkpoint
from recon_tf.training import job
from tests import helpers

VERSIONS = sorted((helpers.ROOT / "tests/stored").iterdir())


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)
def test_a_run_scores_as_it_did_and_resumes(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    slices, model = open_dataset("prepared").splits["val"], load("run")
    batch = [cases.make_case(slices, n, helpers.MASK) for n in range(len(slices))]
    np.testing.assert_array_equal(batch[0].mask, checkpoint.trained_mask(stored / "run"))
    errors = [metrics.nmse(case.reference, x) for case, x in zip(batch, cases.solve(model, batch), strict=True)]
    assert np.mean(errors) == pytest.approx(checkpoint.load_notes(stored / "run" / checkpoint.BEST)["val_nmse"], 1e-4)

    flags, *_ = command.parse_flags("", job.FLAGS, ["--flagfile=run/flags.txt", "--max_steps=3"])
    folder = job.fit(flags, helpers.MASK, open_dataset("prepared"))
    assert helpers.stored(folder / checkpoint.STATE)["discriminator_optimizer/0"] == 3
    assert job.fit(flags, helpers.MASK, open_dataset("prepared")) == folder  # with its own discriminator, each time
    assert [row["step"] for row in checkpoint.load_notes(folder / checkpoint.STATE)["history"]] == [2, 3]
