"""Ways to put one fault into a generated module, and a maker of modules with any number."""

import itertools
import re

from tests.repro.compiler.support import function

_EMPTY_MODULE = '"builtin.module"() ({ ^bb0: }) : () -> ()'


def _pick(rng, lines, pattern):
    return rng.choice([i for i, line in enumerate(lines) if re.search(pattern, line)])


def _insert(pattern, text, after=0):
    def fault(rng, lines):
        lines.insert(_pick(rng, lines, pattern) + after, text)

    return fault


def _replace(pattern, new):
    def fault(rng, lines):
        at = _pick(rng, lines, pattern)
        lines[at] = re.sub(pattern, new, lines[at], count=1)

    return fault


def _use_elsewhere(rng, lines):
    """Use some value at some place in its function. About half of these are valid."""
    start = _pick(rng, lines, r"\^entry")
    end = next(i for i in range(start, len(lines)) if "t.return" in lines[i])
    defined = re.findall(r"(%\d+) = .* -> (.*)", "\n".join(lines[start:end])) or [("%x", "i32")]
    name, type = rng.choice(defined)
    at = rng.choice([i for i in range(start, end + 1) if '"' in lines[i]])
    lines.insert(at, f'"t.use"(%x, {name}) : (i32, {type}) -> ()')


def _from_above(rng, lines):
    _insert("t.return", '"t.use"(%top) : (f32) -> ()')(rng, lines)
    lines.insert(1, '%top = "t.def"() : () -> f32')


FAULTS = {
    "none": lambda rng, lines: None,
    "use elsewhere": _use_elsewhere,
    "use elsewhere again": _use_elsewhere,
    "self use": _insert("t.return", '%s = "t.add"(%s) : (i32) -> i32'),
    "branch to entry": _replace(r'(?<=_br"|\.br")(\(.*\))\[\^\w+', r"\1[^entry"),
    "empty block": _insert(r"\^bb\d+[:(]", "^empty:"),
    "no terminator": _insert("t.return", _EMPTY_MODULE, after=1),
    "branch in mid-block": _insert(r'br"', '"t.late"() : () -> ()', after=1),
    "value from above": _from_above,
    "module with two blocks": _insert('"builtin.module"', '"t.br"()[^b] : () -> ()\n^b:', after=1),
    "undefined block": _replace(r"\[\^\w+", "[^nowhere"),
    "undeclared value": _insert("t.return", '"t.use"(%nothing) : (i32) -> ()'),
    "redefined value": _insert("t.return", '%x = "t.def"() : () -> i32'),
    "redefined block": _insert("t.return", "^entry:"),
    "other type": _insert("t.return", '"t.use"(%x) : (f16) -> ()'),
    "result number": _insert("t.return", '"t.use"(%x#1) : (i32) -> ()'),
    "same symbol": _insert('sym_name = "f0"', '"t.global"() {sym_name = "f0"} : () -> ()'),
    "signature": _replace(r"function_type = \(i32", "function_type = (i64"),
}


def wild_module(rng):
    """Random control flow, nesting and uses. Most are invalid, some in several ways."""
    numbers = itertools.count()
    names = []

    def region(depth, blocks):
        first = next(numbers)
        for index in range(blocks):
            names.append(f"%v{next(numbers)}")
            yield f"^b{first}_{index}" + (f"({names[-1]}: i32):" if index else ":")
            if not index:
                names.pop()
            for _ in range(rng.choice((0, 1, 1, 2))):
                yield from operation(depth)
            if blocks > 1 and rng.random() < 0.98:
                lowest = rng.random() < 0.98
                targets = [f"^b{first}_{rng.randrange(lowest, blocks)}" for _ in range(2)]
                yield f'"t.br"()[{", ".join(targets[: rng.randint(1, 2)])}] : () -> ()'
            elif rng.random() < 0.95:
                yield '"t.end"() : () -> ()'

    def operation(depth):
        kind = rng.random() if depth < 3 else 1
        before = len(names)
        if kind < 0.08:
            body = "\n".join(region(depth + 1, rng.randint(1, 3)))
            yield function(body, name=f"f{next(numbers) % 9}").strip()
        elif kind < 0.12:
            yield from ('"builtin.module"() ({', *region(depth + 1, 1), "}) : () -> ()")
        else:
            name = f"%v{next(numbers)}"
            # A use of a name that is in scope, of this very result, or of one that may come later.
            choices = [*names[-3:] * 6, name, f"%v{int(name[2:]) + rng.randint(1, 3)}"]
            use = rng.choice(choices) if names and rng.random() < 0.6 else ""
            yield f'{name} = "t.op"({use})'
            if kind < 0.3:
                yield from ("({", *region(depth + 1, rng.randint(1, 3)), "}, {")
                del names[before:]
                yield from (*region(depth + 1, rng.randint(0, 1)), "})")
            yield f": ({use and 'i32'}) -> i32"
            names[before:] = [name]
            return
        del names[before:]

    return function("\n".join(region(0, rng.randint(1, 7))))
