"""The one rule for outputs, in every command that writes."""

import errno
import itertools
import os
import random
import shutil
import signal
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest

from data_prep import InputError, command, files, readers
from data_prep.ledger import LEDGER
from data_prep.mask_source import MaskSource
from recon_tf.deployment import formats
from recon_tf.training import job
from tests import helpers
from tests.data_prep.readers import samples

MASK = ["--mask_file=in/.mask.npy"]
TRAINING = [*helpers.TINY_FLAGS, "--data_dir=in", "--max_steps=1", "--adversarial_weight=0", "--val_slices=1"]
ONE_SCAN = ["recon_tf.reconstruct", "--model=zero_filled", "--input=in/person0.nii.gz"]
#: Each command with its input in `in`; {} is the output folder.
COMMANDS = {
    "prepare": ["data_prep.prepare", "--input=in", "--size=32", "--output={}"],
    "folder": ["recon_tf.reconstruct", "--input=in", "--output={}"],
    "series folder": ["recon_tf.reconstruct", "--input=in", "--format=dcm", "--output={}"],
    "nifti": [*ONE_SCAN, "--output={}/person0.nii.gz"],
    "over the mask": [*ONE_SCAN, *MASK, "--output={}/.mask.npy"],
    "series": [*ONE_SCAN, "--output={}/scan.dcm"],
    "maps": ["recon_tf.reconstruct", "--input=in/.raw.h5", "--output={}/a.cfl", "--save_maps={}/.raw.h5"],
    "graphs": ["vigu_tf.graphs", "--model=in/.run", "--input=in/person0.nii.gz", "--output={}/graphs.png"],
    "evaluate": ["recon_tf.evaluate", "--model=zero_filled", "--data_dir=in", "--size=32", *MASK, "--output_dir={}"],
    "export": ["recon_tf.export", "--model=in/.run", "--output={}"],
    "train": ["train", "--model=cascade_magnitude", *TRAINING, *MASK, "--run_dir={}"],
    "list": ["recon_tf.reproduce", "--paper=vigu", *TRAINING, "--plane=axial", "--list_runs", "--output_dir={}"],
    "reproduce": [
        *("recon_tf.reproduce", "--paper=sara_gan", "--models=sara_gan", "--masks=gauss1d_10"),
        *(*TRAINING, "--plane=axial", "--max_slices=1", "--output_dir={}"),
    ],
}
SLOW = ("export", "train", "reproduce")
LONE_FILES = ("nifti", "over the mask", "series", "maps", "graphs")
PLACES = {"same": "in", "inside": "in/out", "around": ".", "linked to the input": "link", "linked elsewhere": "link"}
PLACES |= {"existing": "out", "colliding": "out", "linked files": "out"}


def call(module, *flags):
    if module != "train":
        return helpers.call(module, *flags)
    settings, mask, slicing, reading = command.parse_flags("", job.FLAGS, flags)
    return job.train(settings, MaskSource(**mask), slicing, reading)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.fixture
def _quick(monkeypatch):
    """Stands in for the slow sums, which other tests check. Every file is still written where it would be."""

    def save(_, folder):
        for name in formats.FILES["saved_model"]:
            if not name.endswith("/"):
                files.write_text(folder / name, "export")

    monkeypatch.setitem(formats.FORMATS, "saved_model", (save, lambda _: None))
    monkeypatch.setattr(formats, "_check", lambda *_: None)
    monkeypatch.setattr("recon_tf.training.loop.steps", lambda *_: ({"loss": 1.0} for _ in itertools.count()))
    monkeypatch.setattr("recon_tf.methods.trained.Trained.cost", lambda _: {})
    monkeypatch.setattr("recon_tf.training.loop.Trainer._score", lambda *_: (0.1, 20.0))
    monkeypatch.setattr("vigu_tf.graphs._draw", lambda *_: b"figure")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"figure"))
    for name in ("stacked", "pdf"):
        monkeypatch.setattr(f"recon_tf.evaluation.figures.{name}", lambda _: b"figure")


