"""The BIDS sidecar beside a volume. It is optional and may be anyone's, so what does not fit is passed over."""

import json
import math
from pathlib import Path
from typing import Any

from data_prep.readers import suffixes
from data_prep.scans import BIDS_DETAILS, Frame


def read(volume: Path) -> dict[str, Any]:
    """Its fields; none if there is no such file."""
    try:
        fields = json.loads(volume.with_name(f"{suffixes.scan_stem(volume)}.json").read_bytes())
    except OSError, ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def details(fields: dict[str, Any]) -> dict[str, Any]:
    """As in `Scan.details`."""
    return {
        keyword: round(fields[name] * unit, 6) if unit else fields[name]
        for name, (keyword, unit) in BIDS_DETAILS.items()
        if (_is_positive(fields.get(name)) if unit else isinstance(fields.get(name), str))
    }


def frame_labels(fields: dict[str, Any], frames: int) -> tuple[Frame, ...]:
    """From the echo time of all frames, or of each."""
    times = fields.get("EchoTime")
    times = times if isinstance(times, list) else [times] * frames
    if len(times) != frames or not all(map(_is_positive, times)):
        return ()
    echoes = sorted(set(times))
    return tuple(Frame({"echo": echoes.index(time)} if echoes[1:] else {}, round(1000 * time, 6)) for time in times)


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf
