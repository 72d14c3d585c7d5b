"""Trained networks behind the `Reconstructor` interface. Keras is imported only once there is a network."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.mask_source import MaskSource, mask_digest
from data_prep.masks import keeps_columns
from data_prep.measurement import Measurement
from recon_tf.methods.base import Reconstructor, Solution, as_pairs, by_mask, conform, with_borrowed_phase, zero_filled
from recon_tf.methods.mask_fit import misfit
from recon_tf.physics.coils import mix_coils, principal_coils
from recon_tf.runs import checkpoint
from recon_tf.runs.record import MaskRecord, RunRecord

MOST_COILS = 16  # more are compressed to this many
_MANY_WEIGHTS = 50_000_000  # reading them is much of the cost, so they are halved


class Trained(Reconstructor):
    """A network with its run record. While `training`, its weights may change, and it tries any mask."""

    #: The names of an export's inputs, in order.
    export_inputs: tuple[str, ...]
    #: The `training` argument under which the network's graph has known sizes, so that its cost can be counted.
    _counted_as_training = False

    def __init__(self, network: Any, record: RunRecord, training: bool = False) -> None:
        from recon_tf.methods.serving import Server

        self.network, self.record, self.name = network, record, record.model
        self.server = Server(network, self._forward, fixed=not training, halved=network.count_params() > _MANY_WEIGHTS)
        self.needs_calibration &= not training

    def expect(self, slices: float) -> None:
        """Many slices repay a graph."""
        self.server.expected = max(self.server.expected, slices)

    def _misfit(self, trained: MaskRecord, mask: np.ndarray, region: np.ndarray, source: MaskSource | None) -> str:
        return misfit(trained, checkpoint.trained_mask(self.folder) if self.folder else None, mask, region, source)

    def fitting(self, measurements: Iterable[Measurement], source: MaskSource | None = None) -> Iterator[Measurement]:
        """The measurements, refusing one with another kind or rate of mask than the model was trained for."""
        trained = self.record.mask
        for one in measurements:
            if trained and one.kspace.any() and (how := self._misfit(trained, one.mask, one.region, source)):
                raise InputError(
                    f"{self.name} was trained for {trained.name} and this mask {how}, so it may do worse than "
                    "zero-filling; use cascade, train for this mask, or insist with --any_mask"
                )
            yield one

    def other_mask(self, mask: np.ndarray, source: MaskSource | None = None) -> str:
        """The name and size of the model's mask, if this is not it or, after `--random_masks`, one of its kind."""
        trained, drawn = self.record.mask, self.record.settings.get("random_masks")
        if not trained or trained.digest == mask_digest(mask):
            return ""
        if drawn and not self._misfit(trained, mask, np.ones_like(mask), source):
            return ""
        return f"{trained.name}, {trained.shape[0]}x{trained.shape[1]}"

    def caveats(self, mask: np.ndarray, measured: bool, source: MaskSource | None = None) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        found, trained = [], self.record.mask
        if trained and self.other_mask(mask, source):
            size = "x".join(map(str, trained.shape))
            found.append(f"was trained for one {size} mask ({trained.name}); this one differs, so expect worse images")
        if measured and self.record.real_images:
            found.append("was trained on real-valued images, with no phase or coils; cascade suits measured k-space")
        return found

    def cost(self) -> dict[str, float]:
        """The network's `parameters`, and its `gmacs` for one 256x256 slice."""
        from recon_tf.evaluation import cost

        macs = cost.count_macs(self.network, [one.shape for one in self.blank_inputs(256)], self._counted_as_training)
        return {"parameters": cost.count_parameters(self.network), "gmacs": macs / 1e9}

    @staticmethod
    @abc.abstractmethod
    def blank_inputs(size: int) -> list[np.ndarray]:
        """The network's arguments for one empty square slice."""

    @abc.abstractmethod
    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that this model's export takes, for masked k-space."""

    @abc.abstractmethod
    def serve(self, **inputs: Any) -> Any:
        """What an export computes: `(slice, row, column, 1)` magnitudes in the input's units."""

    @abc.abstractmethod
    def _forward(self, **inputs: Any) -> Any:
        """What the server computes."""


