"""Reads printed text back and evaluates it, as a student with a pencil would.

It shares no code with the printer. It knows the symbols' values, and learns the rest from the
legend. It refuses what a reader could not tell apart, such as two numbers side by side.
"""

import ast
import re
from itertools import product

import numpy as np

LETTER = "[ijkm]′*"
SYMBOL = r"[^\W\d_²½]+′*\*?"
NUMBER = r"\d+(?:\.\d+)?(?:e[-+]\d+)?"
FUNCTIONS = {
    "log": np.log,
    "exp": np.exp,
    "max": lambda *parts: max(parts),
    "min": lambda *parts: min(parts),
    "huber": lambda u, c: u**2 if abs(u) <= c else 2 * c * abs(u) - c**2,
    "top": lambda u, k: np.sort(np.ravel(u))[-int(k) :].sum(),
    "diag": np.diag,
}
BINDERS = {"Σ": sum, "Π": np.prod, "max": max, "min": min}
NORMS = {"F": "fro", "∞": np.inf, "*": "nuc"}


class Reader:
    """Each method reads one construct, and returns its value as a function of the free indices."""

    def __init__(self, text, values, legend):
        self.rest, self.values = text, dict(values)
        for name, value in legend.items():
            if re.fullmatch(r"[({].*[)}]", value):
                self.values[name] = np.array(ast.literal_eval(f"[{value[1:-1]}]"))
            elif value.startswith("the "):
                self.values[name] = self.values.get(value)

    def take(self, pattern):
        if match := re.match(pattern, self.rest):
            self.rest = self.rest[match.end() :]
        return match

    def need(self, pattern):
        match = self.take(pattern)
        assert match, f"Expected {pattern!r} at {self.rest!r}"
        return match

    def several(self, read, separator):
        found = [read()]
        while self.take(separator):
            found.append(read())
        return found

    def excesses(self):
        """By how much each instance of each printed inequality is violated."""
        found = [excess for clause in self.several(self.clause, ";   ") for excess in clause]
        self.need("$")
        return found

    def clause(self):
        left, sign, right = self.sum(), self.need(" ([≤≥]) ")[1], self.sum()
        ranges = self.several(self.range, ", ") if self.take("   ∀ ") else []
        return [(left(at) - right(at)) * (1 if sign == "≤" else -1) for at in _visits({}, ranges)]

    def range(self):
        letter = self.need(LETTER)[0]
        if end := self.take(r"(?: = 1, …,| = 1,| ≤) (\w+)"):
            return letter, range(1, int(self.values.get(end[1], end[1])) + 1)
        if self.rest.startswith(" ∈ "):
            return letter, self.members()
        return letter, range(1, self.values[{"i": "n", "j": "p", "k": "K"}[letter[0]]] + 1)

    def members(self):
        if listed := self.take(r" ∈ \{(.*?)\}"):
            return [int(position) for position in listed[1].split(",")]
        return self.values[self.need(f" ∈ ({SYMBOL})")[1]]

    def sum(self):
        terms = [(-1 if self.take("-") else 1, self.product())]
        while sign := self.take(" ([-+]) "):
            terms.append((int(sign[1] + "1"), self.product()))
        return lambda at: sum(sign * term(at) for sign, term in terms)

    def product(self):
        if binder := self.take(r"(Σ|Π|max|min)_(\()?"):
            ranges = [self.range()]
            self.need(r"\) " if binder[2] else " ")
            body = self.product()
            return lambda at: BINDERS[binder[1]]([body(inner) for inner in _visits(at, ranges)])
        first = self.factor()
        if self.take(" / "):
            bottom = self.factor()
            return lambda at: first(at) / bottom(at)
        if self.take(r" · | (?![-+≤≥ \d½])"):
            others = self.product()
            return lambda at: first(at) * others(at)
        return first

    def factor(self):
        base = self.atom()
        if self.take("²"):
            return lambda at: base(at) ** 2
        exponent = self.atom() if self.take(r"\^") else lambda at: 1
        return lambda at: base(at) ** exponent(at)

    def atom(self):
        if number := self.take(f"½|{NUMBER}"):
            return lambda at: 0.5 if number[0] == "½" else float(number[0])
        if opening := self.take(r"\||√\("):
            inner = self.sum()
            self.need(r"\|" if opening[0] == "|" else r"\)")
            return lambda at: abs(inner(at)) if opening[0] == "|" else np.sqrt(inner(at))
        if self.take("‖"):
            inner, order = self.sum(), self.need(rf"‖_({NUMBER}|[F∞*])")[1]
            return lambda at: np.linalg.norm(inner(at), NORMS.get(order) or float(order))
        if self.take(r"I\("):
            position = self.subscript()
            members = [int(one[1])] if (one := self.take(r" = (\d+)")) else self.members()
            self.need(r"\)")
            return lambda at: float(int(position(at)) in members)
        array = self.array()
        if not self.take("_"):
            return array
        subscripts = self.several(self.subscript, rf",(?! )|(?={LETTER})")

        def entry(at):
            positions = tuple(int(subscript(at)) - 1 for subscript in subscripts)
            assert min(positions) >= 0
            value = array(at)
            is_thin = value.ndim > len(positions) and 1 in value.shape
            return (value.ravel() if is_thin else value)[positions]

        return entry

    def array(self):
        if self.take(r"\("):
            body = self.sum()
            if not self.need(r"\)(_\((?=[ijkm]′* [=∈]))?")[1]:
                return body
            ranges = self.several(self.range, ", ")
            self.need(r"\)")
            shape = [len(positions) for _, positions in ranges]
            return lambda at: np.reshape([body(inner) for inner in _visits(at, ranges)], shape)
        if self.take(r"\["):
            parts = [self.sum()]
            join = np.vstack if self.take("(?=;)") else np.hstack
            while self.take("[,;] "):
                parts.append(self.sum())
            self.need("]")
            return lambda at: join([part(at) for part in parts])
        name = self.need(SYMBOL)[0]
        if self.take(r"\("):
            function, parts = (FUNCTIONS | self.values)[name], self.several(self.sum, ", ")
            self.need(r"\)")
            return lambda at: function(*(part(at) for part in parts))
        value = np.asarray(self.values[name])
        is_array = value.size > 1 or self.rest.startswith(("_", "‖"))
        return lambda at: value if is_array else value.item()

    def subscript(self):
        if fixed := self.take(r"\d+"):
            return lambda at: fixed[0]
        if moved := self.take(rf"\(({LETTER})([-+]\d+)\)"):
            return lambda at: at[moved[1]] + int(moved[2])
        if listed := self.take(r"([st]′*)\((.*?)\)"):
            letters = listed[2].split(",")
            return lambda at: self.values[listed[1]][tuple(at[letter] - 1 for letter in letters)]
        letter = self.need(LETTER)[0]
        return lambda at: at[letter]


def _visits(outer, ranges):
    letters = [letter for letter, _ in ranges]
    assert not set(letters) & set(outer), "An index hides another."
    for positions in product(*(positions for _, positions in ranges)):
        yield outer | dict(zip(letters, positions, strict=True))
