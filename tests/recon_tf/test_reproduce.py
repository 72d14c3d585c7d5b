import csv
import shutil

import pytest

from data_prep import InputError
from data_prep.dataset import open_dataset
from data_prep.people import pseudonym
from recon_tf.evaluation import published
from recon_tf.runs.record import read_record
from tests import helpers

COMMAND = "recon_tf.reproduce"


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for seed in range(3):
        helpers.write_volume(folder / f"{seed}.nii", helpers.head(seed, (24, 32, 24)))
    return folder


def table(folder):
    return list(csv.DictReader((folder / "table.csv").read_text().splitlines()))


def test_the_grids_are_the_papers():
    sara, vigu = (published.grid(paper, None, None, None) for paper in ("sara_gan", "vigu"))
    assert (len(sara), len({cell.run_name for cell in sara}), len(vigu)) == (84, 36, 16)
    assert published.Cell("sara_gan", "gauss2d_30", "40", "45.3533", "0.9949") in sara
    with pytest.raises(InputError, match="this paper has gauss1d_30, radial_10"):
        published.grid("vigu", None, "spiral_10", None)


def test_sara_gan_survives_a_kill_and_fills_every_cell(heads, tmp_path):
    flags = ["--paper=sara_gan", "--data_dir", heads, "--output_dir", tmp_path, "--models=sara_gan,ra_gan"]
    flags += ["--masks=gauss2d_30", *helpers.TINY_FLAGS, "--max_steps=14", "--max_slices=2", "--val_slices=2"]
    process = helpers.start(COMMAND, *flags)
    helpers.wait_for_step(process, tmp_path / "runs/sara_gan_gauss2d_30", 1)
    process.kill()
    process.communicate()
    assert "Resuming" in helpers.call(COMMAND, *flags)
    rows = {(row["model"], row["noise, dB"]): row for row in table(tmp_path)}
    assert set(rows) == {
        ("ra_gan", ""),
        *((model, noise) for model in ("zero_filled", "sara_gan") for noise in ("", "30", "40")),
    }
    assert rows["sara_gan", "30"]["published PSNR"] == "43.0708"
    assert all(15 < float(row["PSNR"].split()[0]) < 40 for row in rows.values())
    assert rows["zero_filled", "30"]["PSNR"] != rows["zero_filled", ""]["PSNR"]


@pytest.mark.exhaustive
def test_vigu_lists_its_runs_fills_fid_and_skips_finished_work(heads, tmp_path):
    flags = ["--paper=vigu", "--data_dir", heads, "--output_dir", tmp_path, "--models=npidd_gan", "--masks=radial_10"]
    flags += [*helpers.TINY_FLAGS, "--max_steps=1", "--max_slices=2", "--val_slices=2", "--adversarial_weight=0"]
    helpers.call(COMMAND, *flags, "--list_runs")
    module, flagfile = (tmp_path / "runs.txt").read_text().split()
    assert helpers.run(module, "--flagfile", flagfile)[::2] == (0, "")
    assert "sagittal" in (tmp_path / "runs/npidd_gan_radial_10/slices.csv").read_text()
    assert "Epoch" not in helpers.call(COMMAND, *flags)
    assert [(row["model"], row["published FID"], float(row["FID"]) > 0) for row in table(tmp_path)] == [
        ("zero_filled", "319.45", True),
        ("npidd_gan", "82.86", True),
    ]


def test_people_whom_the_first_weights_learned_from_are_not_scored(people, sara_run, tmp_path):
    data = tmp_path / "scans"
    for seed, split in enumerate(("train", "val", "test"), 10):
        helpers.write_volume(data / split / f"new{seed}.nii", helpers.head(seed))
    seen = read_record(sara_run).seen_scans
    known = next(e for e in open_dataset(people, ("test",)).splits["test"].entries if e.digest in seen)
    shutil.copy(known.origin, data / "test")
    flags = ["--paper=sara_gan", "--data_dir", data, "--output_dir", tmp_path, "--models=sara_gan", "--plane=axial"]
    flags += ["--masks=gauss1d_30", *helpers.TINY_FLAGS, "--max_steps=1", "--adversarial_weight=0"]
    assert helpers.call(COMMAND, *flags, "--init_from", sara_run).count("Left out of the test") == 1
    rows = csv.DictReader((tmp_path / "reports/gauss1d_30/slices.csv").read_text().splitlines())
    assert {row["person"] for row in rows} == {pseudonym("new12")}
