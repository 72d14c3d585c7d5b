"""Stored weights that lack the cascade's layers for scanner data: those of format 1, and of `cascade_magnitude`.

These layers start with no effect, so such a file loads into the other variables and leaves them as they are.
"""

import collections
import re
from collections.abc import Mapping
from typing import Any

_SCAN_LAYER = re.compile(r"cascade[/_](stage\d+[/_])?scan_")
_OPTIMIZER_SLOT = re.compile(r"(\w+_optimizer/)\d+")
Shapes = dict[str, tuple[int, ...]]


def _without_scan_layers(variables: Mapping[str, Any]) -> dict[str, Any]:
    """An optimiser's variables are stored by number, so those that remain close up."""
    kept, counts = {}, collections.Counter[str]()
    for name, variable in variables.items():
        if _SCAN_LAYER.search(variable.path):
            continue
        if slot := _OPTIMIZER_SLOT.fullmatch(name):
            name = f"{slot[1]}{counts[slot[1]]}"
            counts[slot[1]] += 1
        kept[name] = variable
    return kept


def matched(variables: Mapping[str, Any], stored: Shapes) -> tuple[Mapping[str, Any], Shapes]:
    """The variables under their stored names, and the stored shapes, less any scan layers that only one side has."""
    plain = {name: shape for name, shape in stored.items() if "scan_" not in name}
    if len(plain) == len(stored):
        return _without_scan_layers(variables), stored
    return variables, stored if any("scan_" in name for name in variables) else plain
