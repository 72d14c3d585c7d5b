"""An output's format, and the name of the second file that some formats have."""

from pathlib import Path


def suffix(path: Path) -> str:
    """The suffix that picks the format, in lower case."""
    name = Path(path).name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else Path(name).suffix


def companion(path: Path, other_suffix: str) -> Path:
    """`path` with `other_suffix` in place of its format's."""
    return path.with_name(path.name[: len(path.name) - len(suffix(path))] + other_suffix)
