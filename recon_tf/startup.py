"""Setting up a process for TensorFlow."""

import ctypes
import importlib
import os
import platform
import sys

from data_prep import command

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _reuse_freed_memory() -> None:
    """By default glibc returns each large tensor's pages to the system, and every step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def import_tensorflow() -> None:
    """Imports TensorFlow quietly, unless the program already has. In one of our commands, tunes the allocator too.

    TensorFlow's libraries print as they load, before they read TF_CPP_MIN_LOG_LEVEL; set it to 0 to see everything.
    """
    if "tensorflow" in sys.modules:
        return
    if command.running:
        _reuse_freed_memory()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
        finally:
            os.dup2(stderr.fileno(), 2)
