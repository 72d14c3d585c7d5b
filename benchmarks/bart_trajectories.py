"""`bart pics -t` on samples along a trajectory, tuned on the answer."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import bart
from data_prep.fourier import fftc
from data_prep.masks import Shape

_WEIGHTS = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1)
_CLOSE = 0.5  # dB


@dataclasses.dataclass(frozen=True)
class Setting:
    """Sets of maps, wavelets ("W") or total variation ("T"), a rung of the weights, and whether to give `-p`."""

    sets: int = 1
    penalty: str = "W"
    rung: int = 5
    weighted: bool = True

    @property
    def flags(self) -> str:
        """Those of `pics`. FISTA needs `-e` for its step."""
        return f"-S -i 100 {'-e ' * (self.penalty == 'W')}-R {self.penalty}:3:0:{_WEIGHTS[self.rung]}"

    def __str__(self) -> str:
        return f"-m{self.sets}; {self.flags.split()[-1]}{' -p' * self.weighted}"


@dataclasses.dataclass(frozen=True, eq=False)
class Pics:
    """`(coil, readout, sample)` values at `(readout, sample, 2)` cycles per pixel, on rotated copies of one curve."""

    values: np.ndarray
    points: np.ndarray
    shape: Shape

    @functools.cached_property
    def _inputs(self) -> tuple[np.ndarray, np.ndarray]:
        cycles = (self.points * self.shape).reshape(-1, 2).T
        return np.pad(cycles, ((0, 1), (0, 0)))[None], self.values.reshape(len(self.values), 1, -1)

    def _pattern(self) -> np.ndarray:
        """The root of each sample's share of its ring, which is at most half a cell of the grid."""
        radius = np.linalg.norm(self.points, axis=-1)
        step = np.maximum(np.abs(np.diff(radius, append=radius[:, -2:-1])), 1e-9)
        crossings = len(radius) * (1 if radius[0].argmin() == 0 else 2)
        area = 2 * np.pi * np.maximum(radius, step / 4) * step * np.prod(self.shape) / crossings
        return np.sqrt(np.minimum(2 * area, 1)).reshape(1, 1, -1)

    def maps(self, sets: int) -> np.ndarray:
        """`(set, coil, row, column)`, by `ecalib` from the inverse of `nufft`."""
        if len(self.values) == 1:
            return np.ones((1, 1, *self.shape))
        images = bart.run(f"nufft -i -t -d {self.shape[0]}:{self.shape[1]}:1", *self._inputs)
        return bart.run(f"ecalib -m{sets}", fftc(images)).reshape(-1, len(self.values), *self.shape)

    def coil_images(self, setting: Setting, cache: bool = True) -> np.ndarray:
        """`(coil, row, column)`. Without `cache`, the maps still come from it."""
        maps, pattern = self.maps(setting.sets), [self._pattern()] * setting.weighted
        command = f"pics {setting.flags}{' -p {}' * setting.weighted} -t"
        return (maps * bart.run(command, *pattern, *self._inputs, maps, cache=cache)[:, None]).sum(0)

    def search(self, score: Callable[[np.ndarray], float], start: Setting, widely: bool) -> dict[Setting, float]:
        """Each setting tried for a `score` of coil images, in dB.

        The weight is moved uphill from `start`. Then the other penalty is tried, and if `widely` no `-p`; the
        weight of any that comes close is moved uphill in turn. Last, if `widely`, come two sets of maps.
        """
        scores: dict[Setting, float] = {}

        def scored(setting: Setting) -> float:
            if setting not in scores:
                scores[setting] = float(np.nan_to_num(score(self.coil_images(setting)), nan=-999))
            return scores[setting]

        def climb(setting: Setting) -> None:
            for step in (1, -1):
                while 0 <= (rung := setting.rung + step) < len(_WEIGHTS):
                    if scored(other := dataclasses.replace(setting, rung=rung)) <= scored(setting):
                        break
                    setting = other

        def best(**changes: Any) -> Setting:
            return dataclasses.replace(max(scores, key=scored), **changes)

        climb(start)
        for change in [{"penalty": "T" if start.penalty == "W" else "W"}, *[{"weighted": False}] * widely]:
            if scored(other := best(**change)) > scored(best()) - _CLOSE:
                climb(other)
        if widely and len(self.values) > 1:
            scored(best(sets=2))
        return scores
