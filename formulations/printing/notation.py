"""Two ways to spell the same mathematics: plain text and LaTeX."""

import re
from collections.abc import Callable
from dataclasses import dataclass

LATEX_SPECIALS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "<>|"},
    "\\": r"\backslash{}",
    "^": r"\hat{\ }",
    "~": r"{\sim}",
}


def printable(text: object) -> str:
    """The text with control characters, which a terminal would obey, spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _latex_words(text: object) -> str:
    """Upright text. Special characters go in math mode, where LaTeX and MathJax agree on them."""
    pieces = re.split(f"([{re.escape(''.join(LATEX_SPECIALS))}])", printable(text))
    return "".join(LATEX_SPECIALS.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece)


def _latex_number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{value:.10g}")


@dataclass(frozen=True)
class Notation:
    """A way to spell formulas.

    Attributes
    ----------
    forms : dict
        A `str.format` template for each construct, and a spelling for each sign.
    stacks : bool
        Whether fractions and exponents are set off by their position, and so need no brackets.
    """

    forms: dict[str, str]
    words: Callable[[object], str]
    number: Callable[[float], str]
    stacks: bool

    def __call__(self, form: str, *parts: object) -> str:
        return self.forms[form].format(*parts)


_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Phi Psi Omega"
)
_GREEK_LETTERS = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΦΨΩ", strict=True))
# The Greek letter that each name stands for.
GREEK = _GREEK_LETTERS | {"eps": "ε", "lam": "λ"} | {c: c for c in _GREEK_LETTERS.values()}

_FORMS = {
    **{letter: (letter, "\\" + name) for name, letter in _GREEK_LETTERS.items()},
    # Signs
    "half": ("½", r"\frac{{1}}{{2}}"),
    "dots": ("…", r"\ldots"),
    "∞": ("∞", r"\infty"),
    "F": ("F", "F"),
    "n": ("n", "n"),
    "{0, 1}": ("{{0, 1}}", r"\{{0, 1\}}"),
    "ℤ": ("ℤ", r"\mathbf{{Z}}"),
    "ℂ": ("ℂ", r"\mathbf{{C}}"),
    "iℝ": ("iℝ", r"\mathrm{{i}}\mathbf{{R}}"),
    # Marks on a symbol
    "prime": ("{}′", "{}'"),
    "star": ("*", "^*"),
    "sub": ("{}_{}", "{}_{{{}}}"),
    "compound": ("({})", "{}"),
    # Operations
    "power": ("{}^{}", "{{{}}}^{{{}}}"),
    "square": ("{}²", "{}^2"),
    "root": ("√({})", r"\sqrt{{{}}}"),
    "times": ("{} {}", r"{} \, {}"),
    "dot": ("{} · {}", r"{} \cdot {}"),
    "over": ("{} / {}", r"\frac{{{}}}{{{}}}"),
    "abs": ("|{}|", r"\left|{}\right|"),
    "length": ("‖{}‖", r"\lVert {} \rVert"),
    "norm": ("‖{}‖_{}", r"\lVert {} \rVert_{{{}}}"),
    "nonzeros": ("‖{}‖_0", r"\lVert {} \rVert_{{0}}"),
    "spectral": ("‖{}‖_2", r"\lVert {} \rVert_{{2}}"),
    "nuclear": ("‖{}‖_*", r"\lVert {} \rVert_{{*}}"),
    # Brackets
    "group": ("({})", r"\Bigl({}\Bigr)"),
    "brackets": ("({})", "({})"),
    "tuple": ("({})", "({})"),
    "set": ("{{{}}}", r"\{{{}\}}"),
    "side by side": ("[{}]", "[{}]"),
    "one above another": ("[{}]", "[{}]"),
    # Relations
    "<=": ("{} ≤ {}", r"{} \le {}"),
    ">=": ("{} ≥ {}", r"{} \ge {}"),
    "==": ("{} = {}", "{} = {}"),
    "in": ("{} ∈ {}", r"{} \in {}"),
    "semidefinite": ("{} ⪰ 0", r"{} \succeq 0"),
    "comma": (", ", r",\ "),
    "and": (";   ", r"; \quad "),
    # Binders, and their limits: up to a named size, up to a number, or any other
    "for all": ("{}   ∀ {}", r"{} \quad \forall\, {}"),
    "Σ": ("Σ", r"\sum"),
    "Π": ("Π", r"\prod"),
    "max": ("max", r"\max"),
    "min": ("min", r"\min"),
    "to a size": ("_{0}", "_{{{0}=1}}^{{{1}}}"),
    "to a number": ("_({0} ≤ {1})", "_{{{0}=1}}^{{{1}}}"),
    "within": ("_({})", "_{{{}}}"),
}
TEXT = Notation({k: pair[0] for k, pair in _FORMS.items()}, printable, "{:.10g}".format, False)
LATEX = Notation({k: pair[1] for k, pair in _FORMS.items()}, _latex_words, _latex_number, True)
