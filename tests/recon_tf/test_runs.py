"""A run is never silently worse: checksums, missing files, fine-tuning, schedules and `flags.txt`."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import recon_tf
from data_prep import InputError, command
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.runs import checkpoint
from recon_tf.runs.record import read_record
from recon_tf.training import job
from tests import helpers


@pytest.fixture
def run(sara_run, tmp_path):
    return shutil.copytree(sara_run, tmp_path / "run")


@pytest.mark.parametrize("model", [*checkpoint.shipped_models(), None])
def test_one_flipped_bit_in_the_weights_is_noticed(model, sara_run, tmp_path):
    content = bytearray((checkpoint.find_model(model or sara_run) / checkpoint.BEST).read_bytes())
    content[-100] ^= 1
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(InputError, match="checksum does not match"):
        checkpoint.restore({}, tmp_path / "weights")


@pytest.mark.parametrize("name", [checkpoint.STATE, checkpoint.RECORD])
def test_a_run_that_lost_a_file_does_not_start_again(run, fit, name):
    (run / name).unlink()
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    with pytest.raises(InputError, match=f"{name} is missing"):
        fit("sara_gan", run, max_steps=4, overwrite=True)
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before


def test_resuming_mends_the_best_weights_and_the_history_and_keeps_the_network(run, sara_run, fit, monkeypatch, caplog):
    (run / checkpoint.BEST).unlink()
    (run / checkpoint.HISTORY).write_text("step;epoch;val_nmse\n2;0,5;0,046\n")
    assert checkpoint.read_history(run) == []
    recipe = registry.get_recipe("sara_gan")
    grown = dataclasses.replace(recipe, tiny={**recipe.tiny, "blocks": 2})
    monkeypatch.setattr(registry, "get_recipe", lambda _: grown)
    fit("sara_gan", run, max_steps=4)
    assert "history.csv has been changed" in caplog.text
    assert "the latest weights take its place" in caplog.text
    assert checkpoint.read_history(run) == checkpoint.read_history(sara_run) != []
    assert recon_tf.load(run).record.network == read_record(sara_run).network


def test_fine_tuning_that_harms_keeps_the_start_says_so_and_repeats_from_its_flags(
    sara_run, tmp_path, monkeypatch, caplog
):
    def harm(learner, *_):
        while True:
            learner.network.last.linear.bias.assign([3.0])
            yield {"loss": 1.0}

    def train(*words):
        flags, mask, slicing, reading = command.parse_flags("", job.FLAGS, list(map(str, words)))
        return job.train(flags, MaskSource(**mask), slicing, reading)

    monkeypatch.setattr("recon_tf.training.loop.steps", harm)
    monkeypatch.setattr("recon_tf.deployment.formats.export_model", lambda *_: None)
    (data := tmp_path / "scans #1").mkdir()
    for seed in range(10, 13):
        np.savez(data / f"{seed}.npz", t1=helpers.head(seed).T, t2=helpers.head().T)
    flags = ["--model=sara_gan", *helpers.TINY_FLAGS, "--mask=gauss1d", "--rate=30", "--max_steps=1", "--variable=t1"]
    run = train(*flags, "--data_dir", data, "--run_dir", tmp_path / "tuned", "--init_from", sara_run)
    before, after = checkpoint.read_history(run)
    assert (before["epoch"], before["val_nmse"] < after["val_nmse"]) == (0, True)
    np.testing.assert_equal(*(helpers.stored(folder / checkpoint.BEST) for folder in (run, sara_run)))
    scores = {name: row["psnr"] for name, row in json.loads((run / "summary.json").read_text())["models"].items()}
    assert scores["sara_gan"] == scores["sara_gan_before_fine_tuning"]
    assert "the starting weights are kept" in caplog.text
    assert set(read_record(sara_run).seen_people) < set(read_record(run).seen_people)

    harmed = train(*flags, "--data_dir", data, "--run_dir", tmp_path / "harmed")
    assert "no better than zero-filling" in caplog.records[-1].message
    again = train("--flagfile", harmed / "flags.txt", "--run_dir", tmp_path / "again")
    records = [read_record(folder) for folder in (harmed, again)]
    assert records[0] == dataclasses.replace(records[1], settings=records[1].settings | {"run_dir": str(harmed)})


@pytest.mark.parametrize(
    ("flags", "steps"), [({}, 60), ({"epochs": 3}, 6), ({"schedule": "paper", "max_minutes": 10}, 8)]
)
def test_a_decay_uses_all_of_its_minutes_unless_epochs_are_given(fit, tmp_path, monkeypatch, flags, steps):
    clock = [0.0]

    def one_second_each(*_):
        while True:
            clock[0] += 1
            yield {"loss": 1.0}

    recipe = registry.get_recipe("sara_gan")
    short = dataclasses.replace(recipe, defaults={**recipe.defaults, "epochs": 4})
    monkeypatch.setattr(registry, "get_recipe", lambda _: short)
    monkeypatch.setattr("recon_tf.training.loop.steps", one_second_each)
    monkeypatch.setattr("recon_tf.training.loop.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr("recon_tf.training.loop.Trainer._score", lambda *_: (1 / clock[0], 20.0))
    monkeypatch.setattr("recon_tf.training.history.History.write", lambda *_: None)
    fit("sara_gan", tmp_path, **{"schedule": "decay", "max_minutes": 1, "adversarial_weight": 0} | flags)
    assert checkpoint.load_notes(tmp_path / checkpoint.STATE)["step"] == steps
