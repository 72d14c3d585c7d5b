"""Flagfiles, as people type and save them: a value may follow a space, be quoted, or have a comment after it."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep import files
from data_prep.errors import InputError

_END = r"(?=\s*$|\s+#|\s+--\w)"
_FLAG = re.compile(
    rf"""\s*(?P<name>--?\w+)(?:{_END}|(?:\s*=|\s)(?:\s*["'\u201c\u2018](?P<quoted>.*?)["'\u201d\u2019]{_END}|"""
    rf"(?P<bare>.*?){_END}))"
)


def _words(line: str) -> Iterator[str]:
    """The arguments on one line. A path that exists is never cut at a `#`."""
    name, _, value = line.strip().partition("=")
    if os.path.lexists(os.path.expanduser(value)) and re.fullmatch(r"--\w+", name):
        yield f"{name}={value}"
        return
    rest = re.sub(r"\s\\\s*$", "", line)
    while found := _FLAG.match(rest):
        value = found["quoted"] if found["bare"] is None else found["bare"].strip()
        yield found["name"] if value is None else f"{found['name']}={value}"
        rest = rest[found.end() :]
    if rest.strip() and not rest.strip().startswith(("#", "//")):
        yield rest.strip()


def _read(path: Path, within: tuple[Path, ...]) -> list[str]:
    if files.real(path) in within:
        raise InputError(f"the flagfile {path} includes itself")
    try:
        content = path.read_bytes()
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16") if wide else content.decode("utf-8-sig", "surrogateescape")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the flagfile {path} ({error})") from error
    lines = [] if "\0" in text else text.splitlines()
    words = [word for line in lines for word in _words(line)]
    undecoded = (word for word in words if re.search("[\udc80-\udcff]", word))
    if "\0" in text or any(not os.path.lexists(word.partition("=")[2]) for word in undecoded):
        raise InputError(f"{path}: this --flagfile is not text in the UTF-8 encoding; save it so")
    included, own = expand(words, (*within, files.real(path)))
    return [*included, *own]


def expand(argv: Sequence[str], within: tuple[Path, ...] = ()) -> tuple[list[str], list[str]]:
    """The arguments in the flagfiles that `argv` names, and its other arguments, which override them."""
    included, own, words = [], [], iter(argv)
    for word in words:
        name, equals, value = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            own.append(word)
        elif path := value if equals else next(words, ""):
            included += _read(Path(path).expanduser(), within)
        else:
            raise InputError("--flagfile needs a file")
    return included, own


def format_flags(values: Mapping[str, Any]) -> str:
    """A flagfile that gives `values`; those that are None are left out."""
    plain = {name: str(value) for name, value in values.items() if value is not None}
    odd = re.compile(r"""^[\s"'\u201c\u2018]|\s$|\s(#|--|\\$)""")
    return "".join(f'--{name}="{text}"\n' if odd.search(text) else f"--{name}={text}\n" for name, text in plain.items())
