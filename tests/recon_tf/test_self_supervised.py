"""Training on undersampled scans: what is stored, what is withheld, and whole runs."""

import dataclasses
import json

import numpy as np
import pytest

from data_prep import InputError, withholding
from data_prep.dataset import open_dataset, prepare_dataset
from data_prep.fourier import ifftc, rss
from data_prep.mask_source import MaskSource
from data_prep.measurement import measure
from data_prep.readers import ReadOptions, read_scans
from data_prep.slicing import Slicing
from recon_tf import registry
from recon_tf.cascade import examples
from recon_tf.cascade.learner import Phase
from recon_tf.evaluation import withheld
from recon_tf.methods.base import ZeroFilled
from recon_tf.runs import checkpoint
from recon_tf.training import cluster, job, loop
from tests import helpers
from tests.data_prep.readers import samples

ROW, COLUMN = np.mgrid[-16:16, -16:16]
LINES = (COLUMN % 2 == 0) | (abs(COLUMN) < 4)
POINTS = (np.random.default_rng(0).random(ROW.shape) < 0.4) | ((abs(ROW) < 4) & (abs(COLUMN) < 4))
FLAGS = {"model": "cascade", "tiny": True, "batch_size": 4, "strip_rows": 8}


def kspace(seed=0):
    full = samples.fft(samples.coil_images(helpers.head(seed, (32, 32, 2)).T))
    return np.complex64(full + helpers.random_complex(full.shape, seed))


def write(folder, *masks):
    folder.mkdir()
    for seed, mask in enumerate(masks):
        samples.write_h5(folder / f"person{seed}.h5", {"acquisition": "AXT1"}, kspace=kspace(seed) * mask)
    return folder


def opened(folder):
    return open_dataset(folder, slicing={"size": 32}, undersampled=True)


@pytest.fixture(scope="module")
def learner_of():
    network = registry.build_network(registry.new_record("cascade", tiny=True))
    return lambda slices: registry.get_recipe("cascade").learner(network, job._settings(FLAGS), slices, MaskSource())


@pytest.mark.parametrize(
    ("mask", "readout"), [(LINES, 0), (LINES.T, 1), (LINES & (ROW > -10), 0), (POINTS, None)], ids=lambda _: ""
)
def test_whole_readouts_are_withheld_and_never_the_acs(mask, readout):
    given = withholding.withhold(measure(kspace()[0], mask), 0.25, np.random.default_rng(0), lines=True)
    gone = mask & ~given.mask
    assert 0.1 < gone.sum() / mask.sum() < 0.26
    assert not gone[13:20, 13:20].any()
    assert not given.kspace[:, ~given.mask].any()
    assert readout is None or not (gone.any(readout) & given.mask.any(readout)).any()


def test_one_scan_trains_on_many_splits_and_never_on_its_validation_samples(tmp_path, learner_of):
    splits = opened(write(tmp_path / "in", LINES)).splits
    assert [len(split) for split in splits.values()] == [2, 2, 0]
    val, learner = splits["val"], learner_of(splits["train"])
    learner.settings = dataclasses.replace(learner.settings, augment=False)
    allowed = [withholding.for_scoring(val, n, val.measurement(n)).mask[0] for n in range(2)]
    assert all((LINES[0] & ~one).any() for one in allowed)
    batches = [learner.draw(step, range(4)) for step in range(6)]
    for seen in np.concatenate([batch["kspace"].any((1, 2, 4)) for batch in batches]):
        assert any((seen == one).all() for one in allowed)
    assert len({mask.tobytes() for batch in batches for mask in batch["mask"]}) > 6


def test_replicas_draw_the_same_examples_from_mixed_data(tmp_path, learner_of):
    folder = write(tmp_path / "in", LINES.T, True)
    learner = learner_of(opened(folder).splits["train"])
    assert {learner.phase(step) for step in range(12)} == {Phase.GRID, Phase.WITHHELD}
    for step in (step for step in range(12) if learner.phase(step) is Phase.WITHHELD):
        whole, halves = learner.draw(step, range(4)), [learner.draw(step, range(n, n + 2)) for n in (0, 2)]
        np.testing.assert_array_equal(whole["kspace"], np.concatenate([half["kspace"] for half in halves]))
        known = whole["kspace"].any((1, 4))
        assert (known == known[:, :1]).all()
        assert 0.05 < 1 - whole["mask"].sum() / known.sum() < 0.4


def test_a_strip_is_a_part_of_the_same_scan():
    full = kspace()[0]
    example = examples.from_undersampled(measure(full, LINES), "columns", 8, np.random.default_rng(0), False)
    strip, image = rss(ifftc(example["kspace"] @ [1, 1j])), rss(ifftc(full * LINES))
    assert min(abs(strip - image[n : n + 8] / image.max()).max() for n in range(25)) < 1e-5


