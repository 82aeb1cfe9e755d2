"""Seeded nested modules, as text in the generic syntax. mlir-opt accepts them."""

import itertools
import random
from collections.abc import Iterator

from repro._catalog import Shape

_TYPES = ("i32", "i32", "i64", "vector<2xi32>", "vector<4xi32>")
_ARITHMETIC = ("arith.addi", "arith.subi", "arith.muli", "arith.xori")
# How many of the latest values a block can use. This bounds register pressure in a long function.
_WINDOW = 32

# A value's name and type.
_Value = tuple[str, str]


def generate(shape: Shape, seed: int, *, steps: int | None = None, broken: float = 0) -> str:
    """A module of `shape[0]` modules of `shape[1]` and so on; the last size counts functions.

    A function is a chain of `steps` straight blocks, diamonds and loops; by default one to three.
    It has a use before definition with probability `broken`.
    """
    rng = random.Random(seed)

    def module(sizes: Shape, name: str) -> Iterator[str]:
        yield f'"builtin.module"() <{{sym_name = "{name}"}}> ({{'
        for index in range(sizes[0]):
            if len(sizes) > 1:
                inner = module(sizes[1:], f"m{index}")
            else:
                inner = _FunctionBuilder(rng).lines(f"f{index}", steps or rng.randint(1, 3), broken)
            yield from ("  " + line for line in inner)
        yield "}) : () -> ()"

    return "\n".join(module(shape, "top")) + "\n"


class _FunctionBuilder:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._used: set[_Value] = set()

    def lines(self, name: str, steps: int, broken: float) -> Iterator[str]:
        rng = self._rng
        scope = [("%x", "i32")]
        self._lines.append("^entry(%x: i32):")
        if rng.random() < broken:
            self._op("t.store", [("%late", "i32")])
            self._lines.append('  %late = "t.load"() : () -> i32')
        self._fill(scope, rng.randint(3, 18))
        for _ in range(steps):
            rng.choice((self._straight, self._diamond, self._loop))(scope)
            self._fill(scope, rng.randint(0, 6))
            # What falls out of the window is used one last time.
            self._consume(scope[:-_WINDOW])
            del scope[:-_WINDOW]
        self._consume(scope)
        self._op("t.return", [])
        limit = f"{{register_limit = {rng.choice((16, 24, 32))}}} " if rng.random() < 0.25 else ""
        yield f'"func.func"() <{{function_type = (i32) -> (), sym_name = "{name}"}}> ({{'
        yield from self._lines
        yield f"}}) {limit}: () -> ()"

    def _op(self, name: str, operands: list[_Value], extra: str = "", type: str = "") -> _Value:
        result = f"%{next(self._numbers)}" if type else ""
        self._used.update(operands)
        names, types = (", ".join(value[field] for value in operands) for field in (0, 1))
        self._lines.append(
            f'  {result and result + " = "}"{name}"({names}){extra} : ({types}) -> {type or "()"}'
        )
        return result, type

    def _fill(self, scope: list[_Value], count: int) -> None:
        rng = self._rng
        for _ in range(count):
            kind, first = rng.random(), rng.choice(scope)
            if kind < 0.35:
                type, number = rng.choice(_TYPES), rng.randint(1, 99)
                literal = f"dense<{number}>" if type.startswith("vector") else number
                scope.append(
                    self._op("arith.constant", [], f" <{{value = {literal} : {type}}}>", type)
                )
            elif kind < 0.65:
                second = rng.choice([value for value in scope if value[1] == first[1]])
                scope.append(self._op(rng.choice(_ARITHMETIC), [first, second], type=first[1]))
            elif kind < 0.9:
                scope.append(self._op("t.load", [first], type=rng.choice(_TYPES)))
            elif kind < 0.96:
                self._op("t.store", [first])
            else:
                self._lines.append('  "t.scope"() ({')
                self._op("t.store", [first])
                self._lines[-1] = "  " + self._lines[-1]
                self._lines.append("  }) : () -> ()")

    def _consume(self, values: list[_Value]) -> None:
        for value in values:
            if value not in self._used or self._rng.random() < 0.4:
                self._op("t.store", [value])

    def _label(self) -> str:
        return f"^bb{next(self._numbers)}"

    def _branch(self, operands: list[_Value], *labels: str, frequency: int = 8) -> None:
        name = "t.br" if len(labels) == 1 else "t.cond_br"
        self._op(name, operands, f"[{', '.join(labels)}] {{frequency = {frequency}}}")

    def _straight(self, scope: list[_Value]) -> None:
        label = self._label()
        self._branch([], label)
        self._lines.append(f"{label}:")

    def _diamond(self, scope: list[_Value]) -> None:
        arms, join = (self._label(), self._label()), self._label()
        self._branch([self._rng.choice(scope)], *arms)
        share = self._rng.randint(1, 7)
        for label, frequency in zip(arms, (share, 8 - share), strict=True):
            self._lines.append(f"{label}:")
            inner = list(scope)
            self._fill(inner, self._rng.randint(0, 4))
            self._branch([self._op("t.load", inner[-2:], type="i32")], join, frequency=frequency)
        scope.append((f"%{next(self._numbers)}", "i32"))
        self._lines.append(f"{join}({scope[-1][0]}: i32):")

    def _loop(self, scope: list[_Value]) -> None:
        head, done = self._label(), self._label()
        self._branch([], head)
        self._lines.append(f"{head}:")
        self._fill(scope, self._rng.randint(1, 6))
        again = self._op("t.load", [], type="i32")
        self._branch([again], head, done, frequency=8 * self._rng.randint(2, 32))
        self._lines.append(f"{done}:")
