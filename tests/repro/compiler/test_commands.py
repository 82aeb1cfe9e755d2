"""`verify` and `compile`, as a user runs them."""

import contextlib
import gc
import io
import json
import re

import pytest

from repro._catalog.runtimes import RUNTIMES
from repro._cli.compiler import compile_, verify_
from repro._support.errors import InputError
from repro.compiler._generator import generate
from repro.compiler._source import MAX_BYTES, Source
from repro.compiler._watchdog import run_watched
from tests.repro.compiler.support import CASES, EXAMPLES, errors, function
from tests.support import assert_refused, python, script

BAD = CASES / "bad01_use_before_def.mlir"
KERNELS = EXAMPLES / "kernels.mlir"


def command(*args, **options):
    return python("-m", "repro", *args, **options)


def in_process(*args):
    """The command without the cost of an interpreter. Not for a runtime that can hang."""
    name, *rest = map(str, args)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            status = {"verify": verify_, "compile": compile_}[name](rest, standalone_mode=False)
    finally:
        gc.unfreeze()
    return status, out.getvalue()


def test_verify_prints_located_errors():
    done = command("verify", BAD)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.splitlines() == [
        f"{BAD}:4:5: error: operand #0 does not dominate this use",
        f"{BAD}:5:5: note: operand defined here (op in the same block)",
    ]


def test_verify_reads_standard_input_and_times_itself():
    done = command("verify", "-", "--timing", input=KERNELS.read_text())
    assert (done.returncode, done.stdout) == (0, "<stdin>: no errors\n")
    assert re.fullmatch(r"read in [\d.]+ s, ran in [\d.]+ s\n", done.stderr)


def test_verify_says_when_a_file_is_valid_only_because_it_is_empty(tmp_path):
    (path := tmp_path / "empty.mlir").touch()
    assert in_process("verify", path) == (0, f"{path}: no errors, and no operations\n")


GOOD = function('"func.return"() : () -> ()')


@pytest.mark.parametrize("marker", ["// -----", "  // -----  ", "// -----// IR Dump //----- //"])
def test_the_parts_of_a_split_file_are_verified_apart(marker, tmp_path):
    path = tmp_path / "split.mlir"
    path.write_text(f"{marker}\n#a = 1\n{GOOD}{marker}\n#a = 2\n{GOOD}// ----------\n{marker}")
    assert in_process("verify", path, "--split-input-file") == (0, f"{path}: no errors\n")
    status, out = in_process("verify", path)
    assert status == 1 and "redefinition" in out
    assert re.search(r":1:1: note: .* --split-input-file", out.splitlines()[-1])
    (error,) = json.loads(in_process("verify", path, "--json")[1])["diagnostics"]
    assert "--split-input-file" in error["notes"][-1]["message"]


def test_each_part_gets_its_errors_at_the_files_own_lines(tmp_path):
    path = tmp_path / "split.mlir"
    parts = [GOOD, '"t.cut"(\n', function('%a = "arith.constant"() : () -> i1'), GOOD * 2]
    path.write_text("// -----\n".join(parts))
    status, out = in_process("verify", path, "--split-input-file")
    assert status == 1
    assert re.findall(r":(\d+):\d+: (\w+)", out) == [
        ("5", "error"),
        ("8", "error"),
        ("14", "error"),
        ("11", "note"),
    ]
    verdict = json.loads(in_process("verify", path, "--split-input-file", "--json")[1])
    assert [each["line"] for each in verdict["diagnostics"]] == [5, 8, 14]


def test_custom_syntax_in_a_later_part_is_located(tmp_path):
    (path := tmp_path / "split.mlir").write_text(f"{GOOD}// -----\nmodule {{}}\n")
    with pytest.raises(InputError, match=r"mlir:5:1: .* -split-input-file"):
        in_process("verify", path, "--split-input-file")


def test_verify_json():
    status, out = in_process("verify", CASES / "bad16_redefinition.mlir", "--json")
    assert status == 1
    note = {"line": 4, "column": 5, "message": "previously defined here"}
    error = {"line": 5, "column": 5, "message": "redefinition of SSA value '%a'", "notes": [note]}
    assert json.loads(out) == {"valid": False, "diagnostics": [error]}


