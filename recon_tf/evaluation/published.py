"""A paper's grid of runs, its data protocol, and its published figures beside ours."""

import csv
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.outputs import Output
from data_prep.slice_set import SliceSet
from recon_tf.registry import ZERO_FILLED, load
from recon_tf.runs import checkpoint

PROTOCOLS: dict[str, dict[str, Any]] = {
    "sara_gan": {"plane": "stored", "keep": "nonzero", "val_percent": 100 * 30 / 130, "test_percent": 100 * 30 / 130},
    "vigu": {"plane": "sagittal", "central_slices": 100, "val_percent": 10, "test_percent": 30},
}
JOB = "reproduce"
_PUBLISHED = Path(__file__).with_name("published.csv")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One model with one mask, such as `gauss1d_30`, and one noise level; the scores are the paper's, as text."""

    model: str
    mask: str
    noise_db: str
    psnr: str = ""
    ssim: str = ""
    fid: str = ""

    @property
    def run_name(self) -> str:
        """The name of the run folder."""
        return f"{self.model}_{self.mask}"

    @property
    def test_name(self) -> str:
        """The name of the evaluation that holds this cell."""
        return self.mask + (f"_noise{self.noise_db}" if self.noise_db else "")

    def masks(self, mask_file: Path | None) -> MaskSource:
        """The cell's mask, unless a file takes its place."""
        kind, _, rate = self.mask.partition("_")
        return MaskSource(mask_file=mask_file) if mask_file else MaskSource(kind, float(rate))


def _subset(flag: str, asked: str | None, known: Sequence[str]) -> list[str]:
    chosen = [name.strip().lower() for name in asked.split(",") if name.strip()] if asked else list(known)
    if not chosen or set(chosen) - set(known):
        raise InputError(f"--{flag} is {asked!r}; this paper has {', '.join(dict.fromkeys(known))}")
    return chosen


def grid(paper: str, models: str | None, masks: str | None, mask_file: Path | None) -> list[Cell]:
    """The cells of a paper's tables for the comma-separated `models` and `masks`, or for all.

    A mask file stands for the one mask in `masks`; with none named, there are no published figures to compare with.
    """
    rows = csv.DictReader(_PUBLISHED.read_text(encoding="utf-8").splitlines())
    cells = [Cell(**row) for row in rows if row.pop("paper") == paper]
    wanted = {ZERO_FILLED, *_subset("models", models, [cell.model for cell in cells])}
    kinds = set(_subset("masks", masks, [cell.mask for cell in cells]))
    cells = [cell for cell in cells if cell.model in wanted and cell.mask in kinds]
    if mask_file and masks and len(kinds) > 1:
        raise InputError("--mask_file stands for one mask; name just that one in --masks")
    if mask_file and not masks:
        return list(dict.fromkeys(Cell(cell.model, "file", cell.noise_db) for cell in cells))
    return cells


def score_test(
    cells: Sequence[Cell], slices: SliceSet, masks: MaskSource, runs: Path, output: Output, inception: Path | None
) -> list[dict[str, str]]:
    """The table rows of cells that share a mask and noise. The report in `output` is reused while its weights stand."""
    from recon_tf.evaluation import fid, report, scoring

    sources = {ZERO_FILLED: ZERO_FILLED} | {c.model: runs / c.run_name for c in cells if c.model != ZERO_FILLED}
    made_from = {
        name: checkpoint.load_notes(run / checkpoint.BEST) for name, run in sources.items() if isinstance(run, Path)
    }
    made_from["slices"] = {"count": len(slices), "scans": sorted({entry.digest for entry in slices.entries})}
    stored = output.folder / report.SUMMARY
    if not stored.exists() or json.loads(stored.read_text(encoding="utf-8")).get("made_from") != made_from:
        collectors = [fid.Fid(inception)] if any(cell.fid for cell in cells) else []
        noise_db = float(cells[0].noise_db) if cells[0].noise_db else None
        results = scoring.score(
            {name: load(source) for name, source in sources.items()}, slices, masks, noise_db, collectors
        )
        results.about["made_from"] = made_from
        if stored.exists():
            output.adopt(JOB, report.FILES)
        with output.staged(JOB, report.FILES) as scratch:
            report.write([results], scratch)
    scores, by_model = json.loads(stored.read_text(encoding="utf-8"))["models"], {cell.model: cell for cell in cells}
    rows = []
    for name, ours in scores.items():
        cell = by_model.get(name, Cell(name, cells[0].mask, cells[0].noise_db))
        row = {"mask": cell.mask, "noise, dB": cell.noise_db, "model": name}
        row |= {"PSNR": f"{ours['psnr']:.2f} ± {ours['psnr_sd']:.2f}", "published PSNR": cell.psnr}
        row |= {"SSIM, range 2": f"{ours['ssim_paper']:.4f}", "published SSIM": cell.ssim}
        rows.append(row | ({"FID": f"{ours['fid']:.1f}", "published FID": cell.fid} if "fid" in ours else {}))
    return rows
