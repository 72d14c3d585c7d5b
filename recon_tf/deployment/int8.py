"""An OpenVINO export with 8-bit convolutions, calibrated on real slices and kept only if its images stay as good."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import files
from data_prep.dataset import Dataset
from data_prep.errors import InputError
from data_prep.fourier import center_fit
from data_prep.mask_source import MaskSource
from recon_tf.deployment import formats
from recon_tf.evaluation import cases, metrics
from recon_tf.methods.trained import Trained
from recon_tf.registry import get_recipe
from recon_tf.runs import checkpoint

log = logging.getLogger(__name__)
_SLICES, _MOST_LOSS_DB = 16, 0.1


def _cases(model: Trained, dataset: Dataset, split: str) -> list[cases.Case]:
    """Slices under the model's own mask, or gauss1d 30% if it serves all."""
    masks = cases.USUAL_MASK
    if model.folder and model.record.mask:
        masks = MaskSource(mask_file=model.folder / checkpoint.MASK)
    slices = get_recipe(model.record.model).splits(dataset, model.record.real_images)[split].spread(_SLICES)
    return [cases.make_case(slices, n, masks) for n in range(len(slices))]


def _inputs(model: Trained, case: cases.Case) -> dict[str, np.ndarray]:
    return model.served_inputs((case.kspace * case.mask)[None], case.mask)


def _left_in_float(graph: Any) -> dict[str, list[str]]:
    """All but convolutions, and those from or to the image itself: 8 bits there cost most, and save little work."""
    convolutions = [one for one in graph.get_ops() if "Convolution" in one.get_type_name()]
    others = {one.get_type_name() for one in graph.get_ops()} - {one.get_type_name() for one in convolutions}
    ends = [one for one in convolutions if 1 in list(one.input(1).get_partial_shape().get_min_shape())[:2]]
    return {
        "types": sorted(others - {"Constant", "Parameter", "Result"}),
        "names": [one.get_friendly_name() for one in ends],
    }


def export_int8(model: Trained, dataset: Dataset, folder: Path) -> None:
    """Calibrates on the train split, and compares with the model on the val split."""
    graph = formats.as_openvino(model)
    nncf = formats.import_extra("nncf", "openvino")
    nncf.disable_logging()
    graph = nncf.quantize(
        graph,
        nncf.Dataset([_inputs(model, case) for case in _cases(model, dataset, "train")]),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=_SLICES,
        ignored_scope=nncf.Scope(**_left_in_float(graph), validate=False),
    )
    with files.staged(folder) as scratch:
        formats.write_openvino(graph, scratch)
        run, losses = formats.open_export(scratch, "openvino"), []
        for case in _cases(model, dataset, "val"):
            image = center_fit(run(_inputs(model, case))[0, ..., 0], case.reference.shape)
            losses.append(
                metrics.psnr(case.reference, cases.solve(model, [case])[0]) - metrics.psnr(case.reference, image)
            )
        if not (loss := np.mean(losses)) < _MOST_LOSS_DB:
            raise InputError(f"int8 would cost this model {loss:.2f} dB, so nothing was written; leave out --int8")
    log.info("int8 changes the PSNR of %d validation slices by %+.2f dB.", len(losses), -loss)
