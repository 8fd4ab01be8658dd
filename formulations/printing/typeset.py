"""The rows of one program in the book's index notation: entry i of each vector, for all i."""

import re
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import indicator
from formulations.core.inputs import Kernel, dense
from formulations.core.rows import Statement
from formulations.core.symbols import Points
from formulations.core.trees import Node
from formulations.derive.dual.writing import COMMON_DIVISOR
from formulations.printing.axes import Axes, Axis, Range
from formulations.printing.entries import literal
from formulations.printing.indices import Counter, Index
from formulations.printing.kernels import kernel_formula
from formulations.printing.names import Names
from formulations.printing.notation import Notation
from formulations.printing.relations import formula
from formulations.printing.terms import ONE, Apply, Entry, Number, Over, Term, parts_of, times

# How tightly a piece of text binds. A Σ reaches to the end of the product that it starts.
SUM, SIGMA, PRODUCT, ATOM = range(4)
LETTERS = {"n": "i", "p": "j", "K": "k"}
# The forms that hold any number of parts, and what stands between them.
LISTS = {"tuple": ", ", "set": ", ", "side by side": ", ", "one above another": "; "}


class Piece(NamedTuple):
    text: str
    binding: int = ATOM


def signed(text: str) -> str:
    """A term as it reads when it continues a sum."""
    return f"- {text[1:]}" if text.startswith("-") else f"+ {text}"


