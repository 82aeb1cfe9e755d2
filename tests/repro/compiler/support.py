"""What the compiler's tests share: short ways to run it, and mlir-opt as an oracle."""

import re
import shutil
import subprocess
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

import pytest

from repro._catalog.runtimes import serial_loop
from repro.compiler._reader import read
from repro.compiler._source import InvalidIR, Source
from repro.compiler._verifier import verify
from tests.support import ROOT

CASES = Path(__file__).parent / "cases"
EXAMPLES = ROOT / "repro" / "compiler" / "examples"

needs_mlir = pytest.mark.skipif(
    shutil.which("mlir-opt-19") is None,
    reason="the oracle, mlir-opt-19, is not installed: it is in Debian's mlir-19-tools",
)


def parse(text):
    return read(Source(text))


def errors(text, loop=serial_loop):
    """The reader's or the verifier's errors, each as (line, column, message)."""
    source = Source(text)
    try:
        found = verify(read(source).module, loop)
    except InvalidIR as invalid:
        found = invalid.diagnostics
    return [(*source.position(each.offset), each.message) for each in found]


def function(body, *, name="f", inputs="", attributes=""):
    header = f'"func.func"() <{{function_type = ({inputs}) -> (), sym_name = "{name}"}}> ({{'
    return f"{header}\n{body.strip()}\n}}) {attributes} : () -> ()\n"


def mlir_opt(text, *flags):
    return subprocess.run(
        ["mlir-opt-19", "-allow-unregistered-dialect", "-mlir-print-op-generic", *flags],
        input=text,
        capture_output=True,
        encoding="utf-8",
        timeout=50,
    )


def mlir_errors(texts):
    """For each text, mlir-opt's errors as (line, column, message). One process checks them all."""
    done = mlir_opt("// -----\n".join(texts), "-split-input-file", "-mlir-disable-threading")
    assert done.returncode in (0, 1), done.stderr[-2000:]
    starts = [1, *accumulate(text.count("\n") + 1 for text in texts)]
    found = [[] for _ in texts]
    pattern = r"^within split at <stdin>:(\d+) offset :(\d+):(\d+): error: (.*)$"
    for start, line, column, message in re.findall(pattern, done.stderr, re.MULTILINE):
        index = bisect_right(starts, int(start), lo=1) - 1
        # Every text but the first starts on the line of its marker.
        found[index].append((int(line) - (index > 0), int(column), message.replace("\0", "")))
    assert sum(map(len, found)) == done.stderr.count(": error: "), done.stderr[-2000:]
    return found


def first_line(error):
    """The error without the operation that ends one message: mlir-opt prints it whole, below."""
    line, column, message = error
    return line, column, re.sub(r"(?<=no terminator, has ).*", "", message)