@pytest.fixture(scope="module")
def inputs(people, tmp_path_factory):
    """Three people; and, hidden from a search for scans, a mask, k-space and a run."""
    folder = shutil.copytree(people, tmp_path_factory.mktemp("inputs") / "in")
    np.save(folder / ".mask.npy", helpers.MASK.for_shape((32, 32)))
    samples.write_h5(folder / ".raw.h5", kspace=np.complex64(samples.fft(samples.coil_images(samples.phantom(1)))))
    shutil.copytree(helpers.ROOT / "tests/stored/version1/run", folder / ".run")
    return folder


def arrange(place, written, rng):
    """Makes the output folder, with a stranger's files or links under some of the names that will be `written`."""
    output = Path(PLACES[place])
    if place.startswith("linked") and place != "linked files":
        Path("disk").mkdir()
        output.symlink_to("in" if place == "linked to the input" else "disk")
    output.mkdir(exist_ok=True)
    (output / "notes.txt").write_text("mine")
    for name in rng.sample(written, rng.randint(1, len(written))) if place in ("colliding", "linked files") else ():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        if place == "colliding":
            (output / name).write_text("mine")
        else:
            (output / name).symlink_to(Path(rng.choice(["in/person0.nii.gz", "in/.mask.npy"])).absolute())
    return output


@pytest.mark.usefixtures("_quick")
@pytest.mark.parametrize("name", COMMANDS)
def test_no_byte_changes_that_the_command_did_not_write(name, inputs, tmp_path, monkeypatch):
    rng, successes = random.Random(name), 0

    def start_in(folder):
        monkeypatch.chdir(shutil.copytree(inputs, folder / "in").parent)
        return folder

    def succeeds(output, *more):
        try:
            call(*(flag.format(output) for flag in COMMANDS[name]), *more)
        except InputError as error:
            assert ".partial" not in str(error)
            return False
        return True

    clean = start_in(tmp_path / "clean") / "out"
    assert succeeds("out")
    written = sorted(path.relative_to(clean) for path in contents(clean) if path.name != LEDGER)
    for number, (place, overwrite) in enumerate(itertools.product(PLACES, (False, True))):
        if name in SLOW and overwrite != (place in ("same", "linked to the input", "linked files")):
            continue
        top, flags = start_in(tmp_path / str(number)), ["--overwrite"] * overwrite
        output = arrange(place, written, rng)
        before, folder = contents(top), (output.is_symlink(), output.stat().st_ino)
        done = succeeds(output, *flags)
        after = contents(top)
        allowed = {files.real(output) / path for path in written if overwrite and place == "colliding"}
        assert {path for path in before if after.get(path) != before[path]} <= allowed, (place, overwrite)
        assert (output.is_symlink(), output.stat().st_ino) == folder
        assert not list(top.rglob(".partial*"))
        assert done or place not in ("existing", "linked elsewhere", "inside", "around"), (place, overwrite)
        repeatable = place in ("same", "inside") if name in SLOW else place != "colliding"
        if done and repeatable and (overwrite or name not in LONE_FILES):
            assert succeeds(output, *flags), (place, overwrite)
            assert {path for path in contents(top) if "events" not in path.name} <= set(after), (place, overwrite)
        successes += done
    assert successes >= 4


def reconstruct(source, output, *flags):
    return helpers.call("recon_tf.reconstruct", "--input", source, "--output", output, *flags)


def test_each_input_has_its_own_result_whatever_names_collide(tmp_path):
    for level, name in enumerate(("a.nii", "a.nii.gz", "a_nii.nii", "A.nii", "study_series2.nii"), 1):
        helpers.write_volume(tmp_path / "in" / name, np.full((8, 8, 2), level))
    for series in (1, 2):
        samples.write_dicom(tmp_path / "in/study", np.full((2, 8, 8), 10 * series), first=10 * series, series=series)
    for _ in range(2):
        reconstruct(tmp_path / "in", tmp_path / "out", "--format=npy")
        results = list((tmp_path / "out").glob("*.npy"))
        assert len({path.name.lower() for path in results}) == len({np.load(path).max() for path in results}) == 7


