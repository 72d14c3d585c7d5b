"""Drawing training examples in NumPy."""

import numpy as np


def pick_window(weights: np.ndarray, length: int, rng: np.random.Generator) -> int:
    """The start of a run of `length` positions, drawn mostly where `weights` (a profile of the signal) is large."""
    if length >= len(weights):
        return 0
    chance = np.convolve(weights.astype(np.float64), np.ones(length), "valid")
    chance += 0.05 * chance.max() + 1e-12
    return int(rng.choice(len(chance), p=chance / chance.sum()))


def stack(examples: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Examples to a float32 batch."""
    return {key: np.stack([example[key] for example in examples]).astype(np.float32) for key in examples[0]}
