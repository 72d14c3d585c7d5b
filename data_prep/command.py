"""Commands: absl flags declared as dataclass fields, a short `--help`, one-line errors and progress."""

import contextlib
import dataclasses
import io
import logging
import math
import signal
import sys
import threading
import time
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from tqdm import tqdm

from data_prep import flagfiles
from data_prep.errors import InputError

log = logging.getLogger(__name__)
_PACKAGES = ("__main__", "data_prep", "recon_tf", "sara_gan_tf", "vigu_tf")
_LOG_EVERY_SECONDS = 30
running = False  # whether this process is one of our commands


def option(
    text: str, default: Any = dataclasses.MISSING, *, choices: Sequence[str] = (), least: float | None = None
) -> Any:
    """A dataclass field that is also a flag. Without a default it is required."""
    return dataclasses.field(default=default, metadata={"help": text, "choices": choices, "least": least})


def _check(field: dataclasses.Field, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_check(field, one) for one in value)
    choices, least = field.metadata.get("choices"), field.metadata.get("least")
    if value is not None and choices and value not in choices:
        raise InputError(f"--{field.name} is {value!r}; choose from {', '.join(choices)}")
    if value is not None and least is not None and not least <= value < math.inf:
        raise InputError(f"--{field.name} is {value}; it must be a number of at least {least:g}")
    return value


def check_options(options: Any) -> None:
    """Refuses values outside a field's choices or below its least value."""
    for field in dataclasses.fields(options):
        _check(field, getattr(options, field.name))


def _flag_fields(group: type) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(group) if "help" in field.metadata]


def _kinds(field: dataclasses.Field) -> tuple[Any, ...]:
    return typing.get_args(field.type) or (field.type,)


def _define(field: dataclasses.Field, values: flags.FlagValues) -> None:
    names = {bool: "bool", int: "integer", float: "float"}
    kind = next((names[kind] for kind in _kinds(field) if kind in names), "string")
    define = getattr(flags, f"DEFINE_multi_{kind}" if typing.get_origin(field.type) is tuple else f"DEFINE_{kind}")
    define(field.name, None, field.metadata["help"], flag_values=values)


def _convert(field: dataclasses.Field, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_convert(field, one) for one in value)
    if value == "":
        raise InputError(f"--{field.name} is empty; give it a value or leave it out")
    if isinstance(value, str) and value.splitlines() != [value]:
        raise InputError(f"--{field.name} holds a line break")
    if Path in _kinds(field):
        return Path(value).expanduser()
    if field.metadata["choices"]:
        return value.strip().lower()
    return value


def _help(summary: str, groups: Sequence[type], unlisted: Sequence[str]) -> str:
    lines = [summary.strip(), ""]
    for field in (field for group in groups for field in _flag_fields(group) if field.name not in unlisted):
        notes = ["|".join(field.metadata["choices"])] if field.metadata["choices"] else []
        if field.default is dataclasses.MISSING:
            notes.append("required")
        elif field.default:
            notes.append(f"default {field.default}")
        lines.append(f"  --{field.name:<21} {field.metadata['help']}" + (f" [{'; '.join(notes)}]" if notes else ""))
    return "\n".join([*lines, f"  --{'flagfile':<21} Read flags from a file, one per line."])


def _parse(values: flags.FlagValues, words: Sequence[str], where: str) -> None:
    try:
        _, *stray = values(["", *words])
    except flags.Error as error:
        raise InputError(f"{error}{where} (see --help)") from error
    if stray:
        raise InputError(f"unexpected argument {stray[0]!r}{where}: every value follows a flag (see --help)")


def _allow_one_value(field: dataclasses.Field, flag: Any) -> None:
    """From now on the flag refuses a second, different value."""
    parse, given = flag.parse, list[Any]()

    def parse_once(argument: Any) -> None:
        parse(argument)
        given.append(_convert(field, flag.value))
        if len(given) > 1 and given[0] != given[-1]:
            raise InputError(f"--{field.name} is given twice, as {given[0]} and as {given[-1]}; it takes one value")

    flag.parse = parse_once


