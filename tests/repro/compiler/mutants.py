"""Small changes to generic MLIR, one operation to a line, that break its structure or do not."""

import re

_TERMINATOR = re.compile(
    r'\s*"(cf\.(br|cond_br|switch)|[\w.]+(yield|return|condition|reduce|terminator|module_end))"'
    r"(?!.*\(\{$)"
)


def mutants(text):
    """Each swap of two adjacent lines, and each terminator dropped or moved up a line or more."""
    lines = text.strip("\n").splitlines(keepends=True)
    lines[-1] += "\n"
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        if after:
            yield "".join([*before, after[0], line, *after[1:]])
        if _TERMINATOR.match(line):
            yield "".join(before + after)
            for distance in range(2, min(at, 6)):
                yield "".join([*before[:-distance], line, *before[-distance:], *after])


def swap_any_two(text, rng):
    """Swap two whole operations. Other rules of their dialects may then be broken too."""
    lines = (text.strip("\n") + "\n").splitlines(keepends=True)
    whole = [at for at, line in enumerate(lines) if re.match(r'\s*[%"](?!.*\(\{$)', line)]
    a, b = rng.sample(whole, 2)
    lines[a], lines[b] = lines[b], lines[a]
    return "".join(lines)
