"""Setting up a process for TensorFlow."""

import ctypes
import gc
import importlib
import logging
import os
import platform
import shutil
import sys

import numpy as np

from data_prep import command

log = logging.getLogger(__name__)
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
# For audio, galleries and tables, TensorFlow and Keras import any of these that is installed: a third of their time.
_EXTRAS = ("scipy.signal", "scipy.sparse", "matplotlib", "pandas", "sklearn", "jax")


def reuse_freed_memory() -> None:
    """By default glibc returns each large tensor's pages to the system, and every step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def avoid_slow_convolutions() -> None:
    """Without AVX-512, oneDNN convolves a single image with its reference code, hundreds of times as slowly.

    TensorFlow would turn it on for every x86 processor under Windows, and under Linux for those with AVX-VNNI.
    """
    if "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("not found", ()):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def _import_quietly() -> None:
    """TensorFlow's libraries print as they load, before they read TF_CPP_MIN_LOG_LEVEL."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
        finally:
            os.dup2(stderr.fileno(), 2)


def note_unused_gpu() -> None:
    """A quiet TensorFlow hides the reason why CUDA did not load, and goes on with the CPU."""
    wanted = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    if wanted and not importlib.import_module("tensorflow").config.list_physical_devices("GPU"):
        log.info(
            "Note: NVIDIA's driver is installed but TensorFlow finds no GPU, so this runs on the CPU. "
            "Install the [gpu] extra; TF_CPP_MIN_LOG_LEVEL=0 shows CUDA's error."
        )


def import_tensorflow() -> None:
    """Imports TensorFlow, unless the program already has: quietly, and taking GPU memory only as it is needed.

    In one of our commands, tunes the memory management too. TF_CPP_MIN_LOG_LEVEL=0 shows all that TensorFlow prints.
    """
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    avoid_slow_convolutions()
    if command.running:
        reuse_freed_memory()
        gc.disable()  # the import makes many lasting objects, which the collector would search again and again
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        with command.without(*_EXTRAS):
            _import_quietly()
    if command.running:
        gc.freeze()
        gc.enable()
    note_unused_gpu()
