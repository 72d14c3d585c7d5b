"""The flags of the three train commands."""

import dataclasses
from pathlib import Path

from data_prep.command import check_options, option

SCHEDULES = ("paper", "decay")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")
STRATEGIES = ("auto", "mirrored", "multi_worker")
# These may change when a run is resumed: they say when to stop, where things are, or how to use the hardware.
CHANGEABLE = (
    *("epochs", "max_steps", "max_minutes", "data_dir", "run_dir", "vgg_weights", "plugin"),
    *("strategy", "micro_batches", "recompute", "xla", "overwrite"),
)
_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.6


def decay_rate(step: int, progress: float) -> float:
    """Warm-up, a plateau, then a straight line to zero over the last 60% of the schedule."""
    return max(0.0, min(1.0, (step + 1) / _WARM_UP_STEPS, (1 - progress) / _DECAY_SHARE))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that shapes a run besides its mask and data. Each model's recipe supplies the missing defaults."""

    model: str = option("The model to train.", "")
    plugin: str | None = option("Your Python file or module that calls recon_tf.register.", None)
    data_dir: Path | None = option(
        "Scans, or the output of prepare. Without it: the sample, on a short schedule.", None
    )
    run_dir: Path | None = option("Where the run is kept and resumed; by default checkpoints/<model and mask>.", None)
    epochs: int | None = option("Length of the schedule, in passes over the training slices.", None, least=1)
    max_steps: int | None = option(
        "Stop at this step. The schedule is unchanged, so the run can go on later.", None, least=1
    )
    max_minutes: float | None = option(
        "Training time over all restarts. A decay uses all of it, unless --epochs is given.", None, least=0.01
    )
    batch_size: int = option("Slices or strips per step, over all replicas.", 0, least=1)
    strip_rows: int = option("Train on strips of this many rows; 0 is whole slices.", 0, least=0)
    learning_rate: float = option("Peak learning rate. A discriminator's keeps its ratio to it.", 0.0, least=0)
    schedule: str = option("The paper's rate schedule, or warm-up and linear decay.", "", choices=SCHEDULES)
    augment: bool = option("Augment the training slices.", True)
    magnitudes: bool = option("Simulate from measured scans' magnitude images, as the papers do.", False)
    random_masks: bool = option("Give each example a new mask of the given kind, as fastMRI does.", False)
    adversarial_weight: float = option("Weight of a GAN's adversarial loss; 0 skips the discriminator.", 1.0, least=0)
    perceptual_weight: float = option("Weight of the papers' VGG16 loss; 0 skips it.", 0.0025, least=0)
    discriminator_width: int = option("Channels of the discriminator's first layer.", 64, least=1)
    discriminator_norm: bool = option("Give SARA-GAN's discriminator batch norm, as DAGAN's has.", False)
    vgg_weights: Path | None = option("model.safetensors of timm/vgg16.tv_in1k, for machines with no network.", None)
    init_from: str | None = option("Start from a run's or shipped model's weights, at a tenth of the rate.", None)
    val_slices: int | None = option("Validate on this many slices, evenly spread; by default on all.", None, least=1)
    precision: str = option("Of the networks' arithmetic; auto is bfloat16 on recent GPUs.", "auto", choices=PRECISIONS)
    strategy: str = option("auto uses every GPU, and every worker of TF_CONFIG or srun.", "auto", choices=STRATEGIES)
    micro_batches: int = option("To save memory, add up a step's gradients over this many parts.", 1, least=1)
    recompute: bool = option("To save memory, compute each block again in the backward pass.", False)
    xla: bool | None = option("Compile the train step with XLA; by default only on a single GPU.", None)
    tiny: bool = option("Use a miniature network, to try a pipeline in seconds.", False)
    seed: int = option("Seed of the initial weights, the order of slices and the augmentation.", 0, least=0)
    overwrite: bool = option("Replace files in the output folder that this command did not write.", False)

    def __post_init__(self) -> None:
        check_options(self)