def test_another_scans_result_is_not_taken_for_this_ones(tmp_path):
    first, second = (helpers.write_volume(tmp_path / f"{seed}/t1.nii", helpers.head(seed)) for seed in (1, 2))
    reconstruct(first, tmp_path / "out")
    with pytest.raises(InputError, match="1 of 1 inputs failed"):
        reconstruct(second, tmp_path / "out")
    assert "Kept" in reconstruct(shutil.move(first, tmp_path / "t1.nii"), tmp_path / "out")
    samples.assert_close(nibabel.load(tmp_path / "out/t1.nii.gz").get_fdata(), helpers.head(1))


def test_results_are_inputs_only_when_they_are_asked_for(people, tmp_path):
    folder = shutil.copytree(people, tmp_path / "in")
    reconstruct(folder, folder / "out")
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    assert [path.name for path in readers.find_scans(copy)] == sorted(os.listdir(people))
    assert len(readers.find_scans(folder / "out")) == 3


@pytest.mark.parametrize("source", ["series.dcm", "series.dcm/slice000001.dcm", "links"])
def test_a_series_is_never_written_over_itself(people, tmp_path, source):
    reconstruct(people / "person0.nii.gz", series := tmp_path / "series.dcm")
    shutil.copytree(series, tmp_path / "links", copy_function=os.symlink)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        reconstruct(tmp_path / source, series, "--overwrite")
    assert contents(tmp_path) == before


def test_an_inputs_sidecar_is_an_input(tmp_path):
    source = helpers.write_volume(tmp_path / "a.nii", helpers.head())
    for _ in range(2):
        reconstruct(source, tmp_path / "a.nii.gz", "--overwrite")
    (tmp_path / "a.json").write_text('{"EchoTime": 0.01}')
    with pytest.raises(InputError, match=r"a\.json is an input"):
        reconstruct(source, tmp_path / "a.nii.gz", "--overwrite")


def test_two_jobs_share_a_folder_but_never_an_output(people, tmp_path):
    with files.scratch(tmp_path, "person0.npy"):
        reconstruct(people / "person1.nii.gz", tmp_path, "--format=npy")
        with pytest.raises(InputError, match=r"another process is writing .*person0\.npy"):
            reconstruct(people / "person0.nii.gz", tmp_path / "person0.npy", "--overwrite")
    with files.scratch(tmp_path), pytest.raises(InputError, match="another process"):
        helpers.call("data_prep.prepare", "--input", people, "--output", tmp_path)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_job_leaves_no_hidden_scans(tmp_path, number):
    source, output = helpers.write_people(tmp_path / "in", 300), tmp_path / "out"
    process = helpers.start("data_prep.prepare", "--input", source, "--output", output)
    while not any(path.stat().st_size for path in output.glob(".partial*/*/slices.bin")):
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(number)
    assert process.communicate()[1] == ""
    assert output.exists() == (number == signal.SIGKILL)
    reconstruct(source / "person0.nii.gz", output / "other.npy")
    assert os.listdir(output) == ["other.npy"]


def test_a_signal_inside_a_constructor_stops_quietly(tmp_path):
    (tmp_path / "half.py").write_text(
        "import signal\nfrom data_prep import command\n"
        "class Half:\n"
        "    def __init__(self): signal.raise_signal(signal.SIGTERM); self.mode = 1\n"
        "    def __del__(self): self.mode\n"
        "command.run('', Half)"
    )
    path = f"{helpers.ROOT}{os.pathsep}{tmp_path}"
    assert helpers.run("half", PYTHONPATH=path) == (128 + signal.SIGTERM, "", "")


def test_a_full_disk_is_named_however_the_library_puts_it(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    for free, error in (
        (0, RuntimeError("900 requested and 0 written")),
        (2**40, OSError(errno.ENOSPC, "No space left")),
    ):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: usage._replace(free=free))
        with pytest.raises(InputError, match=f"{tmp_path}: No space left"), files.staged(tmp_path / "a"):
            raise error
    assert not os.listdir(tmp_path)