class Typesetter:
    """Writes the nodes of one program, and collects a `legend` for what it had to name."""

    def __init__(self, program: Statement, notation: Notation) -> None:
        self.program, self.notation = program, notation
        self.names, self._axes = Names(program, notation), Axes(program)
        self.legend = self.names.legend
        # The letter and range of each counter in scope. A counter with no letter is not shown.
        self._scope: dict[Counter, tuple[str, Range]] = {}
        for row in program.rows:
            self._axes.learn(formula(row.item))

    def item(self, item: Node) -> str:
        """A constraint with its "for all", or an expression."""
        return self.term(formula(item))

    def term(self, term: Term) -> str:
        self._axes.learn(term)
        return self._text(term)

    def symbol(self, leaf: cp.Expression) -> str:
        """The symbol of a variable, parameter, constant or indicator."""
        if not isinstance(leaf, indicator):
            return self.names.symbol(leaf)
        say, symbol = self.notation, self.names.make_up(id(leaf), "I")
        rows = say("and").join(map(self.item, leaf.args))
        self.legend[symbol] = f"0{say.words(' if ')}{rows}{say.words(', else ')}{say('∞')}"
        return symbol

    def _text(self, term: Term, binding: int = SUM) -> str:
        """The term, in brackets if it binds more loosely than its place needs."""
        piece = self._piece(term)
        return piece.text if piece.binding >= binding else self._bracketed(piece.text)

    def _bracketed(self, text: str) -> str:
        return self.notation("group" if re.search(r"\\(sum|prod|frac)", text) else "brackets", text)

    def _piece(self, term: Term) -> Piece:
        match term:
            case Number(value):
                text = self.notation.number(value)
                return Piece(text, PRODUCT if " " in text else ATOM)
            case Entry():
                return Piece(self._entry(term))
            case Over():
                return self._over(term)
        return self._operation(term) or Piece(self._function(term))

    # Operations

    def _operation(self, term: Apply) -> Piece | None:
        say = self.notation
        match term.form, term.parts:
            case "plus", (first, *others):
                texts = [self._text(first), *(signed(self._text(other)) for other in others)]
                return Piece(" ".join(texts), SUM)
            case "minus", (inner,):
                return Piece("-" + self._text(inner, SIGMA), SUM)
            case "times", factors:
                return self._product(factors)
            case "over", (top, bottom):
                return self._fraction(top, bottom)
            case "square", (base,):
                text = self._text(base, ATOM)
                # TeX takes one superscript, and counts a prime or a star as one.
                is_marked = say.stacks and isinstance(base, Entry) and re.search("['^]", text)
                return Piece(say("square", f"{{{text}}}" if is_marked else text), PRODUCT)
            case "power", (base, exponent):
                raised = self._text(exponent)
                if not (say.stacks or isinstance(exponent, Number)):
                    raised = self._bracketed(raised)
                return Piece(say("power", self._text(base, ATOM), raised), PRODUCT)
        return None

    def _fraction(self, top: Term, bottom: Term) -> Piece:
        """A quotient. A plain divisor that counts the observations is written as n."""
        say, n, factors = self.notation, self.program.data.n, parts_of("times", bottom)
        is_ratio = isinstance(top, Number) and top != ONE  # 5/7 is only a number, whatever n is.
        if n > COMMON_DIVISOR and factors[0] == Number(n) and not is_ratio:
            bottom = times(*factors[1:], Apply("n"))
        if not say.stacks:
            return Piece(say("over", self._text(top, PRODUCT), self._text(bottom, ATOM)), SIGMA)
        above, below = self._piece(top), self._text(bottom)
        if isinstance(top, Over) and top.form == "Σ" and above.binding == SIGMA:
            return Piece(say("times", say("over", 1, below), above.text), SIGMA)
        return Piece(say("over", above.text, below), PRODUCT)

    def _product(self, factors: tuple[Term, ...], last_form: str = "times") -> Piece:
        """Factors side by side, with a dot wherever two numbers or two words could run together."""
        text, *others = (self._text(factor, PRODUCT) for factor in factors[:-1])
        last = self._piece(factors[-1])
        others.append(last.text if last.binding >= SIGMA else self._bracketed(last.text))
        for place, other in enumerate(others, 1):
            form = last_form if place == len(others) else "times"
            are_words = re.search(r"\\text\{\w+\}$", text) and other.startswith(r"\text")
            is_number = re.match(r"[\d½]|\\frac", other)
            text = self.notation("dot" if are_words or is_number else form, text, other)
        return Piece(text, SIGMA if last.binding == SIGMA else PRODUCT)

    def _function(self, term: Apply) -> str:
        say, form, parts = self.notation, term.form, [self._text(part) for part in term.parts]
        if form in LISTS:
            return say(form, LISTS[form].join(parts))
        if form == "list":
            return say("and").join(parts) or say.words("no entries")
        if form in say.forms and form not in ("max", "min"):
            return say(form, *parts)
        if form == "kernel":
            row = term.parts[0]
            assert isinstance(row, Entry) and isinstance(row.array, Points)
            name = self._kernel(row.array.kernel, as_product=False)
        else:
            name = say.words(form)
            self._define(form)
        return name + self._bracketed(", ".join(parts)) if parts else name

    def _define(self, function: str) -> None:
        say = self.notation
        if function == "top":
            self.legend[say.words("top") + "(u, k)"] = say.words("the sum of the k largest of u")
        elif function == "huber":
            near = say("square", "u") + say.words(" if ") + say("<=", say("abs", "u"), "c")
            far = f"{say('times', say('times', 2, 'c'), say('abs', 'u'))} - {say('square', 'c')}"
            self.legend[say.words("huber") + "(u, c)"] = near + say.words(", else ") + far

    def _kernel(self, kernel: Kernel | None, as_product: bool) -> str:
        """The letter of a kernel, or of its map h into the kernel's space."""
        say, other = self.notation, self.notation("prime", "x")
        name = "K" if kernel == self.program.model.X.kernel else self.names.claim(id(kernel), "GH")
        left = say("dot", "h(x)", f"h({other})") if as_product else f"{name}(x, {other})"
        right = kernel_formula(kernel, say)
        self.legend[left] = f"{name}(x, {other}) = {right}" if as_product else right
        return "h" if as_product else name

    # Indices

    def _over(self, term: Over) -> Piece:
        say, outer = self.notation, dict(self._scope)
        is_matrix = term.form == "family" and len(term.counters) > 1
        for counter in term.counters:
            runs = self._axes.range(counter, term.body)
            # An index with one value is left out, unless it tells a column from a row.
            is_idle = runs.size == 1 and not runs.axis and not is_matrix
            self._scope[counter] = "" if is_idle else self._letter(runs), runs
        opened = [self._scope[counter] for counter in term.counters]
        shown = [(letter, runs) for letter, runs in opened if letter]
        in_kernel_space = term.form == "Σ" and any(runs.axis == "h" for _, runs in opened)
        body = self._inner_product(term.body) if in_kernel_space else self._piece(term.body)
        self._scope = outer
        if not shown:
            return body
        if term.form == "for all":
            ranges = say("comma").join(self._range(*pair) for pair in shown)
            return Piece(say("for all", body.text, ranges), SUM)
        if term.form == "family":
            ranges = ", ".join(self._range(*pair) for pair in shown)
            return Piece(self._bracketed(body.text) + say("within", ranges))
        signs = " ".join(say(term.form) + self._limits(term.form, *pair) for pair in shown)
        text = body.text if body.binding >= SIGMA else self._bracketed(body.text)
        return Piece(f"{signs} {text}", SIGMA)

    def _inner_product(self, body: Term) -> Piece:
        """A sum over the coordinates of a kernel's space, which have no index."""
        if (squared := parts_of("square", body)[0]) is not body:
            length = self.notation("length", self._text(squared))
            return Piece(self.notation("square", length), PRODUCT)
        factors = parts_of("times", times(body))
        return self._product(factors, "dot") if len(factors) > 1 else self._piece(body)

    def _letter(self, runs: Range) -> str:
        if runs.axis == "h":
            return ""
        letter = LETTERS.get(runs.axis or "", "m" if "K" in self.names.sizes else "k")
        while any(letter == taken for taken, _ in self._scope.values()):
            letter = self.notation("prime", letter)
        return letter

    def _range(self, letter: str, runs: Range) -> str:
        if runs.is_complete and runs.size == 2 and not runs.axis:
            return f"{letter} = 1, 2"
        if runs.is_complete:
            return f"{letter} = 1, {self.notation('dots')}, {runs.axis or runs.size}"
        return self.notation("in", letter, self.names.set(runs.axis, runs.positions))

    def _limits(self, form: str, letter: str, runs: Range) -> str:
        if not runs.is_complete:
            return self.notation("within", self._range(letter, runs))
        if form in ("max", "min") and runs.axis:
            return self.notation("sub", "", letter)
        if form in ("max", "min"):
            return self.notation("within", self.notation("<=", letter, runs.size))
        return self.notation(
            "to a size" if runs.axis else "to a number", letter, runs.axis or runs.size
        )

    def _entry(self, term: Entry) -> str:
        say, array = self.notation, term.array
        if text := self._membership(term):
            return text
        if term.written:
            symbol = self._text(term.written, ATOM)
        else:
            symbol = "x" if term.at and self.names.observations(array) else self.symbol(array)
        axes = [self._axes.of(array, dimension) for dimension in range(len(term.at))]
        subscripts = [
            self._subscript(index, axis)
            for index, axis, size in zip(term.at, axes, array.shape, strict=False)
            if index and axis != "h" and (axis or size > 1)
        ]
        are_letters = all(re.fullmatch("[ijkm][′']*", subscript) for subscript in subscripts)
        text = ("" if are_letters else ",").join(subscripts)
        if text and (own := re.fullmatch(r"(.*)_\{?(\d+)\}?", symbol)) and not term.written:
            symbol, text = own[1], f"{own[2]},{text}"  # The symbol has a subscript of its own.
        symbol = say("sub", symbol, text) if text else symbol
        if isinstance(array, Points) and array.kernel and term.at and term.at[1]:
            return f"{self._kernel(array.kernel, as_product=True)}({symbol})"
        return symbol

    def _membership(self, term: Entry) -> str | None:
        """A vector of zeros and ones along a known axis, as the book's I(i ∈ S) or I(j = 2)."""
        say, values, axis = self.notation, literal(term.array), self._axes.of(term.array, 0)
        index = term.at[0] if term.array.ndim == len(term.at) == 1 else None
        if values is None or not (index and axis) or not np.isin(dense(values), (0, 1)).all():
            return None
        letter, members = self._subscript(index, axis), np.flatnonzero(dense(values))
        if len(members) == 1:
            condition = say("==", letter, self.names.label(axis, members[0]))
        else:
            condition = say("in", letter, self.names.set(axis, members))
        return self.names.make_up("membership", "I") + say("brackets", condition)

    def _subscript(self, index: Index, axis: Axis | None) -> str:
        """A position, a letter, a letter moved by a constant, or else a listed function of it."""
        if not index.counters:
            return self.names.label(axis, int(index.positions))
        letters = [self._scope[counter][0] for counter in index.counters]
        letter, runs = self._scope[index.counters[0]]
        shifts = list(np.unique(index.positions - runs.positions)) if len(letters) == 1 else []
        if runs.direct or shifts == [0]:
            return letter or self.names.label(axis, 0)
        if len(shifts) == 1:
            return self.notation("compound", f"{letter}{shifts[0]:+}")
        return f"{self.names.sequence(axis, index.positions)}({','.join(letters)})"
