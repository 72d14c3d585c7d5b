"""Any text as LaTeX that pdflatex sets with no package, and how wide it can be."""

import functools
import re
import unicodedata

_PLAIN = {character: "\\" + character for character in "&%#_"}
_PLAIN |= {"~": r"\~{}", "^": r"\^{}", '"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "$": r"{\char36}"}
_PLAIN |= {"[": "{[}", "\N{EN DASH}": "{--}", "\N{EM DASH}": "{---}", "\N{HYPHEN}": "{-}", "“": "{``}", "”": "{''}"}
_PLAIN |= {"\N{LEFT SINGLE QUOTATION MARK}": "{`}", "\N{RIGHT SINGLE QUOTATION MARK}": "{'}"}
_PLAIN |= {
    letter: f"\\{name}{{}}"
    for letter, name in zip("ßæÆœŒøØłŁ\u0131", "ss ae AE oe OE o O l L i".split(), strict=True)  # noqa: SIM905
}
_MATH = {"<": "<", ">": ">", "|": "|", "{": r"\{", "}": r"\}", "\\": r"\backslash", "\N{MINUS SIGN}": "-"}
_MATH |= {"±": r"\pm", "\N{MULTIPLICATION SIGN}": r"\times", "·": r"\cdot", "°": r"^\circ", "†": r"\dagger"}
_MATH |= {"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "→": r"\to", "∞": r"\infty", "∇": r"\nabla"}
_MATH |= {"\N{SCRIPT SMALL L}": r"\ell", "‡": r"\ddagger", "§": r"\mathsection", "•": r"\bullet"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon"
_MATH |= {chr(0x3B1 + n): "\\" * (name != "o") + name for n, name in enumerate(f"{_GREEK} phi chi psi omega".split())}
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma Sigma T Upsilon Phi X Psi Omega"
_MATH |= {
    chr(0x391 + n): "\\" + name if name[1:] else rf"\mathrm{{{name}}}" for n, name in enumerate(_CAPITALS.split())
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0323", "`'^~=u.\"rHvcd", strict=True)
)
# Upper bounds in Computer Modern, in em.
_WIDTHS = {".,": 0.28, " :;'!()[]-fijlrtI": 0.4, "0123456789/acegosz": 0.5, "bdhknpquvxyS": 0.56}
_WIDTHS |= {"BEFJLPZ": 0.71, "ACDGHKNOQRTUVXY": 0.79}
_WIDEST = 1.05


@functools.cache
def _pieces(character: str) -> tuple[tuple[str, float], ...]:
    """The LaTeX and the width of each unbreakable part. What the standard fonts lack is set as its code point."""
    if character in _PLAIN or character in _MATH:
        return ((_PLAIN.get(character) or f"${_MATH[character]}$", _WIDEST),)
    if " " <= character <= "~":
        return ((character, next((width for some, width in _WIDTHS.items() if character in some), _WIDEST)),)
    plain = unicodedata.normalize("NFKD", character)
    base, rest = plain[0], plain[1:]
    if base.isascii() and base.isalpha() and rest in _ACCENTS:
        return ((f"\\{_ACCENTS[rest]}{{{base}}}", max(0.56, _pieces(base)[0][1])),)
    script = {"<super>": "^", "<sub>": "_"}.get(unicodedata.decomposition(character).partition(" ")[0])
    if script and plain.isascii() and plain.isalnum():
        return ((rf"${script}{{\mathrm{{{plain}}}}}$", _WIDEST * len(plain)),)
    if plain == character or any(map(unicodedata.combining, plain)):
        plain = f"[U+{ord(character):04X}]"
    return tuple(piece for part in plain for piece in _pieces(part))


def _words(text: str) -> list[list[tuple[str, float]]]:
    return [[piece for one in word for piece in _pieces(one)] for word in unicodedata.normalize("NFC", text).split()]


def word_widths(text: str) -> list[float]:
    """The most that each word can take, in em."""
    return [sum(width for _, width in word) for word in _words(text)]


def width(text: str) -> float:
    """The most that the text can take on one line, in em."""
    return sum(widths := word_widths(text)) + 0.45 * max(0, len(widths) - 1)


def escaped(text: str, room: float = float("inf")) -> str:
    """The text on one line of source. A word that may be wider than `room` em can break anywhere."""
    words = (
        (r"\allowbreak{}" if size > room else "").join(piece for piece, _ in word)
        for word, size in zip(_words(text), word_widths(text), strict=True)
    )
    return re.sub(r"(?<![{-])-(?=-)", "-{}", " ".join(words))