def parse_flags(
    summary: str, groups: Sequence[type], argv: Sequence[str], unlisted: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The flags given in `argv` (without the program's name), as one dictionary per dataclass.

    A dataclass with the field `order` also gets the names of its flags that repeat, as they came.
    """
    if {"--help", "-help", "-h", "--helpshort", "--helpfull"} & set(argv):
        print(_help(summary, groups, unlisted))
        sys.exit(0)
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for group in groups:
        for field in _flag_fields(group):
            _define(field, values)
    filed, typed = flagfiles.expand(argv)
    _parse(values, filed, " in a --flagfile")
    for field in (field for group in groups for field in _flag_fields(group)):
        if typing.get_origin(field.type) is not tuple:
            _allow_one_value(field, values[field.name])
    _parse(values, typed, "")
    given: list[dict[str, Any]] = []
    for group in groups:
        given.append({})
        for field in _flag_fields(group):
            if values[field.name].value is not None:
                given[-1][field.name] = _check(field, _convert(field, values[field.name].value))
            elif field.default is dataclasses.MISSING:
                raise InputError(f"--{field.name} is required: {field.metadata['help']}")
        if hasattr(group, "order"):
            names = (word.lstrip("-").partition("=")[0] for word in (*filed, *typed) if word[:1] == "-")
            given[-1]["order"] = tuple(name for name in names if isinstance(given[-1].get(name), tuple))
    return given


def each_value(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Names and values, with a name repeated for each item of its list."""
    lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in values.items()}
    return [(name, one) for name, value in lists.items() for one in value]


def parse_options(groups: Sequence[type], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """As `parse_flags`, for a Python call's keywords. A list repeats its flag, and None leaves it out."""
    return parse_flags("", groups, [f"--{name}={value}" for name, value in each_value(options) if value is not None])


class _AboveBars(logging.StreamHandler):
    """Lifts progress bars out of a line's way. tqdm's own handler imports asyncio, which slows every start."""

    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode():
            super().emit(record)


def _stop(number: int, _: object) -> None:
    sys.unraisablehook = lambda _: None  # an object that the signal leaves half made would complain as it is freed
    sys.exit(128 + number)


def run(summary: str, main: Callable[..., Any], *groups: type, unlisted: Sequence[str] = ()) -> None:
    """Calls `main` with the given flags of each dataclass in `groups`, and reports bad input in one line.

    `--help` leaves out the `unlisted` flags, which `main` refuses.
    """
    global running
    running = True
    tqdm.set_lock(threading.RLock())  # its own lock starts a second process, which outlives a killed command
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # so that scratch folders are removed
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    typing.cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # names need not be UTF-8
    for logger in map(logging.getLogger, _PACKAGES):
        logger.addHandler(_AboveBars(sys.stdout))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        main(*parse_flags(summary, groups, sys.argv[1:], unlisted))
    except (InputError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).split()))
    except UnicodeEncodeError as error:
        sys.exit(f"error: the name {error.object[-200:]!a} is not UTF-8, which a library needs; rename it")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


@contextlib.contextmanager
def without(*modules: str) -> Iterator[None]:
    """In a command, these modules seem not to be installed, so that a library skips importing its optional extras."""
    hidden = set(modules).difference(sys.modules) if running else set()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


class Progress:
    """A bar on a terminal; in a batch job, a plain line every half minute."""

    def __init__(self, label: str, total: float, done: float = 0) -> None:
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self._bar = tqdm(desc=label, total=total, initial=done, disable=None, leave=False, bar_format=layout, delay=1)
        self._label, self._total, self._first = label, total, done
        self.restart()

    def restart(self) -> None:
        """Leaves the time so far out of the estimate."""
        self._start = self._logged = time.monotonic()
        self._bar.unpause()

    def show(self, done: float, note: str = "") -> None:
        """Reports that `done` of the total is finished."""
        now, done = time.monotonic(), min(done, self._total)
        if not self._bar.disable:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)
        elif now - self._logged >= _LOG_EVERY_SECONDS and done > self._first:
            self._logged = now
            left = tqdm.format_interval((now - self._start) * (self._total - done) / (done - self._first))
            log.info("%s: %.0f%%, %s left%s", self._label, 100 * done / self._total, left, note and f", {note}")

    def close(self) -> None:
        """Removes the bar."""
        self._bar.close()


def track[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yields `items` while showing progress; `total` is needed when they have no length."""
    progress = Progress(label, len(typing.cast(Sequence, items)) if total is None else total)
    try:
        for done, item in enumerate(items, 1):
            yield item
            progress.show(done)
    finally:
        progress.close()
