"""Agreement with mlir-opt 19: its stored verdicts, and the program itself where it is installed."""

import csv
import random
import re
from collections import Counter

import pytest

from repro._catalog.runtimes import serial_loop
from repro.compiler._generator import generate
from repro.compiler._passes import run_passes
from repro.compiler._printer import print_file
from repro.compiler._rematerialize import rematerialize
from repro.compiler._source import Source
from repro.compiler._traits import DEFINITIONS
from tests.repro.compiler.faults import FAULTS, wild_module
from tests.repro.compiler.mutants import mutants, swap_any_two
from tests.repro.compiler.support import (
    CASES,
    EXAMPLES,
    errors,
    first_line,
    function,
    mlir_errors,
    mlir_opt,
    needs_mlir,
    parse,
)

with (CASES / "expected.tsv").open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_stored_verdicts(row):
    found = errors((CASES / row["file"]).read_text())
    if row["verdict"] == "accept":
        assert found == []
    else:
        line, _, message = first_line(found[0])
        assert (line, message) == (int(row["line"]), row["message"])


@needs_mlir
@pytest.mark.parametrize("count", [144, pytest.param(500, marks=pytest.mark.slow)])
def test_generated_modules_valid_or_with_one_fault(count):
    rng = random.Random(0)
    texts = []
    for seed in range(count):
        lines = generate(rng.choice([(1,), (2,), (2, 1), (1, 1, 2)]), seed, steps=1).splitlines()
        list(FAULTS.values())[seed % len(FAULTS)](rng, lines)
        texts.append("\n".join(lines) + "\n")
    kinds = Counter()
    for text, theirs in zip(texts, mlir_errors(texts), strict=True):
        assert list(map(first_line, errors(text))) == theirs, text
        kinds[theirs[0][2][:20] if theirs else "valid"] += 1
    assert kinds["valid"] >= count // 13
    assert len(kinds) >= 16


@needs_mlir
@pytest.mark.parametrize("count", [100, pytest.param(4_000, marks=pytest.mark.slow)])
def test_with_several_faults_its_error_is_among_ours(count):
    texts = [wild_module(random.Random(seed)) for seed in range(count)]
    valid = 0
    for text, theirs in zip(texts, mlir_errors(texts), strict=True):
        ours = list(map(first_line, errors(text)))
        assert bool(ours) == bool(theirs), text
        assert set(theirs) <= set(ours), text
        valid += not ours
    assert count / 10 < valid < count * 0.9


@pytest.fixture(scope="module")
def real_dialects():
    done = mlir_opt((CASES / "traits.mlir").read_text(), "-split-input-file")
    assert done.returncode == 0, done.stderr
    assert all(f'"{name}"' in done.stdout for name in DEFINITIONS)
    return [part.text.removeprefix("// -----\n") for part in Source(done.stdout).split()]


@needs_mlir
def test_mutants_of_real_dialects_get_its_verdict(real_dialects):
    texts = [*real_dialects, *(each for text in real_dialects for each in mutants(text))]
    kinds = Counter()
    for text, theirs in zip(texts, mlir_errors(texts), strict=True):
        ours = errors(text)
        assert bool(ours) == bool(theirs), (text, ours, theirs)
        kinds[re.sub("'.*?'|#?[0-9]+|has .*", "", ours[0][2]) if ours else "valid"] += 1
    assert kinds["valid"] >= 30 and len(kinds) >= 10


@needs_mlir
@pytest.mark.slow
def test_with_any_two_operations_swapped_it_gets_its_verdict(real_dialects):
    rng = random.Random(0)
    texts = [swap_any_two(text, rng) for text in real_dialects for _ in range(100)]
    for text, theirs in zip(texts, mlir_errors(texts), strict=True):
        assert bool(errors(text)) == bool(theirs), (text, theirs)


def _known(name, attributes="", body='"t.end"() : () -> ()', head="()", type="() -> ()"):
    return f'"{name}"{head} ({{ {body} }}) {{{attributes}}} : {type}\n'


_F = 'function_type = () -> (), sym_name = "f"'
_DEF = '%a = "t.def"() : () -> i32\n'