def test_the_score_on_withheld_samples_by_hand(tmp_path):
    val = opened(write(tmp_path / "in", LINES)).splits["val"]
    whole = val.measurement(0)
    gone = LINES & ~withholding.for_scoring(val, 0, whole).mask
    power = (abs(whole.kspace) ** 2).sum(0)
    wanted = power[gone].mean() * (gone | ~LINES).sum() / power.sum()
    assert withheld.scores(ZeroFilled(), val, 0)[0] == pytest.approx(wanted, rel=1e-3)


def test_prepared_data_keeps_a_reference_scan_and_is_no_reference(tmp_path, monkeypatch):
    folder = write(tmp_path / "in", *[COLUMN % 2 == 0] * 3)
    with pytest.raises(InputError, match=r"person0\.h5.*coil maps are unknown"):
        opened(folder)
    calibration = kspace() * (abs(COLUMN) < 6)
    monkeypatch.setattr(
        "data_prep.readers.read_scans",
        lambda *given: [dataclasses.replace(*read_scans(*given), calibration=calibration)],
    )
    prepare_dataset(folder, tmp_path / "out", Slicing(size=32), ReadOptions())
    test = opened(tmp_path / "out").splits["test"]
    stored = test.measurement(1)
    np.testing.assert_array_equal(stored.mask, COLUMN % 2 == 0)
    samples.assert_close(stored.calibration / abs(stored.calibration).max(), calibration[1] / abs(calibration[1]).max())
    with pytest.raises(InputError, match="cannot serve as a reference"):
        open_dataset(tmp_path / "out", ("test",))


@pytest.mark.parametrize(
    ("flags", "masks", "message"),
    [
        ({}, helpers.MASK, "already undersampled"),
        ({"magnitudes": True}, MaskSource(), "cannot serve as a reference"),
        ({"model": "cascade_magnitude"}, MaskSource(), "cannot serve as a reference"),
    ],
)
def test_what_needs_a_full_scan_is_refused(tmp_path, flags, masks, message):
    with pytest.raises(InputError, match=message):
        job.train(FLAGS | flags | {"data_dir": write(tmp_path / "in", LINES), "run_dir": tmp_path / "run"}, masks)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("masks", "step"), [([LINES], 0), ([True] * 3, 20)], ids=["withheld", "references"])
def test_a_narrow_win_on_withheld_samples_keeps_the_starting_weights(tmp_path, learner_of, masks, step):
    splits = opened(write(tmp_path / "in", *masks)).splits
    record, team = registry.new_record("cascade", tiny=True), cluster.join("auto")
    trainer = loop.Trainer(learner_of(splits["train"]), splits["val"], tmp_path, record, team)
    trainer._history.write, kept = lambda rows: None, []
    for trainer.position.step, nmse in ((0, 0.1), (20, 0.099), (40, 0.09), (60, 0.0899)):
        trainer._record(nmse, 30.0)
        trainer._publish()
        kept.append(checkpoint.load_notes(tmp_path / checkpoint.BEST)["step"])
    assert kept == [0, step, 40, 60]


def test_one_scan_is_enough_and_the_report_says_what_it_lacks(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("recon_tf.deployment.formats.export_model", lambda model, folder: None)
    flags = FLAGS | {"data_dir": write(tmp_path / "in", LINES), "run_dir": tmp_path / "run", "epochs": 2}
    with caplog.at_level("INFO"):
        run = job.train(flags, MaskSource(), {"size": 32})
    assert "self-supervised" in caplog.text
    assert "no independent test" in (run / "report.html").read_text()
    summary, history = json.loads((run / "summary.json").read_text()), checkpoint.load_notes(run / checkpoint.STATE)
    assert (summary["self_supervised"], summary["independent_test"]) == (True, False)
    best = min(row["val_nmse"] for row in history["history"])
    assert summary["models"]["cascade"]["withheld_nmse"] == pytest.approx(best, rel=0.01)
    assert history["history"][1]["log_withheld_error"] < history["history"][0]["log_withheld_error"]
    assert best < summary["models"]["zero_filled"]["withheld_nmse"]


@pytest.mark.exhaustive
def test_mixed_data_resumes_and_trains_alike_on_two_replicas(tmp_path, monkeypatch):
    dataset = opened(write(tmp_path / "in", LINES, True))
    flags = FLAGS | {"data_dir": tmp_path / "in", "epochs": 1}
    job.fit(flags | {"run_dir": tmp_path / "one", "max_steps": 6}, MaskSource(), dataset)
    for steps in (3, 6):
        job.fit(
            flags | {"run_dir": tmp_path / "two", "max_steps": steps, "strategy": "mirrored"}, MaskSource(), dataset
        )
    one, two = (checkpoint.load_notes(tmp_path / name / checkpoint.STATE)["history"][-1] for name in ("one", "two"))
    assert two["val_nmse"] == pytest.approx(one["val_nmse"], rel=1e-3)
