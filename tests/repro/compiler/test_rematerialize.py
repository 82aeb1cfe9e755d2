"""The pass and the pass manager."""

import hashlib
from collections import Counter
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro._catalog.runtimes import serial_loop
from repro.compiler._generator import generate
from repro.compiler._ir import Type
from repro.compiler._passes import run_passes
from repro.compiler._pressure import Liveness, budget, occupancy, width
from repro.compiler._printer import print_file
from repro.compiler._rematerialize import rematerialize
from repro.compiler._scoring import Rounds, find_candidates
from repro.compiler._source import InvalidIR
from tests.repro.compiler.support import EXAMPLES, errors, function, parse

SEEDS = st.integers(0, 2**32)


def functions(file):
    return file.module.regions[0][0].operations


def interpret(op, seed):
    """What a function's effects see, in order, on one pseudo-random path through it.

    A value is a hash of how it was computed, and of the time if its operation has an effect.
    """
    values, trace = {}, []

    def digest(*parts):
        return hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()

    def run(block):
        for value in block.arguments:
            values[value] = digest(seed, len(trace))
        for each in block.operations:
            seen = (each.name, each.attributes.properties, [values[v] for v in each.operands])
            if not each.name.startswith("arith."):
                trace.append(seen)
                seen = (seen, seed, len(trace))
            for region in each.regions:
                run(region[0])
            values.update((v, digest(seen, n)) for n, v in enumerate(each.results))
        return each.successors and each.successors[digest(seen)[0] % len(each.successors)]

    block = op.regions[0][0]
    while block:
        block = run(block)
    return trace


def test_the_interpreter_notices_a_changed_value():
    text = (EXAMPLES / "kernels.mlir").read_text()
    one, other = (
        functions(parse(each))[0] for each in (text, text.replace("dense<1>", "dense<9>"))
    )
    assert interpret(one, 0) != interpret(other, 0)


@given(SEEDS)
@pytest.mark.slow
def test_the_pass_keeps_the_ir_valid_and_its_values_the_same(seed):
    file = parse(generate((3,), seed))
    before = [[interpret(op, path) for path in range(3)] for op in functions(file)]
    reports = [rematerialize(op) for op in functions(file)]
    printed = print_file(file)
    assert errors(printed) == []
    assert "placeholder" not in printed
    for op, traces, report in zip(functions(parse(printed)), before, reports, strict=True):
        assert [interpret(op, path) for path in range(3)] == traces
        assert Liveness(op.regions[0]).registers() == report.registers_after
        assert report.registers_after <= report.registers_before
        if report.objective == "occupancy" and report.outcome in ("moved", "rescheduled"):
            assert occupancy(report.registers_after) > occupancy(report.registers_before)
        assert report.objective == "occupancy" or report.outcome != "rolled back"


def doomed(seed):
    """A generated function, after a block whose pressure no move can bring down a whole wave."""
    text = generate((1,), seed).replace("register_limit", "unused")
    peak = '%peak = "t.load"() : () -> vector<129xi32>\n"t.br"()[^rest] : () -> ()\n^rest:'
    return text.replace("^entry(%x: i32):", f"^entry(%x: i32):\n{peak}").replace(
        '"t.return"() : ()', '"t.return"(%peak) : (vector<129xi32>)'
    )


@given(SEEDS)
def test_a_rollback_restores_the_input_exactly(seed):
    file = parse(doomed(seed))
    (op,) = functions(file)
    before = print_file(file), [list(block.operations) for block in op.regions[0]]
    report = rematerialize(op)
    assert report.outcome == ("rolled back" if report.moves else "unchanged")
    assert (print_file(file), [block.operations for block in op.regions[0]]) == before


def test_with_rollback_before_revert_the_verifier_catches_each_use_before_definition():
    seen = Counter()
    for seed in range(100):
        file = parse(doomed(seed))
        try:
            run_passes(file.module, [partial(rematerialize, rollback_first=True)], serial_loop)
            caught = False
        except InvalidIR as invalid:
            assert invalid.diagnostics[0].message.endswith("does not dominate this use")
            caught = True
        misplaced = False
        for block in functions(file)[0].regions[0]:
            later = set()
            for op in reversed(block.operations):
                misplaced |= not later.isdisjoint(op.operands)
                later.update(op.results)
        assert caught == misplaced
        seen[caught] += 1
    assert seen[True] >= 3