@pytest.mark.parametrize("runtime", [name for name in RUNTIMES if RUNTIMES[name].can_hang])
def test_a_runtime_that_can_hang_gives_the_same_bytes(runtime, tmp_path):
    path = tmp_path / "deep.mlir"
    path.write_text(generate((4, 3, 2), 0, steps=1, broken=0.4))
    done = command("verify", path, "--runtime", runtime, "--workers", 2)
    found = errors(path.read_text())
    assert done.returncode == 1
    assert done.stdout.splitlines()[::2] == [f"{path}:{n}:{c}: error: {m}" for n, c, m in found]
    # Here the standard pool always starves. The other two do on most runs.
    assert (done.stderr == "" and runtime != "stdlib") or "deadlocked" in done.stderr


def test_compile_starts_again_from_the_input_after_a_deadlock():
    nested = EXAMPLES / "nested.mlir"
    starved = command("compile", nested, "--runtime", "stdlib", "--workers", 1, "--json")
    assert (starved.returncode, starved.stdout) == in_process("compile", nested, "--json")
    assert "runtime 'stdlib' deadlocked" in starved.stderr
    assert json.loads(starved.stdout)["functions"][1] == {
        "name": "@scale::@square",
        "before": {"registers": 1, "occupancy": 10},
        "after": {"registers": 1, "occupancy": 10},
        "objective": "spilling",
        "outcome": "unchanged",
        "moves": [],
        "rounds": 0,
    }


def test_the_watchdog_sees_the_port_starve_but_not_slow_work():
    output = script(
        """
        import os, threading, time
        from repro._catalog import RUNTIMES
        from repro.compiler._watchdog import Starved, run_watched

        def slow(loop):
            loop(2, lambda i: loop(2, lambda j: time.sleep(0.15)))
            return "finished"

        def starves(loop):
            all_started = threading.Barrier(3)
            loop(3, lambda i: (all_started.wait(), loop(2, lambda j: None)))

        print(run_watched(RUNTIMES["unguarded"], 2, slow))
        try:
            run_watched(RUNTIMES["unguarded"], 2, starves)
        except Starved:
            print("starved", flush=True)
        os._exit(0)
        """
    )
    assert output.split() == ["finished", "starved"]


def test_the_watchdog_passes_on_an_exception():
    with pytest.raises(ZeroDivisionError):
        run_watched(RUNTIMES["stdlib"], 2, lambda loop: loop(2, lambda index: 1 / index))


def test_compile_prints_ir_and_reports_beside_it():
    done = command("compile", KERNELS)
    assert done.returncode == 0
    assert errors(done.stdout) == []
    assert done.stdout.index("dense<1>") > done.stdout.index('"t.cond_br"')
    assert done.stderr.splitlines()[0] == (
        "@gains_a_wave: registers 25 -> 17, occupancy 9 -> 10, rescheduled (%bias, for occupancy)"
    )


def test_compile_with_rollback_first_is_caught():
    done = command("compile", KERNELS, "--rollback-first")
    assert (done.returncode, done.stdout) == (1, "")
    line = int(re.search(r":(\d+):\d+: error: operand #0 does not dominate", done.stderr)[1])
    assert "%next =" in KERNELS.read_text().splitlines()[line - 1]


def test_compile_keeps_bytes_that_are_not_utf8(tmp_path):
    path = tmp_path / "latin.mlir"
    path.write_bytes(b'// caf\xe9\n"t.a"() {s = "caf\xe9"} : () -> ()\n')
    assert '{s = "caf\xe9"}' in command("compile", path, encoding="latin-1").stdout


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    path = tmp_path / "a\x1b.mlir"
    path.write_text('"t.a"() {sym_name = "\\1B[2J\\n"} : () -> ()\n' * 2)
    first, _ = in_process("verify", path)[1].splitlines()
    assert first.endswith("a\\1B.mlir:2:1: error: redefinition of symbol named '\\1B[2J\\0A'")


def test_custom_syntax_is_refused_with_the_cure():
    done = command("verify", CASES / "dialects.mlir", "--json")
    assert_refused(done, "dialects.mlir:13:1", "mlir-opt", "-mlir-print-op-generic")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_line_ends_and_a_byte_order_mark_change_nothing(encoding, newline, tmp_path):
    path = tmp_path / "saved.mlir"
    path.write_bytes(("\ufeff" + BAD.read_text().replace("\n", newline)).encode(encoding))
    assert Source.load(str(path)).text == BAD.read_text()


def test_files_that_cannot_be_used(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (tmp_path / "bytecode").write_bytes(b"ML\xefR\x0d")
    for name, cause in [
        ("missing", "No such file"),
        ("", "Is a directory"),
        ("large", "over the size limit of 64 MiB"),
        ("bytecode", "is MLIR bytecode.*mlir-opt"),
    ]:
        with pytest.raises(InputError, match=cause):
            Source.load(str(tmp_path / name))
