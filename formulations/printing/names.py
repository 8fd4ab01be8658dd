"""The symbols of one program, and the legend that defines those that had to be made up."""

import hashlib
import pickle
import re
from collections.abc import Hashable, Iterable
from itertools import count

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import given_name
from formulations.core.inputs import dense
from formulations.core.rows import Statement
from formulations.core.symbols import Points, Table
from formulations.printing.axes import Axis
from formulations.printing.indices import Positions
from formulations.printing.notation import GREEK, Notation

# Numbers and positions are written out up to this many.
LISTED = 4
# A letter or the name of one, then an optional subscript, then an optional star.
LETTER = re.compile(r"([^\W\d_]+)_?(\d*)(_star)?")


class Names:
    """Gives each thing one symbol, and different things different symbols."""

    def __init__(self, program: Statement, notation: Notation) -> None:
        self.program, self.say = program, notation
        self.legend: dict[str, str] = {}
        several = program.data.target.kind == "several classes"
        self.sizes = {"n": program.data.n, "p": program.data.p}
        self.sizes |= {"K": len(program.data.classes)} if several else {}
        self._symbols: dict[Hashable, str] = {name: name for name in (*self.sizes, "x")}
        self.symbol(program.data.y_symbol)

    def claim(self, key: Hashable, letters: Iterable[str], marks: str = "") -> str:
        """The symbol of ``key``: the first of the letters that is free, with primes if none is."""
        if key not in self._symbols:
            taken, prime = set(self._symbols.values()), self.say("prime", "")
            options = (letter + prime * primes + marks for primes in count() for letter in letters)
            self._symbols[key] = next(option for option in options if option not in taken)
        return self._symbols[key]

    def make_up(self, key: Hashable, letters: str) -> str:
        """A symbol for something without a name, which leaves the user's own names free."""
        return self.claim(key, [c for c in letters if c not in self.program.symbols] or letters)

    def observations(self, leaf: cp.Expression) -> bool:
        return isinstance(leaf, Points) and leaf.array is self.program.model.X.array

    def symbol(self, leaf: cp.Expression) -> str:
        """A leaf's symbol. A constant without a name gets a letter, so data is never printed."""
        say, name = self.say, given_name(leaf)
        if (
            name == "n"
            and type(leaf) is cp.Constant
            and np.array_equal(leaf.value, self.sizes["n"])
        ):
            return name
        if isinstance(leaf, Points) and not self.observations(leaf):
            symbol, rows = self.make_up(_identity(leaf), "zqr"), leaf.shape[0]
            self.legend[symbol] = say.words(f"{rows} given points" if rows > 1 else "a given point")
            return symbol
        if name and leaf.ndim and leaf.is_constant() and not name.isidentifier():
            symbol = self.make_up(_identity(leaf), "acdg")
            self.legend[symbol] = say.words(f"“{name}”")
            return symbol
        if name:
            symbol = self._spelt(name, _identity(leaf))
        else:
            symbol = self.make_up(
                _identity(leaf), "uv" if isinstance(leaf, cp.Variable) else "acdg"
            )
        if not isinstance(leaf, cp.Variable) and not (name and leaf.ndim):
            self.legend[symbol] = self._value(leaf)
        return symbol

    def _spelt(self, name: str, key: Hashable) -> str:
        say, match = self.say, LETTER.fullmatch(name)
        stem, digits, star = match.groups("") if match else ("", "", "")
        # Beside a vector beta, a variable beta1 must not look like its first entry.
        namesake = self.program.symbols.get(stem)
        shadows = digits.strip("0") and namesake is not None and namesake.ndim > 0
        if shadows or not (stem in GREEK or (len(stem) == 1 and stem.isascii())):
            return self.claim(key, [say.words(name if name.isidentifier() else f"“{name}”")])
        letter = say(GREEK[stem]) if stem in GREEK else stem
        subscript = say("sub", "", digits) if len(digits) > 1 else digits and f"_{digits}"
        return self.claim(key, [letter], (star and say("star")) + subscript)

    def _value(self, leaf: cp.Expression) -> str:
        if leaf.ndim > 1 or leaf.size > LISTED:
            return self.say.words(f"{' by '.join(map(str, leaf.shape))} given numbers")
        if leaf.value is None:
            return self.say.words("not set")
        numbers = ", ".join(map(self.say.number, np.ravel(dense(leaf.value)).tolist()))
        return f"({numbers})" if leaf.ndim else numbers

    def label(self, axis: Axis | None, position: int) -> str:
        """A position as the book counts, from 1, or as the name of its column or class."""
        data = self.program.data
        known = {"p": data.columns, "K": data.classes}.get(axis or "")
        names = [] if known is None else list(known)
        if not names or not isinstance(name := names[position], str) or names.count(name) > 1:
            return str(position + 1)
        is_word = name.isidentifier() and not re.fullmatch("[ijkm]+", name)  # Not an index.
        return self.say.words(name if is_word else f"“{name}”")

    def set(self, axis: Axis | None, positions: Positions) -> str:
        """Positions in increasing order: written out if they are few, and else named."""
        if positions.size <= LISTED:
            return self.say("set", self._listed(axis, positions))
        symbol = self.make_up(("set", axis, positions.tobytes()), "STUVW")
        listed = self.say("set", self._listed(axis, positions))
        self.legend[symbol] = self._described(axis, positions) or listed
        return symbol

    def sequence(self, axis: Axis | None, positions: Positions) -> str:
        """The name of a function that gives a position for each value of some indices."""
        symbol = self.make_up(("sequence", axis, positions.shape, positions.tobytes()), "st")
        self.legend[symbol] = self._described(axis, positions) or self._nested(axis, positions)
        return symbol

    def _nested(self, axis: Axis | None, positions: Positions) -> str:
        return f"({self._listed(axis, positions)})"

    def _listed(self, axis: Axis | None, positions: Positions) -> str:
        write = self.label if positions.ndim == 1 else self._nested
        shown = [write(axis, position) for position in positions[:LISTED]]
        if len(positions) > LISTED + 1:
            shown.append(self.say("dots"))
        return ", ".join(shown + [write(axis, last) for last in positions[LISTED:][-1:]])

    def _described(self, axis: Axis | None, positions: Positions) -> str | None:
        target = self.program.data.target
        if axis == "K" and np.array_equal(positions, target.y.argmax(axis=1)):
            return self.say.words("the class of each row")
        for label in target.classes if axis == "n" and target.kind.endswith("classes") else ():
            if np.array_equal(positions, np.flatnonzero(target.labels == label)):
                return self.say.words(f"the rows of class {label}")
        return None


def _identity(leaf: cp.Expression) -> Hashable:
    """What makes two leaves the same thing. Constants are the same if name and contents are."""
    if type(leaf) is cp.Constant or (isinstance(leaf, Points) and given_name(leaf) != "X"):
        contents = leaf.array if isinstance(leaf, Table) else leaf.value
        return given_name(leaf), hashlib.sha256(pickle.dumps(contents)).digest()
    return (given_name(leaf), id(leaf.array)) if isinstance(leaf, Table) else id(leaf)
