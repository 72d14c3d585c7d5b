"""Shipping a run's weights."""

import numpy as np
import pytest

from recon_tf.registry import load_trained
from recon_tf.runs import checkpoint
from scripts import keep_run
from tests import helpers


@pytest.mark.parametrize(("allowed_db", "dtype"), [(0.05, np.int8), (-1, np.float16)])
def test_kernels_have_8_bits_for_each_channel_if_that_costs_little(sara_run, tmp_path, monkeypatch, allowed_db, dtype):
    monkeypatch.setattr(keep_run, "RECORDS", tmp_path / "records")
    monkeypatch.setattr(keep_run, "_MOST_COST_DB", allowed_db)
    monkeypatch.setattr(checkpoint, "PRETRAINED", tmp_path / "pretrained")
    keep_run.main({"run_dir": sara_run, "ship_as": "small"})
    stored = helpers.stored(tmp_path / "pretrained/small" / checkpoint.BEST)
    loaded = checkpoint.values(checkpoint.named_weights(load_trained("small").network))
    for name, exact in helpers.stored(sara_run / checkpoint.BEST).items():
        if not name.endswith("kernel"):
            np.testing.assert_array_equal(loaded[name], exact)
            continue
        assert stored[name].dtype == dtype
        inputs = (0, 1, 3) if name.startswith("up") else tuple(range(exact.ndim - 1))
        assert (np.abs(loaded[name] - exact).max(inputs) <= np.abs(exact).max(inputs) / 253).all(), name
    assert checkpoint.trained_mask(tmp_path / "pretrained/small").shape == (32, 32)