class ImageModel(Trained):
    """One of the papers' models, which see only the zero-filled magnitude."""

    export_inputs = ("image",)
    magnitude_only, needs_calibration = True, False

    @staticmethod
    def blank_inputs(size: int) -> list[np.ndarray]:
        """An image."""
        return [np.zeros((1, size, size, 1), np.float32)]

    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """The zero-filled image."""
        return {"image": zero_filled(kspace)[..., None]}

    def serve(self, **inputs: Any) -> Any:
        """The network sees each slice scaled to the record's `input_peak`."""
        from keras import ops

        scale = ops.max(inputs["image"], axis=(1, 2, 3), keepdims=True) / self.record.input_peak
        return ops.relu(self.network(ops.divide_no_nan(inputs["image"], scale), training=False)) * scale

    _forward = serve

    def refine(self, images: np.ndarray) -> np.ndarray:
        """Reconstructs `(slice, row, column)` magnitudes that are already zero-filled."""
        return self.server({"image": images[..., None].astype(np.float32)})[..., 0]

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        return with_borrowed_phase(batch, self.refine(zero_filled(np.stack([one.kspace for one in batch]))))


class KspaceModel(Trained):
    """A cascade. Its network's `coil_images` takes k-space, masks, calibration data, maps and `denoise`."""

    export_inputs = ("kspace", "mask")
    _counted_as_training = True  # the same layers, without the branch that turns the input

    @property
    def takes_maps(self) -> bool:  # type: ignore[override]
        """Unless it is for real-valued images."""
        return not self.record.real_images

    takes_trajectories = takes_maps  # type: ignore[assignment]

    @staticmethod
    def blank_inputs(size: int) -> list[np.ndarray]:
        """One coil's k-space, and a mask."""
        return [np.zeros((1, 1, size, size, 2), np.float32), np.ones((1, 1, size, size), np.float32)]

    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """k-space and its mask."""
        return {"kspace": as_pairs(kspace), "mask": mask.astype(np.float32)}

    def serve(self, **inputs: Any) -> Any:
        """One mask serves every slice."""
        return self.network(inputs["kspace"], inputs["mask"][None, None], training=False)

    def _forward(self, **inputs: Any) -> Any:
        from keras import ops

        return ops.stack(self.network.coil_images(inputs.pop("kspace"), inputs.pop("masks"), **inputs), axis=-1)

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        if self.record.real_images and not all(one.real for one in batch):
            raise InputError(
                f"{self.name} holds only for k-space simulated from magnitude images, "
                "and this has phase or several coils; use cascade"
            )
        bases = [principal_coils(one.kspace, MOST_COILS) if len(one.kspace) > MOST_COILS else None for one in batch]
        inputs = {
            name: as_pairs(
                np.stack([mix_coils(basis, getattr(one, name)) for one, basis in zip(batch, bases, strict=True)])
            )
            for name in ("kspace", "calibration", "maps")
            if getattr(batch[0], name) is not None
        }
        inputs["masks"] = np.stack([one.mask for one in batch])[:, None].astype(np.float32)
        if kernels := [one.samples.trajectory.kernel for one in batch if one.samples]:
            inputs["kernels"] = np.stack(kernels)[:, None]
        solutions, lines = [], not kernels and (keeps_columns(inputs["masks"]) or keeps_columns(inputs["masks"].mT))
        for one, basis, pairs in zip(batch, bases, self.server(inputs, denoise=denoise, lines=lines), strict=True):
            coil_images = mix_coils(None if basis is None else basis.conj().T, pairs.view(np.complex64)[..., 0])
            if basis is not None or one.samples or not one.region.all():
                conform(coil_images, one, denoise)
            if self.record.real_images:  # a magnitude image has no negative values
                coil_images = np.maximum(coil_images.real, 0).astype(np.complex64)
            solutions.append(Solution(one, coil_images, one.maps))
        return solutions


class KspaceToImage(KspaceModel):
    """A user's network, which takes what a cascade's export takes and gives only magnitudes."""

    magnitude_only, needs_calibration, takes_maps, takes_trajectories = True, False, False, False
    _counted_as_training = False

    def _forward(self, **inputs: Any) -> Any:
        return self.serve(**inputs)

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        images = [self.server(self.served_inputs(*run))[..., 0] for run in by_mask(batch)]
        return with_borrowed_phase(batch, np.concatenate(images))
