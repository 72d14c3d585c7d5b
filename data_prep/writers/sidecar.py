"""The BIDS sidecar of a NIfTI file. It holds no patient details."""

import json
from pathlib import Path
from typing import Any

from data_prep.scans import Scan


def write(path: Path, scan: Scan, description: str, part: str) -> None:
    """Writes what the images are and how they were made."""
    fields: dict[str, Any] = {
        "Modality": "MR",
        "ImageType": ["DERIVED", "SECONDARY", part.upper()],
        "Units": "rad" if part == "phase" else "arbitrary",
        "Description": description,
    }
    path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
