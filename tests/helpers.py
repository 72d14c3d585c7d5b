"""Small scans, tiny runs and commands, for any test."""

import contextlib
import importlib
import io
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest

from data_prep import command
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.runs import checkpoint

ROOT = Path(__file__).parents[1]
SIZE = 32
MASK = MaskSource("gauss1d", 30)
TINY = {"tiny": True, "batch_size": 2, "discriminator_width": 1, "perceptual_weight": 0, "learning_rate": 1e-3}
TINY_FLAGS = [*(f"--{name}={value}" for name, value in TINY.items()), f"--size={SIZE}"]


def models(*quick, others=registry.MODELS):
    """Test parameters: some models, and the others only with `pytest -m exhaustive`."""
    return [*quick, *(pytest.param(name, marks=pytest.mark.exhaustive) for name in others if name not in quick)]


def learner_of(name, dataset, masks=MASK, **flags):
    """The untrained learner of a model: a tiny one, unless the flags say otherwise."""
    from recon_tf.training import cluster, stepper
    from recon_tf.training.settings import Settings

    recipe = registry.get_recipe(name)
    settings = Settings(**recipe.defaults | TINY | flags)
    slices, record = recipe.splits(dataset, settings.magnitudes)["train"], registry.new_record(name, settings.tiny)
    return stepper.make_learner(record, settings, slices, masks, cluster.join(settings.strategy))


def head(seed=0, shape=(32, 32, 4)):
    """An elliptical cylinder with texture, as an RAS array."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[:2]), indexing="ij")
    rng = np.random.default_rng(seed)
    blobs = sum(np.hypot(x - a, y - b) < 0.25 for a, b in rng.uniform(-0.5, 0.5, (4, 2)))
    return ((np.hypot(x / 0.7, y / 0.85) < 1) * (100 + 30 * blobs))[..., None] * rng.uniform(0.9, 1.1, shape)


def write_volume(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    array = array if np.iscomplexobj(array) else np.float32(array)
    nibabel.Nifti1Image(array, np.eye(4) if affine is None else affine).to_filename(path)
    return path


def write_people(folder, count=3):
    for number in range(count):
        write_volume(folder / f"person{number}.nii.gz", head(number))
    return folder


def random_complex(shape, seed=0):
    return np.complex64(np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j])


def numpy_fft(array):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(array, (-2, -1)), norm="ortho"), (-2, -1))


def start(module, *flags, **environment):
    """Starts a command as users do."""
    arguments = [sys.executable, "-m", module, *map(str, flags)]
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    variables.pop("TF_CPP_MIN_LOG_LEVEL", None)
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=variables)


def run(module, *flags, **environment):
    """A command's exit status, output and errors."""
    process = start(module, *flags, **environment)
    output, errors = process.communicate(timeout=600)
    return process.returncode, output, errors


def wait_for_step(process, folder, step):
    deadline, state = time.monotonic() + 300, folder / checkpoint.STATE
    while not state.exists() or checkpoint.load_notes(state)["step"] < step:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return checkpoint.load_notes(state)["step"]


def stored(path):
    with checkpoint.open_arrays(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def one_line_error(module, *flags, **environment):
    status, _, errors = run(module, *flags, **environment)
    assert status == 1
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1, errors
    return errors


def call(module, *flags):
    """Runs a command's `main` in this process, which spares importing TensorFlow again. Returns what it logged."""
    module = importlib.import_module(module)
    handler, root = logging.StreamHandler(io.StringIO()), logging.getLogger()
    with contextlib.ExitStack() as undo:
        undo.callback(root.setLevel, root.level)
        undo.callback(root.removeHandler, handler)
        root.addHandler(handler)
        root.setLevel(logging.INFO)
        module.main(*command.parse_flags("", module.FLAGS, list(map(str, flags))))
    return handler.stream.getvalue()


def compile_latex(body, folder, points=10):
    """Sets `body` in a bare article, and fails on any error, overfull box or missing character."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (folder / "paper.tex").write_text(
        f"\\documentclass[{points}pt]{{article}}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=folder, capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace").splitlines()
    assert not [line for line in log if line.startswith(("!", "Overfull", "Missing character")) or "too large" in line]
    assert done.returncode == 0
