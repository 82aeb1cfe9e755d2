"""The reader and the printer: odd but good text, bad text, and the limits."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro._catalog.runtimes import serial_loop
from repro._support.errors import InputError
from repro.compiler._generator import generate
from repro.compiler._passes import run_passes
from repro.compiler._printer import print_file
from repro.compiler._reader import MAX_DEPTH, read
from repro.compiler._rematerialize import rematerialize
from repro.compiler._source import InvalidIR, Source
from tests.repro.compiler.support import CASES, EXAMPLES, errors, parse

ODD = r"""#set = affine_set<(d0) : (d0 - 1 >= 0, d0 <= 9)> // a comment with " and )
#number = -1.5e+3 : f32
!pointer = !t.ptr<http://a, "\22>", (i1) -> i2>
%a, %b:2 = "t.\C3\A9"() <[#set]> {"a b" = @x::@"y", u, d = distinct[0]<#number>} : ()
    -> (!pointer, (i1) -> (), tensor<2 x i8>) loc(#later)
"t.use"(%b#1, %a) ({ ^bb0(%x: i1 loc("f":1:2)): }, {}) {list = [1, // ] is no end
  2]} : (tensor<2xi8>, !t.ptr<http://a, "\22>", (i1) -> i2>) -> ((i1) -> i1)
#later = loc(unknown)
{-# dialect_resources: { builtin: { blob: "0x0100000001" } } #-}
"""
SAMPLES = [
    ODD,
    (EXAMPLES / "kernels.mlir").read_text(),
    *(path.read_text() for path in sorted(CASES.glob("[bo]*.mlir"))),
]


def test_odd_text_is_kept():
    assert errors(ODD) == []
    printed = print_file(parse(ODD))
    for piece in (*ODD.splitlines()[1:3], "[1, // ] is no end\n", 'loc("f":1:2)', "0x0100000001"):
        assert piece in printed
    assert '%0:3 = "t.é"() <[#set]>' in printed
    assert '"t.use"(%0#2, %0#0)' in printed
    assert print_file(parse(printed)) == printed


def test_the_generator_is_seeded_and_nests_as_the_shape():
    text = generate((3, 2, 2), 7)
    assert text == generate((3, 2, 2), 7) != generate((3, 2, 2), 8)
    assert (text.count('"builtin.module"'), text.count('"func.func"')) == (1 + 3 + 6, 12)
    assert errors(text) == []


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("hello", 1, "expected operation name in quotes, but found 'h'"),
        ('"t.a"()', 8, "expected ':' followed by operation type, but the file ends"),
        ('"t.a"() ({', 11, "expected '}' to end the region, but the file ends"),
        ('"t.a', 1, "string literal is not closed, or has an unknown escape"),
        ('"t.a"() {x = ["\\q"]}', 15, "string literal is not closed, or has an unknown escape"),
        ('"t.a"() : () -> tensor<4', 23, "'<' is never closed"),
        ('"t.a"() : () -> tensor<(4>', 26, "expected ')', but found '>'"),
        ('"t.a"() : () -> int', 17, "expected a type, but found 'i'"),
        ('"t.a"() : () -> !t', 17, "undefined symbol alias id 't'"),
        ('"t.a"() {x = } : () -> ()', 14, "expected an attribute value, but found '}'"),
        ('"t.a"() {x = ture} : () -> ()', 14, "expected an attribute value, but found 'ture'"),
        ('"t.a"() {""} : () -> ()', 10, "expected valid attribute name"),
        ('"t.a"() : () -> f23', 17, "expected a type, but found 'f'"),
        ('"t.a"() () : () -> ()', 10, "expected '{' to begin a region"),
        ("!a = 1", 6, "expected a type, but found '1'"),
        ("#a.b = 1", 1, "attribute names with a '.' are reserved for dialect-defined names"),
        ('"t.a"()[] : () -> ()', 9, "expected block name"),
        ("#a = 1 #a = 2", 8, "redefinition of attribute alias id 'a'"),
        ("%a:" + "9" * 5000, 4, "expected integer number of results, but found '9'"),
        ("{-# a }", 5, "unknown key 'a' in file metadata dictionary"),
        (
            "{-# external_resources: {} }",
            28,
            "expected '#-}' to end the file metadata, but found '}'",
        ),
        ('"t.é€"(%a) : (i1) -> ()', 11, "use of undeclared SSA value name"),
    ],
)
def test_bad_text_gets_a_located_error(text, column, message):
    assert errors(text) == [(1, column, message)]


@pytest.mark.parametrize(
    "text", ["module {}", "func.func @f()", '"t.a"() ({ %0 = arith.constant 1 }) : () -> ()']
)
def test_custom_syntax_gets_the_command_that_converts_it(text):
    command = "mlir-opt -allow-unregistered-dialect -mlir-print-op-generic 'my file.mlir'"
    with pytest.raises(InputError, match=rf"^my file.mlir:1:\d+: .* {re.escape(command)}$"):
        read(Source(text, "my file.mlir"))


def test_regions_past_the_limit_are_refused_before_the_rest_is_read():
    assert errors('"t.a"() ({' * MAX_DEPTH + "}) : () -> ()" * MAX_DEPTH) == []
    with pytest.raises(InputError, match=f"nested past the limit of {MAX_DEPTH}"):
        parse('"t.a"() ({' * (MAX_DEPTH + 1) + "?")


def test_brackets_nest_to_any_depth():
    assert errors('"t.a"() {x = ' + "[" * 20_000 + "]" * 20_000 + "} : () -> ()") == []


def test_aliases_that_double_are_not_expanded_without_end():
    aliases = "".join(f"!t{n + 1} = tuple<!t{n}, !t{n}>\n" for n in range(200))
    text = f'!t0 = i1\n{aliases}%a = "t.a"() : () -> !t200\n"t.b"(%a) : (!t200) -> ()'
    assert errors(text) == []
    assert "different type" in errors(text.replace("(!t200)", "(!t199)"))[0][2]


def assert_handled(text):
    source = Source(text)
    try:
        file = read(source)
        run_passes(file.module, [], serial_loop)
    except InputError as error:
        assert re.match(r"<text>:\d+:\d+: ", str(error))
    except InvalidIR as invalid:
        assert all(0 <= each.offset <= len(source.text) for each in invalid.diagnostics)
        for line in source.render(invalid.diagnostics).removesuffix("\n").split("\n"):
            assert re.match(r"<text>:[1-9]\d*:[1-9]\d*: (error|note): ", line)
            assert line.isprintable()
    else:
        run_passes(file.module, [rematerialize], serial_loop)
        printed = print_file(file)
        assert errors(printed) == []
        assert print_file(parse(printed)) == printed


_PIECES = st.sampled_from(
    [
        *'()[]{}<>,:=%^#!@"\\\n\0\x1b\udcffé0-',
        *(
            "->",
            "//",
            "::",
            "{-#",
            "#-}",
            "({",
            "})",
            "loc",
            "i32",
            "%a",
            "%a#1",
            "^bb0:",
            "[^next]",
        ),
        *('"func.func"', '"builtin.module"', '"t.a"() : () -> ()', "sym_name = 1,", ""),
    ]
)


@st.composite
def damaged(draw):
    tokens = re.findall(r"\w+|\s+|.", draw(st.sampled_from(SAMPLES)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(tokens)))
        tokens[at : at + draw(st.integers(0, 3))] = [draw(_PIECES | st.sampled_from(tokens))]
    return "".join(tokens)


_FUZZ = damaged() | st.lists(_PIECES).map("".join) | st.text()


@settings(max_examples=80)
@given(_FUZZ)
def test_fuzzed_text_is_read_or_located(text):
    assert_handled(text)


@pytest.mark.slow
@settings(max_examples=1000)
@given(damaged())
def test_much_fuzzed_text_is_read_or_located(text):
    assert_handled(text)


def test_a_file_cut_off_anywhere_is_read_or_located():
    for end in range(len(ODD)):
        assert_handled(ODD[:end])
