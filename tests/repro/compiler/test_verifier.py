"""The verifier on every runtime, under the explorer, and on large or deep input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import repro
from repro._catalog.runtimes import RUNTIMES, serial_loop
from repro._workloads import WORKLOADS
from repro.compiler._dominators import dominator_spans
from repro.compiler._generator import generate
from repro.compiler._ir import Block, Operation
from repro.compiler._passes import run_passes
from repro.compiler._printer import print_file
from repro.compiler._reader import MAX_DEPTH
from repro.compiler._rematerialize import rematerialize
from tests.repro.compiler.support import CASES, EXAMPLES, errors, function, parse

SAFE = [name for name, runtime in RUNTIMES.items() if not runtime.can_hang]
BROKEN = generate((3, 2, 3), 1, steps=1, broken=0.5)


def backwards(n, body):
    for index in reversed(range(n)):
        body(index)


def test_every_bad_function_is_reported_in_input_order():
    assert [line for line, *_ in errors((CASES / "bad20_two_bad_functions.mlir").read_text())] == [
        4,
        9,
    ]
    lines = [n for n, line in enumerate(BROKEN.splitlines(), 1) if "(%late)" in line]
    assert len(lines) > 3
    assert [line for line, *_ in errors(BROKEN, backwards)] == lines


def test_a_modules_own_error_takes_its_place_among_those_of_its_functions():
    bad = '%a = "t.a"(%a) : (i1) -> i1'
    text = function(bad) + function(bad) + function(bad, name="g")
    assert [(line, message[:7]) for line, _, message in errors(text)] == [
        (2, "operand"),
        (4, "redefin"),
        (5, "operand"),
        (8, "operand"),
    ]


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize("runtime", SAFE)
def test_diagnostics_do_not_depend_on_the_runtime(runtime, workers):
    with RUNTIMES[runtime].open(workers) as loop:
        assert errors(BROKEN, loop) == errors(BROKEN)


def test_loops_nest_as_the_modules_do_and_one_item_needs_none():
    sizes = []

    def loop(n, body):
        sizes.append(n)
        serial_loop(n, body)

    errors(generate((3, 1, 2), 0), loop)
    assert sizes == [3, 2, 2, 2]


def explore_example(runtime, **options):
    job = WORKLOADS["verify"].prepare(file=EXAMPLES / "nested.mlir")

    def program():
        with RUNTIMES[runtime].open(2) as loop:
            job(loop)

    # The port shares data only under locks, so its schedules may be pruned. The context's may not.
    return repro.explore(program, prune=runtime != "context", timeout=200, **options)


def test_the_explorer_finds_the_deadlock_on_buggy():
    result = explore_example("buggy", preemptions=1)
    assert result.verdict == "deadlock"
    assert "_verifier.py" in result.explain()


@pytest.mark.timeout(240)
@pytest.mark.parametrize("preemptions", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("runtime", ["fixed", "context"])
@pytest.mark.slow
def test_the_explorer_finds_none_on(runtime, preemptions):
    assert explore_example(runtime, preemptions=preemptions).verdict == "exhausted"


@settings(max_examples=100)
@given(st.lists(st.lists(st.integers(0, 99), max_size=3), min_size=1, max_size=14))
def test_a_block_dominates_what_cannot_be_reached_without_it(edges):
    blocks = [Block() for _ in edges]
    for block, targets in zip(blocks, edges, strict=True):
        successors = tuple(blocks[target % len(blocks)] for target in targets)
        block.operations.append(Operation("t.br", 0, successors=successors))

    def reachable(without):
        seen, pending = set(), [blocks[0]]
        while pending:
            if (block := pending.pop()) not in seen and block is not without:
                seen.add(block)
                pending += block.successors
        return seen

    spans = dominator_spans(blocks)
    assert set(spans) == reachable(None)
    for block, (first, last) in spans.items():
        dominated = {other for other in spans if first <= spans[other][0] < last}
        assert dominated == set(spans) - reachable(block)


def test_a_dominator_chain_far_longer_than_the_stack():
    link = '^b{0}: "t.br"(%a)[^b{1}, ^b{2}] : (i1) -> ()'.format
    body = [
        '%a = "t.a"()[^b0] : () -> i1',
        *(link(n, n + 1, n // 2) for n in range(3000)),
        '^b3000: "t.use"(%z) : (i1) -> ()\n%z = "t.a"() : () -> i1',
    ]
    assert errors(function("\n".join(body))) == [(3003, 9, "operand #0 does not dominate this use")]


@pytest.mark.parametrize("runtime", SAFE)
def test_the_deepest_input_fits_the_stack_with_a_loop_at_every_level(runtime):
    module = '"builtin.module"() ({{\n{}}}) : () -> ()\n'.format
    text = function('"t.end"() : () -> ()')
    for level in range(MAX_DEPTH - 1):
        text = module(module("^bb0:") + text) if level else module(text)
    file = parse(text)
    with RUNTIMES[runtime].open(1) as loop:
        assert len(run_passes(file.module, [rematerialize], loop)) == 1
    assert errors(print_file(file)) == []


CONSTANT = '%a = "arith.constant"() : () -> i1\n'
USE = '"t.use"(%a) : (i1) -> ()\n'
RETURN, YIELD = '"func.return"() : () -> ()\n', '"scf.yield"() : () -> ()\n'


def holding(name, body):
    return f'"{name}"() ({{\n{body}}}) {{sym_name = "s"}} : () -> ()\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function(CONSTANT), "block with no terminator"),
        (function(RETURN + RETURN), "must be the last operation"),
        (function(YIELD), "expects parent op"),
        (function(holding("scf.if", USE + CONSTANT + YIELD) + RETURN), "does not dominate"),
        (function(holding("scf.for", CONSTANT + USE) + RETURN), "to end with 'scf.yield'"),
        (function(holding("scf.for", "") + RETURN), "to have a block"),
        (CONSTANT + holding("gpu.module", USE + '"gpu.module_end"() : () -> ()'), "outside"),
        (holding("gpu.module", ""), "to have a block"),
        ('"gpu.module"() : () -> ()', "requires one region"),
        (function(holding("t.graph", USE + CONSTANT) + RETURN), None),
    ],
    ids=lambda value: value if value and "\n" not in value else "",
)
def test_the_traits_of_registered_operations(text, message):
    assert [message in found for *_, found in errors(text)] == [True] * bool(message)


_CALL = '"func.call"() <{callee = @g}> : () -> ()\n"func.return"() : () -> ()'
_G = function('"func.return"() : () -> ()', name="g")


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (function(_CALL) + _G, True),
        (function(_CALL), False),
        (function(_CALL) + '"t.g"() {sym_name = "g"} : () -> ()', False),
        (f'"builtin.module"() ({{ {function(_CALL)} }}) : () -> ()\n{_G}', False),
        (f'"t.module"() ({{ {function(_CALL)} {_G} }}) : () -> ()', True),
    ],
    ids=["defined", "undefined", "no function", "in an outer module", "in an unknown module"],
)
def test_a_callee_is_a_function_of_the_nearest_module(text, valid):
    refused = "'func.call' op 'g' does not reference a valid 'func.func'"
    assert [message for _, _, message in errors(text)] == ([] if valid else [refused])


def test_a_return_gives_the_functions_results():
    text = function('%a = "t.def"() : () -> i32\n"func.return"(%a) : (i32) -> ()')
    assert errors(text) == [(3, 1, "'func.return' op gives (i32), but its parent needs ()")]
