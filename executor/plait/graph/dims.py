"""Symbolic dimensions: integer polynomials over symbols and a few opaque functions.

Every expression is kept in one normal form, so `a == b` means "provably equal", and `a != b`
only "not proved". An expression that is really a number is always a plain `int`.
"""

from __future__ import annotations

import hashlib
import math
import operator
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

type Bounds = tuple[float, float]
type Monomial = tuple[Atom, ...]

_ANY: Bounds = (-math.inf, math.inf)


class UndecidedError(Exception):
    """The answer depends on something that is known only at run time."""


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


FUNCTIONS: Mapping[str, Callable[..., int]] = {
    # Guards report a zero divisor; evaluating must not fail before they do.
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "broadcast": lambda *dims: next((dim for dim in dims if dim != 1), 1),
    "equal": lambda a, b: int(a == b),
    "at_most": lambda a, b: int(a <= b),
    "scaled": lambda dim, top, bottom: math.floor(_float32(_float32(dim) * (top / bottom))),
}


class Atom:
    """A factor that arithmetic cannot look into."""

    key: str
    bounds: Bounds
    symbols: frozenset[Symbol]
    depth: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Symbol(Atom):
    """A number read at run time: a tensor's extent or, if `signed`, one of its elements."""

    depth = 0

    def __init__(self, name: str, feeds: tuple[str, ...] = (), signed: bool = False) -> None:
        self.name, self.feeds, self.signed = name, feeds, signed
        self.key = repr(name)
        self.bounds = _ANY if signed else (0, math.inf)
        self.symbols = frozenset([self])

    def __reduce__(self) -> tuple[type[Symbol], tuple[str, tuple[str, ...], bool]]:
        return Symbol, (self.name, self.feeds, self.signed)

    def __repr__(self) -> str:
        return self.name

    @property
    def dim(self) -> Expr:
        return Expr({(self,): 1})


class Call(Atom):
    """One of `FUNCTIONS`, applied to dims."""

    def __init__(self, function: str, arguments: tuple[Dim, ...], bounds: Bounds) -> None:
        self.function, self.arguments, self.bounds = function, arguments, bounds
        # A digest, because text would double in size with each level of shared subexpressions.
        spelling = f"{function}({','.join(map(_key, arguments))})"
        self.key = hashlib.blake2b(spelling.encode(), digest_size=12).hexdigest()
        self.symbols = symbols_of(arguments)
        self.depth = 1 + max(map(depth, arguments))

    def __repr__(self) -> str:
        arguments = ", ".join(map(str, self.arguments)) if self.depth < 5 else "..."
        return f"{self.function}({arguments})"