def test_the_example_ends_in_each_way():
    file = parse((EXAMPLES / "kernels.mlir").read_text())
    found = [
        (r.objective, r.outcome, r.moves, r.registers_before, r.registers_after)
        for _, r in run_passes(file.module, [rematerialize], serial_loop)
    ]
    assert found == [
        ("occupancy", "rescheduled", ("%bias",), 25, 17),
        ("spilling", "moved", ("%seldom",), 33, 25),
        ("occupancy", "rolled back", ("%next",), 31, 31),
    ]


def test_a_worse_schedule_is_reverted_and_the_moves_kept(monkeypatch):
    def loads_first(block, liveness):
        return sorted(block.operations, key=lambda op: op.name != "t.load")

    monkeypatch.setattr("repro.compiler._rematerialize.schedule", loads_first)
    wide = "vector<20xi32>"
    pair = '%{0} = "t.load"() : () -> {1}\n"t.store"(%{0}) : ({1}) -> ()\n'.format
    file = parse(
        function(f"{constant('c', 8)}{pair('a', wide)}{pair('b', wide)}{goto('end')}{use('c', 8)}")
    )
    (op,) = functions(file)
    report = rematerialize(op)
    assert (report.outcome, report.registers_before, report.registers_after) == ("moved", 28, 20)
    assert [each.name for each in op.regions[0][0].operations] == ["t.load", "t.store"] * 2 + [
        "t.br"
    ]


def test_occupancy_and_widths():
    budgets = [24, 28, 32, 36, 40, 48, 64, 84, 128, 256]
    assert [budget(waves) for waves in range(10, 0, -1)] == budgets
    assert [occupancy(most) for most in budgets] == list(range(10, 0, -1))
    assert [occupancy(most + 1) for most in budgets] == list(range(9, -1, -1))
    assert occupancy(0) == 10
    widths = {"i1": 1, "i33": 2, "index": 2, "f64": 2, "vector<2x3xf16>": 3, "memref<9xi64>": 1}
    assert {text: width(Type(text, text)) for text in widths} == widths


def constant(name, lanes=1, op="arith.constant"):
    return f'%{name} = "{op}"() : () -> vector<{lanes}xi32>\n'


def double(name, operand):
    return f'%{name} = "arith.addi"(%{operand}) : (vector<1xi32>) -> vector<1xi32>\n'


def use(name, lanes=1):
    return f'"t.use"(%{name}) : (vector<{lanes}xi32>) -> ()\n'


def goto(label, frequency=1):
    """End a block that has this frequency, and start the next."""
    return f'"t.br"()[^{label}] {{frequency = {frequency}}} : () -> ()\n^{label}:\n'


def analyse(text):
    (op,) = functions(parse(function(text)))
    liveness = Liveness(op.regions[0])
    return find_candidates(op.regions[0], liveness), liveness


_LOAD = constant("x", op="t.load")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (constant("a") + goto("b") + use("a"), ["%a"]),
        (constant("a") + use("a") + goto("b") + '"t.end"() : () -> ()', []),
        (constant("a") + goto("b") + use("a") + use("a"), []),
        (_LOAD + goto("b") + use("x"), []),
        (constant("a", op="arith.divsi") + goto("b") + use("a"), []),
        (_LOAD + double("a", "x") + goto("b") + use("a") + use("x"), ["%a"]),
        # %x is live in the defining block, but not at the user.
        (_LOAD + goto("d") + double("a", "x") + use("x") + goto("b") + use("a"), []),
        (_LOAD + double("a", "x") + goto("b") + use("x") + use("a"), []),
        (constant("a") + goto("b") + f'"t.scope"() ({{ {use("a")} }}) : () -> ()', ["%a"]),
        (constant("a") + '"t.end"() : () -> ()\n^dead:' + use("a"), []),
        # A chain: the loop keeps %a live at the user of %c.
        (
            constant("a")
            + goto("b")
            + double("c", "a")
            + goto("d")
            + use("c")
            + '"t.br"()[^b] : () -> ()',
            ["%a"],
        ),
    ],
)
def test_candidates(text, names):
    assert [candidate.value.name for candidate in analyse(text)[0]] == names


