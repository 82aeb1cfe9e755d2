"""Reads the tables of loop bodies in `bodies/`. The answers in them are model-labelled.

A case is `== title` and then a script that defines `body`. A line that must be reported ends in
`# races: NAME`; no other may be. The scripts have no file, like code typed at a prompt.
"""

import re
from dataclasses import dataclass
from pathlib import Path

PRELUDE = compile(
    """
import collections, contextlib, functools, heapq, itertools, json, logging, math, operator, os
import queue, re, threading, time, types
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
import taskgroup
""",
    "<prelude>",
    "exec",
)


@dataclass(frozen=True)
class Case:
    title: str
    source: str

    @property
    def expected(self):
        return sorted(
            (number, name)
            for number, line in enumerate(self.source.splitlines(), 1)
            for name in line.partition("# races: ")[2].split()
        )

    def load(self, filename="<case>"):
        namespace = {"__name__": __name__}
        exec(PRELUDE, namespace)
        exec(compile(self.source, filename, "exec"), namespace)
        return namespace


def read(name):
    text = (Path(__file__).parent / "bodies" / f"{name}.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
    return [Case(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