@needs_mlir
def test_the_known_operations_and_the_corners_of_names():
    texts = [
        _known("func.func", 'sym_name = "f"'),
        _known("func.func", "function_type = () -> ()"),
        _known("func.func", _F, body=""),
        _known("func.func", _F + ', sym_visibility = "private"', body=""),
        _known("func.func", _F + ', sym_visibility = "odd"'),
        _known("func.func", _F, body='^b(%a: i32): "t.end"() : () -> ()'),
        _known("func.func", _F, type="() -> i32"),
        _DEF + _known("func.func", _F, head="(%a)", type="(i32) -> ()"),
        f'"func.func"() {{{_F}}} : () -> ()\n',
        f'"func.func"() ({{}}, {{}}) {{{_F}}} : () -> ()\n',
        function(function('"t.end"() : () -> ()') + '"t.end"() : () -> ()'),
        function(_known("builtin.module", 'sym_name = "m"') + '"t.end"() : () -> ()'),
        function(_known("builtin.module", head="()[^b]") + '^b: "t.end"() : () -> ()'),
        _known("builtin.module", body=""),
        _known("builtin.module", body="^b(%a: i32):"),
        _known("builtin.module", "zeta, plain = 1, t.fine"),
        '"t.a"() <{sym_name = "s"}> : () -> ()\n"t.b"() {"sym_name" = "\\73"} : () -> ()\n',
        '#s = "f"\n"t.a"() {sym_name = #s} : () -> ()\n' + _known("func.func", _F),
        _known("t.table", body='"t.a"() {sym_name = "s"} : () -> ()\n' * 2),
        "!f = (i32) -> ()\n!i = i32\n"
        + _known("func.func", 'function_type = !f, sym_name = "f"', '^b(%a: !i): "t.e"() : !f'),
        "!i = i32\n" + _DEF + '"t.use"(%a) : (!i) -> ()\n',
        '%a = "t.def"() : () -> tensor<4 x f32>\n"t.use"(%a) : (tensor<4xf32>) -> ()\n',
        '"t.use"(%a) : (i64) -> ()\n' + _DEF,
        '"t.use"(%a#1, %b) : (i32, i32) -> ()\n' + _DEF,
        '"t.use"(%a) : (i32) -> ()\n' + _known("func.func", _F, body=_DEF),
        _DEF + function(_DEF),
        '%a, %b:2 = "t.def"() : () -> (i1, i2, i3)\n"t.use"(%b#1, %a#0) : (i3, i1) -> ()\n',
        '%a:2 = "t.def"() : () -> i32\n',
        '%a = "t.def"() : () -> ()\n',
        _DEF + '"t.use"(%a) : () -> ()\n',
        '"t.br"()[^b] : () -> ()\n',
        function('"cf.assert"()[^b] : () -> ()\n^b: "func.return"() : () -> ()'),
        function('"func.return"() : () -> ()\n"func.return"() : () -> ()'),
        function('"scf.yield"() : () -> ()'),
        _known("t.region", body='"func.return"() : () -> ()'),
        '"t.op"() {a, a} : () -> ()\n',
        '""() : () -> ()\n',
        "\n",
    ]
    for text, theirs in zip(texts, mlir_errors(texts), strict=True):
        assert errors(text) == theirs, text


@needs_mlir
@pytest.mark.parametrize(
    "flags",
    [
        "-mlir-print-debuginfo",
        *(
            pytest.param(flags, marks=pytest.mark.slow)
            for flags in [
                "",
                "-mlir-print-debuginfo -mlir-print-local-scope",
                "-mlir-print-value-users -mlir-print-elementsattrs-with-hex-if-larger=1",
                "-mlir-elide-elementsattrs-if-larger=3 -mlir-elide-resource-strings-if-larger=4",
            ]
        ),
    ],
)
@pytest.mark.parametrize("name", ["dialects.mlir", "targets.mlir"])
def test_whatever_it_prints_is_accepted_and_printed_back(name, flags):
    generic = mlir_opt((CASES / name).read_text(encoding="utf-8"), *flags.split())
    assert generic.returncode == 0, generic.stderr
    assert errors(generic.stdout) == []
    ours, theirs = (
        mlir_opt(text, *flags.split())
        for text in (print_file(parse(generic.stdout)), generic.stdout)
    )
    assert ours.returncode == 0, ours.stderr
    assert ours.stdout == theirs.stdout


@needs_mlir
def test_it_accepts_the_examples_and_what_the_pass_makes():
    texts = [path.read_text() for path in EXAMPLES.glob("*.mlir")]
    texts += [generate((4, 5), 0), mlir_opt((CASES / "dialects.mlir").read_text("utf-8")).stdout]
    for text in texts[:]:
        file = parse(text)
        run_passes(file.module, [rematerialize], serial_loop)
        texts.append(print_file(file))
    assert mlir_errors(texts) == [[]] * len(texts)