def test_scores():
    text = constant("a", 3) + goto("b", 10) + goto("c", 7) + use("a", 3) + goto("d", 2) + _LOAD
    (candidate,), liveness = analyse(text)
    assert list(candidate.savings.values()) == [False, True, False]
    # Twice the certain 7 beats the hoped-for 10. Then 10 less 2, and 3 * (1 + 2 + 1).
    assert Rounds([candidate], liveness, 2, spilling=True).score(candidate) == (14, 8, 12)
    assert Rounds([candidate], liveness, 2, spilling=False).score(candidate) == (0, 8, 12)
    assert Rounds([candidate], liveness, 3, spilling=True).score(candidate)[2] == 0


def test_a_saving_that_was_only_hoped_for_leads_to_another_round():
    # %a scores highest, but is needed at the peak. Ties go to the earlier of %b and %c.
    peak = constant("x", 9, "t.load") + use("a", 4) + use("x", 9)
    text = constant("a", 4) + constant("b") + constant("c") + goto("peak") + peak
    both = '"t.use"(%a, %x) : (vector<4xi32>, vector<9xi32>) -> ()\n'
    text = text.replace(use("a", 4), both) + goto("end") + use("b") + use("c")
    rounds = Rounds(*analyse(text), 14, spilling=False)
    rounds.run()
    assert [each.value.name for each in rounds.moved.values()] == ["%a", "%b"]
    assert rounds.count == 2


def plain_rounds(body, limit):
    """The rounds as they are described: everything is measured, scored and sorted each time."""
    moves = []
    candidates = find_candidates(body, Liveness(body))
    while True:
        liveness = Liveness(body)
        excess = {block: liveness.pressure(block) - limit for block in liveness.blocks}
        score = Rounds([], liveness, limit, spilling=True).score
        ranked = sorted((each for each in candidates if score(each)[2]), key=score, reverse=True)
        if not ranked:
            return moves
        for each in ranked:
            if all(excess[block] <= 0 for block in each.savings):
                break
            for block in each.savings:
                excess[block] -= liveness.width[each.value]
            each.source.operations.remove(each.op)
            each.destination.operations.insert(
                each.destination.operations.index(each.user), each.op
            )
            candidates.remove(each)
            moves.append(each.op)


@given(SEEDS, st.integers(1, 12))
def test_rounds_move_what_the_plain_description_moves(seed, excess):
    (body,) = functions(parse(generate((1,), seed, steps=6)))[0].regions
    liveness = Liveness(body)
    limit = liveness.registers() - excess
    rounds = Rounds(find_candidates(body, liveness), liveness, limit, spilling=True)
    rounds.run()
    assert list(rounds.moved) == plain_rounds(body, limit)
    afresh = Liveness(body)
    assert (liveness.live_in, liveness.live_out) == (afresh.live_in, afresh.live_out)


def test_dead_code_in_a_region_may_name_a_later_value():
    dead = f'"t.scope"() ({{ "t.end"() : () -> ()\n^dead: {use("x")} }}) : () -> ()\n'
    text = function(constant("a", 30) + dead + _LOAD + goto("b") + use("a", 30))
    file = parse(text)
    assert run_passes(file.module, [rematerialize], serial_loop)[0].report.moves == ("%a",)
    assert print_file(file).count('"t.') == text.count('"t.')


def test_the_manager_verifies_after_each_pass_and_stops_only_the_broken_function():
    calls = []

    def breaks_g(op):
        if op.symbol == "g":
            op.regions[0][0].operations.reverse()

    file = parse("".join(function(_LOAD + use("x"), name=name) for name in "fgh"))
    with pytest.raises(InvalidIR) as caught:
        run_passes(file.module, [breaks_g, lambda op: calls.append(op.symbol)], serial_loop)
    assert len(caught.value.diagnostics) == 1
    assert calls == ["f", "h"]


def test_no_pass_sees_invalid_input():
    with pytest.raises(InvalidIR):
        run_passes(parse(function(use("x") + _LOAD)).module, [pytest.fail], serial_loop)
