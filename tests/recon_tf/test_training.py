"""The shared trainer, through SARA-GAN."""

import csv
import functools
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import recon_tf
from data_prep import InputError, files, make_mask
from data_prep.dataset import open_dataset
from data_prep.mask_source import MaskSource
from data_prep.people import pseudonym
from recon_tf import registry
from recon_tf.runs import checkpoint
from recon_tf.training import job
from recon_tf.training.settings import Settings
from sara_gan_tf.learner import SaraGanLearner
from tests import helpers

TRAIN, MASK_FLAGS = "sara_gan_tf.train", ["--mask", "gauss1d", "--rate", "30"]
LOAD_WITH_TENSORFLOW_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["recon_tf", "sara_gan_tf", "data_prep"]))
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
np.save(sys.argv[2], model.signatures["serving_default"](image=np.load(sys.argv[2]))["image"])
"""


def history(folder):
    return list(csv.DictReader((folder / "history.csv").read_text().splitlines()))


def test_the_command_survives_signals_then_scores_and_exports(people, tmp_path):
    folder = tmp_path / "run"
    flags = [*MASK_FLAGS, *helpers.TINY_FLAGS, "--data_dir", people, "--run_dir", folder, "--epochs", 10_000]
    step = 0
    for number in (signal.SIGKILL, signal.SIGTERM):
        process = helpers.start(TRAIN, *flags)
        step = helpers.wait_for_step(process, folder, step + 2)
        process.send_signal(number)
        output, errors = process.communicate(timeout=60)
        assert not errors
    assert (process.returncode, "Resuming" in output) == (143, True)
    step = checkpoint.load_notes(folder / checkpoint.STATE)["step"]
    assert f"Stopped and saved at step {step}" in output

    status, output, errors = helpers.run(TRAIN, "--flagfile", folder / "flags.txt", "--max_steps", step + 3)
    assert (status, errors) == (0, "")
    steps = [int(row["step"]) for row in history(folder)]
    assert steps == sorted({*range(2, step + 4, 2), step + 3})
    for name in ("report.html", "summary.json", "comparison.png", "convergence.png", "saved_model"):
        assert str(folder / name) in output
        assert (folder / name).exists()
    assert list((folder / "tensorboard").glob("events.*"))
    assert not list(folder.glob(".partial*"))
    assert set(json.loads((folder / "summary.json").read_text())["models"]) == {"zero_filled", "sara_gan"}

    mask = make_mask("gauss1d", 30, (47, 80))
    kspace = helpers.numpy_fft(helpers.head(shape=(80, 47, 3)).T)[:, None] * mask
    np.save(tmp_path / "image.npy", recon_tf.load("zero_filled").reconstruct(kspace, mask)[..., None])
    arguments = [sys.executable, "-c", LOAD_WITH_TENSORFLOW_ALONE, folder / "saved_model", tmp_path / "image.npy"]
    subprocess.run(arguments, check=True, capture_output=True, cwd=tmp_path)
    expected = recon_tf.load(folder).reconstruct(kspace, mask)
    np.testing.assert_allclose(np.load(tmp_path / "image.npy")[..., 0], expected, atol=1e-4 * expected.max())


def test_the_best_weights_have_the_lowest_validation_error(sara_run):
    lowest = min(history(sara_run), key=lambda row: float(row["val_nmse"]))
    assert checkpoint.load_notes(sara_run / checkpoint.BEST)["step"] == int(lowest["step"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "--seed was 0, now 1"),
        ({"masks": MaskSource("gauss1d", 20)}, "the mask was"),
        ({"batch_size": 1}, "--batch_size"),
    ],
)
def test_another_configuration_is_refused(sara_run, fit, change, cause):
    before = {path: path.read_bytes() for path in sara_run.glob("*.*")}
    with pytest.raises(InputError, match=cause):
        fit("sara_gan", sara_run, **change)
    assert {path: path.read_bytes() for path in sara_run.glob("*.*")} == before


def test_other_data_a_foreign_folder_and_a_second_process_are_refused(sara_run, fit, tmp_path):
    other = helpers.write_people(tmp_path / "data", 4)
    flags = helpers.TINY | {"model": "sara_gan", "data_dir": other, "run_dir": sara_run}
    with pytest.raises(InputError, match="fingerprint"):
        job.fit(flags, helpers.MASK, open_dataset(other, slicing={"size": 32}))
    (other / "flags.txt").write_text("mine")
    with pytest.raises(InputError, match=r"flags\.txt already exists"):
        fit("sara_gan", other)
    with files.scratch(sara_run), pytest.raises(InputError, match="another process"):
        fit("sara_gan", sara_run)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_weights(sara_run, fit, tmp_path, monkeypatch):
    folder = shutil.copytree(sara_run, tmp_path / "run")
    monkeypatch.setattr("sara_gan_tf.losses.PIXEL_WEIGHT", float("nan"))
    with pytest.raises(InputError, match="pixel loss is nan at step 5; the best weights so far are kept"):
        fit("sara_gan", folder, max_steps=9)
    for name in (checkpoint.BEST, checkpoint.STATE):
        assert (folder / name).read_bytes() == (sara_run / name).read_bytes()


@pytest.mark.parametrize("precision", [pytest.param("bfloat16", marks=pytest.mark.exhaustive), "float16"])
def test_mixed_precision_with_all_four_losses_from_earlier_weights(sara_run, fit, tmp_path, precision):
    flags = {"init_from": str(sara_run), "precision": precision, "perceptual_weight": 0.0025, "learning_rate": 0.0}
    _, row = history(fit("sara_gan", tmp_path, max_steps=1, **flags))
    assert all(0 < float(row[name]) < np.inf for name in ("pixel", "frequency", "perceptual", "adversarial"))
    assert float(row["val_nmse"]) == pytest.approx(
        checkpoint.load_notes(sara_run / checkpoint.BEST)["val_nmse"], rel=0.01
    )
    before, after = (helpers.stored(folder / checkpoint.BEST) for folder in (sara_run, tmp_path))
    learned = [name for name in before if name.endswith(("kernel", "bias", "gamma", "beta", "gain"))]
    assert len(learned) > 20
    assert all((before[name] == after[name]).all() for name in learned)


def test_a_fine_tuned_run_is_never_tested_on_the_people_of_its_first_weights(sara_run, dataset, tmp_path):
    known = int(dataset.splits["train"].entries[0].origin.removesuffix(".nii.gz")[-1])
    for split, seed in (("train", 7), ("val", 8), ("test", known)):
        helpers.write_volume(tmp_path / f"data/{split}/head{seed}.nii.gz", helpers.head(seed))
    flags = helpers.TINY | {"model": "sara_gan", "data_dir": tmp_path / "data", "run_dir": tmp_path / "run"}
    flags |= {"init_from": str(shutil.copytree(sara_run, tmp_path / "first")), "max_steps": 1, "adversarial_weight": 0}
    train = functools.partial(job.train, flags, helpers.MASK, {"size": helpers.SIZE})
    with pytest.raises(InputError, match="all of the test people were used to train or validate"):
        train()
    assert not (tmp_path / "run").exists()
    helpers.write_volume(tmp_path / "data/test/head9.nii.gz", helpers.head(9))
    train()
    shutil.rmtree(tmp_path / "first")
    rows = csv.DictReader((train() / "slices.csv").read_text().splitlines())
    assert {row["person"] for row in rows} == {pseudonym("head9")}


def test_epochs_differ_cover_every_slice_and_repeat_between_runs(dataset):
    recipe, slices = registry.get_recipe("sara_gan"), dataset.splits["train"]
    network = registry.build_network(registry.new_record("sara_gan", tiny=True))
    settings = Settings(**recipe.defaults | helpers.TINY | {"batch_size": 4, "adversarial_weight": 0})
    first, again, second = (
        SaraGanLearner(network, settings, slices, helpers.MASK).draw(n, range(4)) for n in (0, 0, 1)
    )
    assert all((first[key] == again[key]).all() for key in first)
    assert not np.isin(first["affine"], second["affine"]).any()
    assert {image.tobytes() for image in second["image"]} == {slices[n].tobytes() for n in range(4)}


def spoil(folder, fault):
    if fault == "empty":
        folder.mkdir()
        return
    helpers.write_people(folder, 1 if fault == "single" else 3)
    path = folder / "person0.nii.gz"
    if fault == "truncated":
        path.write_bytes(path.read_bytes()[:2000])
    if fault == "nan":
        helpers.write_volume(path, helpers.head() * np.nan)


@pytest.mark.parametrize(
    ("fault", "cause"), [("empty", "holds no scans"), ("truncated", "person0"), ("nan", "NaN"), ("single", "1 person")]
)
def test_bad_data_gives_one_line(tmp_path, fault, cause):
    spoil(tmp_path / "data", fault)
    assert cause in helpers.one_line_error(
        TRAIN, *MASK_FLAGS, "--data_dir", tmp_path / "data", "--run_dir", tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()


def test_a_bad_rate_mask_or_vgg_gives_one_line(people, tmp_path):
    flags = ["--data_dir", people, "--run_dir", tmp_path / "run", "--tiny"]
    np.save(tmp_path / "mask.npy", make_mask("gauss2d", 30, (16, 256)))
    assert "from 1 to 100" in helpers.one_line_error(TRAIN, "--mask=gauss1d", "--rate=0", *flags)
    assert "16x256 but the slices are 256x256" in helpers.one_line_error(
        TRAIN, "--mask_file", tmp_path / "mask.npy", *flags
    )
    offline = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    assert "--vgg_weights" in helpers.one_line_error(TRAIN, *MASK_FLAGS, *flags, **offline)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", b"{", "damaged"),
        ("run.json", {"format_version": 3}, "newer release"),
        ("run.json", {"model": "os.system"}, "only with the --plugin that registers it"),
        ("run.json", {"network": {"width": 2, "blocks": 1}}, "different network"),
        ("best.safetensors", b"\x80\x04pickle", "not a safetensors file"),
    ],
)
def test_a_damaged_run_names_the_cause(sara_run, tmp_path, name, content, cause):
    folder = shutil.copytree(sara_run, tmp_path / "run")
    if isinstance(content, dict):
        content = json.dumps(json.loads((folder / name).read_text()) | content).encode()
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        recon_tf.load(folder)
