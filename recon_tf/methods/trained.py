"""Trained networks behind the `Reconstructor` interface."""

import abc
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import compress_coils
from data_prep.mask_source import mask_digest
from recon_tf.methods.base import Reconstructor, as_pairs, is_real_image, zero_filled
from recon_tf.runs import checkpoint
from recon_tf.startup import import_tensorflow

MOST_COILS = 12  # more are compressed to this many
_MANY_WEIGHTS = 50_000_000  # reading them costs as much as several slices, so such a network takes more slices a call


class Trained(Reconstructor):
    """A network with its run record. See `serving.Server` for `fixed`."""

    def __init__(self, network: Any, record: dict[str, Any], fixed: bool = True) -> None:
        from recon_tf.methods import serving

        self.network, self.record = network, record
        self.server = serving.Server(network, record["input_peak"], fixed)
        self.batch_samples *= 4 if network.count_params() > _MANY_WEIGHTS else 1

    def caveats(self, mask: np.ndarray, measured: bool) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        found, trained = [], self.record["mask"]
        if trained and trained["digest"] != mask_digest(mask):
            size = "x".join(map(str, trained["shape"]))
            found.append(
                f"was trained for one {size} mask ({trained['name']}); this one differs, so expect worse images"
            )
        if measured and self.record["real_images"]:
            found.append("was trained on real-valued images, with no phase or coils; cascade suits measured k-space")
        return found

    def cost(self) -> dict[str, float]:
        """The network's `parameters`, and its `gmacs` for one 256x256 slice."""
        from recon_tf.evaluation import cost

        macs = cost.count_macs(self.network, takes_kspace=self.record["input_peak"] is None)
        return {"parameters": cost.count_parameters(self.network), "gmacs": macs / 1e9}

    @abc.abstractmethod
    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that this model's export takes, for masked k-space."""

    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self.server(*self.served_inputs(kspace, mask).values())


class ImageModel(Trained):
    """One of the papers' models, which see only the zero-filled magnitude."""

    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """The zero-filled image."""
        return {"image": zero_filled(kspace)[..., None]}

    def refine(self, images: np.ndarray) -> np.ndarray:
        """Reconstructs `(slice, row, column)` magnitudes that are already zero-filled."""
        return np.stack([self.server(image[None, ..., None].astype(np.float32))[0] for image in images])


class KspaceModel(Trained):
    """A cascade."""

    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """k-space and its mask."""
        if self.record["real_images"] and not is_real_image(kspace, mask):
            raise InputError(
                f"{self.record['model']} holds only for k-space simulated from magnitude images, "
                "and this has phase or several coils; use cascade"
            )
        return {"kspace": as_pairs(compress_coils(kspace, MOST_COILS)), "mask": mask.astype(np.float32)}

    def estimate(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The network's coil images, before the measured samples are put back."""
        return self.network.estimate(as_pairs(kspace), mask.astype(np.float32)[None, None]).to_array()


def wrap(network: Any, record: dict[str, Any], fixed: bool = True) -> Trained:
    """The reconstructor for a built network."""
    return (KspaceModel if record["input_peak"] is None else ImageModel)(network, record, fixed)


def load_trained(model: str | Path) -> Trained:
    """Loads a run folder or a shipped model by name."""
    folder = checkpoint.find_model(model)
    record = checkpoint.read_record(folder)
    import_tensorflow()
    from recon_tf.methods import serving

    loaded = wrap(serving.load_network(folder), record)
    loaded.folder = folder
    return loaded
