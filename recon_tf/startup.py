"""Importing TensorFlow without its start-up messages."""

import importlib
import os
import sys


def import_tensorflow() -> None:
    """Imports TensorFlow. Its libraries print as they load, before they read TF_CPP_MIN_LOG_LEVEL; this honours it."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        return
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
        finally:
            os.dup2(stderr.fileno(), 2)
