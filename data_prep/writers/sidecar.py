"""The BIDS sidecar of a NIfTI file. It holds no patient details."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.scans import BIDS_DETAILS, Scan


def write(path: Path, scan: Scan, description: str, part: str) -> None:
    """Writes what the images are, how they were acquired and how they were made. Times are in seconds."""
    fields: dict[str, Any] = {
        "Modality": "MR",
        "ImageType": ["DERIVED", "SECONDARY", part.upper()],
        "Units": "rad" if part == "phase" else "arbitrary",
        "Description": description,
    }
    for name, (keyword, unit) in BIDS_DETAILS.items():
        if keyword in scan.details and not unit:
            fields[name] = str(scan.details[keyword])
        elif keyword in scan.details and np.isfinite(value := float(scan.details[keyword])):
            fields[name] = round(value / unit, 9)
    times = [round(label.echo_ms / 1000, 9) for label in scan.frame_labels if label.echo_ms]
    if len(times) == scan.frames:
        fields["EchoTime"] = times if len(set(times)) > 1 else times[0]
    if scan.frame_labels and (names := scan.frame_labels[0].counters):
        fields["FrameCounters"] = {name: [label.counters[name] for label in scan.frame_labels] for name in names}
    path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
