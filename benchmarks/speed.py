"""Times models and commands in turn with this machine's ceiling, each in a process of its own. Run it when idle."""

import concurrent.futures
import dataclasses
import fnmatch
import functools
import logging
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import command_work, model_work
from benchmarks.model_work import Work
from data_prep import command, files
from data_prep.command import option
from data_prep.errors import InputError
from recon_tf.evaluation import tables
from recon_tf.startup import import_tensorflow

log = logging.getLogger(__name__)
WORK = model_work.WORK | command_work.WORK
_CEILING_FLOP = 2 * 8 * 9 * 64 * 64 * 4 * 64 * 64
_ENOUGH_SECONDS = 6


@dataclasses.dataclass(frozen=True)
class Options:
    """What to time."""

    only: tuple[str, ...] = option("A pattern, such as 'inference vigu*'; repeat it for several.", ("*",))
    output: Path | None = option("Also write the table to this Markdown file.", None)


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ceiling() -> Callable[[], float]:
    """A function that measures the FLOP/s of eight 3x3 convolutions with ReLU, 64 channels wide, on 4x64x64."""
    import tensorflow as tf

    images, kernels = tf.random.normal((4, 64, 64, 64)), [tf.random.normal((3, 3, 64, 64)) / 24 for _ in range(8)]

    @tf.function(autograph=False)
    def convolve(x: Any) -> Any:
        return functools.reduce(lambda x, kernel: tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), kernels, x)

    convolve(images)
    return lambda: _CEILING_FLOP / statistics.median(_seconds(lambda: convolve(images).numpy()) for _ in range(7))


def measure(name: str) -> dict[str, str]:
    """One row: medians of the work's rounds, or of fewer once they have taken six seconds."""
    command.running = True
    import_tensorflow()
    with tempfile.TemporaryDirectory() as folder:
        work: Work = WORK[name](Path(folder))
        for _ in range(work.warm_ups):
            work.call()
        rate, rounds = ceiling(), []
        ratios = []
        while len(rounds) < work.rounds and sum(seconds for _, seconds in rounds) < _ENOUGH_SECONDS:
            rounds.append((rate(), _seconds(work.call)))
            if work.bart:
                ratios.append(_seconds(work.bart) / rounds[-1][1] * work.slices)
    possible = statistics.median(rate * seconds for rate, seconds in rounds)
    kibibytes = max(work.peaks, default=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return {
        "work": name,
        "seconds": f"{statistics.median(seconds for _, seconds in rounds) / work.slices:.3g}",
        "ceiling, GFLOP/s": f"{statistics.median(rate for rate, _ in rounds) / 1e9:.0f}",
        "efficiency": f"{2 * work.macs / possible:.0%}" if work.macs else "",
        "times as fast as BART": f"{statistics.median(ratios):.1f}" if ratios else "",
        "peak GB": f"{kibibytes * 1024 / 1e9:.2f}",
    }


def main(flags: dict) -> None:
    """Prints one row for each piece of work."""
    options, rows = Options(**flags), []
    names = [name for name in WORK if any(fnmatch.fnmatch(name, pattern) for pattern in options.only)]
    if not names:
        raise InputError(f"--only matches none of: {', '.join(WORK)}")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(measure, names):
            rows.append(row)
            log.info(" | ".join(row.values()))
    if options.output:
        files.write_text(options.output, tables.as_markdown(rows))


if __name__ == "__main__":
    command.run(__doc__, main, Options)