class Expr:
    """A sum of products of atoms, with integer coefficients."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: [atom.key for atom in term[0]]))
        self.key = self.spell(lambda atom: atom.key)

    def spell(self, name: Callable[[Atom], str]) -> str:
        """The expression in Python's syntax, given a name for each atom."""
        products = (
            "*".join([*([str(factor)] if factor != 1 or not atoms else []), *map(name, atoms)])
            for atoms, factor in reversed(self.terms.items())
        )
        return " + ".join(products)

    def __repr__(self) -> str:
        return self.spell(repr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __bool__(self) -> bool:
        raise UndecidedError(self)

    def __index__(self) -> int:
        raise UndecidedError(self)

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, int) and not other:
            return self
        total = dict(self.terms)
        for atoms, factor in _terms(other).items():
            total[atoms] = total.get(atoms, 0) + factor
        return _normal(total)

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            terms = {atoms: factor * other for atoms, factor in self.terms.items()}
            return self if other == 1 else _normal(terms)
        total: Counter[Monomial] = Counter()
        for left, left_factor in self.terms.items():
            for right, right_factor in _terms(other).items():
                atoms = tuple(sorted(left + right, key=lambda atom: atom.key))
                total[atoms] += left_factor * right_factor
        return _normal(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - floordiv(self, other) * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - floordiv(other, self) * self


type Dim = int | Expr


def _terms(dim: Dim) -> Mapping[Monomial, int]:
    return dim.terms if isinstance(dim, Expr) else {(): operator.index(dim)}


def _key(dim: Dim) -> str:
    return dim.key if isinstance(dim, Expr) else str(dim)


def _normal(terms: Mapping[Monomial, int]) -> Dim:
    kept = {atoms: factor for atoms, factor in terms.items() if factor}
    return Expr(kept) if any(kept) else kept.get((), 0)


def _call(function: str, arguments: Iterable[Dim], within: Bounds) -> Dim:
    arguments = tuple(arguments)
    if not any(isinstance(argument, Expr) for argument in arguments):
        return FUNCTIONS[function](*arguments)
    return Expr({(Call(function, arguments, within),): 1})


def _arguments(dim: Dim, function: str) -> tuple[Dim, ...]:
    """What `dim` applies `function` to, or `dim` alone if it is no such call."""
    match list(_terms(dim).items()):
        case [((Call() as call,), 1)] if call.function == function:
            return call.arguments
    return (dim,)


def _flattened(dims: Iterable[Dim], function: str) -> list[Dim]:
    return sorted({part for dim in dims for part in _arguments(dim, function)}, key=_key)


def atoms_of(dim: Dim) -> list[Atom]:
    return [atom for atoms in _terms(dim) for atom in atoms]


def symbols_of(dims: Iterable[Dim]) -> frozenset[Symbol]:
    return frozenset().union(*(atom.symbols for dim in dims for atom in atoms_of(dim)))


def depth(dim: Dim) -> int:
    """How deeply the calls in `dim` nest."""
    return max((atom.depth for atom in atoms_of(dim)), default=0)


def evaluate(dim: Dim, value_of: Callable[[Symbol], int]) -> int:
    """The number that `dim` stands for. Runs use generated code instead; see `DimCode`."""
    known: dict[Atom, int] = {}

    def atom_value(atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return value_of(atom)
        assert isinstance(atom, Call)
        if atom not in known:
            known[atom] = FUNCTIONS[atom.function](*map(total, atom.arguments))
        return known[atom]

    def total(dim: Dim) -> int:
        terms = _terms(dim).items()
        return sum(factor * math.prod(map(atom_value, atoms)) for atoms, factor in terms)

    return total(dim)


def bounds(dim: Dim) -> Bounds:
    """The least and the greatest value that `dim` may take."""
    if isinstance(dim, int):
        return dim, dim
    low: float = 0
    high: float = 0
    for atoms, factor in _terms(dim).items():
        corners: list[float] = [factor]
        for atom in atoms:
            corners = [a * b if a and b else 0 for a in corners for b in atom.bounds]
            corners = [min(corners), max(corners)]
        low, high = low + corners[0], high + corners[-1]
    return low, high


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b`, if that is provably a whole number."""
    if b == 0:
        return None

    # Long division, with the terms ordered by degree.
    def leading(dim: Dim) -> tuple[Monomial, int]:
        return max(_terms(dim).items(), key=lambda t: (len(t[0]), [atom.key for atom in t[0]]))

    divisor, divisor_factor = leading(b)
    quotient: Dim = 0
    while a != 0:
        atoms, factor = leading(a)
        if factor % divisor_factor or Counter(divisor) - Counter(atoms):
            return None
        rest = tuple((Counter(atoms) - Counter(divisor)).elements())
        term = _normal({rest: factor // divisor_factor})
        quotient, a = quotient + term, a - term * b
    return quotient


def floordiv(a: Dim, b: Dim) -> Dim:
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    if isinstance(b, Expr) or b <= 0:
        natural = bounds(a)[0] >= 0 and bounds(b)[0] >= 0
        return _call("floordiv", (a, b), (0, math.inf) if natural else _ANY)
    # Take out the multiples of b, so that (n - 1) // 2 + 1 and (n + 1) // 2 are one expression.
    terms = _terms(a)
    whole = {atoms: f // b for atoms, f in terms.items() if not atoms or f % b == 0}
    rest = a - _normal(whole) * b
    common = math.gcd(b, *(f for atoms, f in _terms(rest).items() if atoms))
    rest, b = _normal({atoms: f // common for atoms, f in _terms(rest).items()}), b // common
    offset = _terms(rest).get((), 0)
    match _arguments(rest - offset, "floordiv"):
        case (inner, int(divisor)) if divisor > 0:
            return _normal(whole) + floordiv(inner + offset * divisor, divisor * b)
    low, high = (limit if math.isinf(limit) else limit // b for limit in bounds(rest))
    return _normal(whole) + _call("floordiv", (rest, b), (low, high))


def ceildiv(a: Dim, b: Dim) -> Dim:
    """`a / b` rounded up, for a positive `b`."""
    return floordiv(a + b - 1, b)


def scaled(dim: Dim, scale: float) -> Dim:
    """`floor(dim * scale)` in float32, which is how a resize finds its extents."""
    top, bottom = scale.as_integer_ratio()
    if bottom == 1 or (top == 1 and bottom > 1):
        return floordiv(dim * top, bottom)
    return _call("scaled", (dim, top, bottom), (0, math.inf) if top >= 0 else _ANY)


def surely_at_most(a: Dim, b: Dim) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    lesser, greater = _arguments(a, "min"), _arguments(b, "max")
    pairs = {(a, b), *((low, high) for low in lesser for high in greater)}
    return any(bounds(high - low)[0] >= 0 for low, high in pairs)


def _extreme(function: str, dims: tuple[Dim, ...], beats: Callable[[Dim, Dim], bool]) -> Dim:
    if all(isinstance(dim, int) for dim in dims):
        return FUNCTIONS[function](dims)
    kept: list[Dim] = []
    for dim in _flattened(dims, function):
        if not any(beats(other, dim) for other in kept):
            kept = [*(other for other in kept if not beats(dim, other)), dim]
    lows, highs = zip(*map(bounds, kept), strict=True)
    pick = FUNCTIONS[function]
    return kept[0] if len(kept) == 1 else _call(function, kept, (pick(lows), pick(highs)))


def minimum(*dims: Dim) -> Dim:
    return _extreme("min", dims, surely_at_most)


def maximum(*dims: Dim) -> Dim:
    return _extreme("max", dims, lambda a, b: surely_at_most(b, a))


def broadcast(a: Dim, b: Dim) -> Dim:
    """The extent that `a` and `b` broadcast to, given that they do."""
    parts = [part for part in _flattened((a, b), "broadcast") if part != 1]
    for part in parts:
        if isinstance(part, int):
            return part
    # min(n, 512) is 1 only when n is, so it adds nothing to n.
    parts = [part for part in parts if not any(_is_capped(part, other) for other in parts)]
    return parts[0] if len(parts) == 1 else _call("broadcast", parts, (0, math.inf))


def _is_capped(dim: Dim, original: Dim) -> bool:
    parts = _arguments(dim, "min")
    caps = [part for part in parts if part != original]
    return 0 < len(caps) < len(parts) and all(bounds(cap)[0] > 1 for cap in caps)


def equal(a: Dim, b: Dim) -> Dim:
    """1 where the two are equal, else 0."""
    if a == b:
        return 1
    low, high = bounds(a - b)
    return 0 if low > 0 or high < 0 else _call("equal", sorted((a, b), key=_key), (0, 1))


def at_most(a: Dim, b: Dim) -> Dim:
    """1 where `a <= b`, else 0."""
    if surely_at_most(b + 1, a):
        return 0
    return 1 if surely_at_most(a, b) else _call("at_most", (a, b), (0, 1))


def select(condition: Dim, chosen: Dim, otherwise: Dim) -> Dim:
    """One of two dims, by a condition that is 1 or 0."""
    return otherwise + condition * (chosen - otherwise)
