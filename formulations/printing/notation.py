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
    """``forms`` holds a `str.format` template for each construct, and a spelling for each sign."""

    forms: dict[str, str]
    words: Callable[[object], str]
    number: Callable[[float], str]

    def __call__(self, form: str, *parts: object) -> str:
        return self.forms[form].format(*parts)


_FORMS = {
    "beta": ("β", r"\beta"),
    "beta0": ("β_0", r"\beta_0"),
    "eps": ("ε", r"\epsilon"),
    "alpha": ("α", r"\alpha"),
    "lam": ("λ", r"\lambda"),
    "<=": ("≤", r"\le"),
    ">=": ("≥", r"\ge"),
    "==": ("=", "="),
    "dots": ("…", r"\ldots"),
    "prime": ("{}′", "{}'"),
    "sub": ("{}_{}", "{}_{{{}}}"),
    "power": ("{}^{}", "{{{}}}^{{{}}}"),
    "square": ("{}²", "{}^2"),
    "times": ("{} {}", r"{} \, {}"),
    "dot": ("{} · {}", r"{} \cdot {}"),
    "entrywise": ("{} ∘ {}", r"{} \circ {}"),
    "half": ("½", r"\frac{{1}}{{2}}"),
    "over": ("{} / {}", r"\frac{{{}}}{{{}}}"),
    "group": ("({})", r"\Bigl({}\Bigr)"),
    "brackets": ("({})", "({})"),
    "abs": ("|{}|", r"\left|{}\right|"),
    "norm": ("‖{}‖_{}", r"\lVert {} \rVert_{{{}}}"),
    "infinity": ("∞", r"\infty"),
    "set": ("{{{}}}", r"\{{{}\}}"),
    "in": ("{} ∈ {}", r"{} \in {}"),
    "sum to": ("Σ_{0} {2}", r"\sum_{{{0}=1}}^{{{1}}} {2}"),
    "sum in": ("Σ_({}) {}", r"\sum_{{{}}} {}"),
    "for all": ("{}   ∀ {}", r"{} \quad \forall\, {}"),
}
TEXT = Notation({name: pair[0] for name, pair in _FORMS.items()}, printable, "{:.10g}".format)
LATEX = Notation({name: pair[1] for name, pair in _FORMS.items()}, _latex_words, _latex_number)
