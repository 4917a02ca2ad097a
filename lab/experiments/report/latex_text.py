"""Converts any text to ASCII LaTeX that compiles without extra packages."""

import unicodedata
from typing import Final

_MATH_SYMBOLS: Final = {
    "≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx", "≡": r"\equiv", "±": r"\pm",
    "≪": r"\ll", "≫": r"\gg", "∝": r"\propto", "∈": r"\in", "∞": r"\infty", "√": r"\surd",
    "→": r"\rightarrow", "←": r"\leftarrow", "↑": r"\uparrow", "↓": r"\downarrow", "÷": r"\div",
    "·": r"\cdot", "∇": r"\nabla", "∂": r"\partial", "∑": r"\Sigma", "°": r"{}^\circ",
    "\N{MULTIPLICATION SIGN}": r"\times", "\N{MINUS SIGN}": "-", "\N{FRACTION SLASH}": "/",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"\varsigma",
}  # fmt: skip
_GREEK_NAMES: Final = (
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa",
    "lambda", "mu", "nu", "xi", "omicron", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi",
    "psi", "omega",
)  # fmt: skip
# TeX has no command for a Greek letter that has the glyph of a Latin one.
_LATIN_GLYPHS: Final = {
    "Alpha": "A", "Beta": "B", "Epsilon": "E", "Zeta": "Z", "Eta": "H", "Iota": "I", "Kappa": "K",
    "Mu": "M", "Nu": "N", "Omicron": "O", "Rho": "P", "Tau": "T", "Chi": "X", "omicron": "o",
}  # fmt: skip
_ACCENTS: Final = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u",
    "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c",
}  # fmt: skip
_GREEK_LETTERS: Final = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}"): (
        _LATIN_GLYPHS.get(command, f"$\\{command}$")
    )
    for name in _GREEK_NAMES
    for case, command in (("SMALL", name), ("CAPITAL", name.title()))
}
_REPLACEMENTS: Final = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", '"': "''"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}"}
    | {"œ": r"\oe{}", "Œ": r"\OE{}", "ł": r"\l{}", "Ł": r"\L{}", "“": "``", "”": "''"}
    | {"\N{EN DASH}": "--", "\N{EM DASH}": "---", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | {character: f"${command}$" for character, command in _MATH_SYMBOLS.items()}
    | _GREEK_LETTERS
)


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX. A character that base LaTeX lacks is written as its code point."""
    return "".join(map(_escape_character, unicodedata.normalize("NFC", text)))


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if not character.isprintable():
        return " "
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    base, combining_marks = decomposed[0], decomposed[1:]
    if base.isascii() and base.isalpha() and combining_marks in _ACCENTS:
        return f"\\{_ACCENTS[combining_marks]}{{{base}}}"
    if (equivalent := unicodedata.normalize("NFKC", character)) != character:
        tag = unicodedata.decomposition(character).split(" ")[0]
        command = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(tag, "")
        return f"{command}{{{escape_latex(equivalent)}}}"
    return f"{{[U+{ord(character):04X}]}}"
