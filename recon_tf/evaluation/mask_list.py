"""The mask flags of a command that takes several masks."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

from data_prep.command import option
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.masks import MASK_KINDS

_AMOUNTS = ("rate", "acceleration")


def _like_single(name: str, repeats: bool = True) -> Any:
    field = next(field for field in dataclasses.fields(MaskSource) if field.name == name)
    text = field.metadata["help"] + " Repeats." * repeats
    choices = MASK_KINDS if name == "mask" else ()
    return option(text, () if repeats else field.default, choices=choices, least=field.metadata["least"])


@dataclasses.dataclass(frozen=True)
class MaskList:
    """Each run of `--mask` flags is crossed with the run of rates and accelerations next to it.

    `--mask a --mask b --rate 10 --rate 30` is four masks, and `--mask a --rate 10 --mask b --rate 30` is two.
    """

    mask: tuple[str, ...] = _like_single("mask")
    rate: tuple[float, ...] = _like_single("rate")
    mask_seed: int = _like_single("mask_seed", repeats=False)
    mask_file: tuple[Path, ...] = _like_single("mask_file")
    acceleration: tuple[int, ...] = _like_single("acceleration")
    acs: int | None = _like_single("acs", repeats=False)
    order: tuple[str, ...] = ()

    def _runs(self) -> list[list[dict[str, Any]]]:
        values = {name: iter(getattr(self, name)) for name in ("mask", *_AMOUNTS)}
        given = [{name: next(values[name])} for name in self.order if name in values]
        return [list(run) for _, run in itertools.groupby(given, lambda flag: "mask" in flag)]

    def sources(self) -> list[MaskSource]:
        """The masks in the order given, and then the files."""
        runs, found = self._runs(), []
        if len(runs) > 1 and len(runs) % 2:
            raise InputError(
                "it is unclear which rate or acceleration goes with which --mask; give each --mask and then its own"
            )
        for first in range(0, len(runs), 2):
            pair = sorted(runs[first : first + 2], key=lambda run: "mask" not in run[0])
            for parts in itertools.product(*pair):
                fields = {name: value for part in parts for name, value in part.items()}
                acs = self.acs if "acceleration" in fields else None
                found.append(MaskSource(**fields, acs=acs, mask_seed=self.mask_seed))
        found = list(dict.fromkeys(found + [MaskSource(mask_file=path) for path in self.mask_file]))
        if self.acs is not None and not self.acceleration:
            raise InputError("--acs goes with --acceleration, as in --mask equispaced --acceleration 4 --acs 24")
        if len(set(map(str, found))) < len(found):
            raise InputError("two mask files have one name, which would head two columns; rename one")
        return found or [MaskSource()]
