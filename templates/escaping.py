"""Keeps a seat's text as text in each format. Nothing else in the package knows a format's syntax."""

import re
from collections.abc import Sequence

# Controls, direction overrides and other characters that act without being seen. Spelt as ranges so that
# documents do not change with the Unicode version. The joiners U+200C and U+200D are ordinary spelling.
_UNSEEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff"
    "\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e007f]"
)
_SPACE = re.compile(r"[ \t\r\n]{2,}|[\t\r\n]")
# Markup anywhere in a line, including the links that git hosts make of bare addresses. An underscore inside
# a word is not emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=[wW]{3})\.|!\Z|#(?=#*( |\Z))")
# What would begin a list or a rule at the start of a line.
_OPENER = re.compile(r"\A ?(?:\d+(?=[.)]( |\Z))|(?=[-+=]( |\Z)|--|==))")
_HASH = re.compile(r"[0-9a-f]{16}(?=[0-9a-f]{16})")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LIGATURE = re.compile(r"([-',])(?=\1)")
# pdfLaTeX stops at these unless they are set as mathematics.
_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda "
    "μmu µmu νnu ξxi πpi ρrho ςvarsigma σsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega "
    "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"
)
_SIGNS = (
    "±pm ×times ·cdot ≤leq ≥geq ≠neq ≈approx ∼sim ∝propto ∞infty ∈in ∑sum √surd ∇nabla ∂partial ℓell ≪ll ≫gg "
    "→rightarrow ←leftarrow ↑uparrow ↓downarrow ↔leftrightarrow ⇒Rightarrow ⊕oplus ⊗otimes ∗ast"
)
_SCRIPTS = {"^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "_": "₀₁₂₃₄₅₆₇₈₉₊₋"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # Braces keep these from being read as part of the row break before them, or as ligatures.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {symbol[0]: f"$\\{symbol[1:]}$" for symbol in f"{_GREEK} {_SIGNS}".split()}
    | {
        small: f"${place}{{{plain}}}$"
        for place, own in _SCRIPTS.items()
        for small, plain in zip(own, "0123456789+-", strict=True)
    }
    | {
        '"': r"\texttt{\char34}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)


def spelt(text: str) -> str:
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible(text: str) -> str:
    """One line, in which every character that could act unseen is spelt out as an escape."""
    return spelt(_SPACE.sub(" ", text))


def markdown(text: str) -> str:
    inline = _MARKDOWN.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES)
    return _OPENER.sub(r"\g<0>\\", inline)


def verbatim(line: str) -> str:
    return spelt(line.removesuffix("\r").expandtabs(4))


def fenced(lines: Sequence[str]) -> str:
    """A diff as a block of Markdown, in a fence that none of its lines can close."""
    text = "\n".join(map(verbatim, lines))
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
    return f"{fence}diff\n{text}\n{fence}"


def latex(text: str) -> str:
    # Two hyphens would become a dash, so they are parted, by a character that `visible` has left none of.
    parted = _LIGATURE.sub("\\1\0", visible(text)).translate(_LATEX).replace("\0", "{}")
    # A line may break within a hash, which is too long for one.
    return _HASH.sub(r"\g<0>\\allowbreak{}", parted)


def key(name: str) -> str:
    """Makes a name fit for a LaTeX label or file name, in which nothing can be escaped."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name)


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the field as a formula."""
    text = spelt(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
