"""Tokens, types and attributes. What need not be understood is skipped as balanced text."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from repro.compiler._ir import Attribute, Signature, SymbolRef, Type
from repro.compiler._source import Diagnostic, InvalidIR, encode

_T = TypeVar("_T")

_SPACE = r"[ \t\n]*(?://[^\n]*[ \t\n]*)*"
_STRING = r'"[^"\\\n]*(?:\\(?:["\\nt]|[0-9a-fA-F]{2})[^"\\\n]*)*"'
# What may follow %, ^, # or !.
SUFFIX = r"(?:[0-9]+|[A-Za-z$._-][\w$.-]*)"


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.match`: the token, and the space and comments after it."""
    return re.compile(f"({pattern}){_SPACE}", re.ASCII)


STRING = token(_STRING)
WORD = token(r"[A-Za-z_][\w$.]*")
_NOTHING = token("")
_NUMBER = token(r"-?[ ]*(?:0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)")
_SYMBOL = token(rf"@(?:[A-Za-z_][\w$.]*|{_STRING})")
_DIALECT_ATTRIBUTE = token(f"#{SUFFIX}")
_DIALECT_TYPE = token(f"!{SUFFIX}")
_SCALAR = token(r"(?:[su]?i[0-9]+|f(?:16|32|64|80|128|[0-9]E\w+)|bf16|tf32|index|none)(?![\w$.])")
_FLAG = token(r"(?:true|false|unit)(?![\w$.])")
_CONTAINER = token(r"(?:tensor|memref|vector|tuple|complex)(?![\w$.])")
_LOCATION = token(r"loc(?![\w$.])")

_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_IN_BRACKETS = re.compile(rf'{_STRING}|[#!][\w$.-]+<|->|[<>]=|//|[][(){{}}<>"]')
_IN_KEY = re.compile(rf"{_STRING}|[#!][\w$.-]+|(?<!:)//[^\n]*|\s+")
_ESCAPE = re.compile(rb'\\(["\\nt]|..)')
_ESCAPED = {b'"': b'"', b"\\": b"\\", b"n": b"\n", b"t": b"\t"}
# Aliases of aliases can double in length at each step. Past this length they stay names.
_MAX_EXPANSION = 1000


def unquote(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    data = _ESCAPE.sub(lambda m: _ESCAPED.get(m[1]) or bytes([int(m[1], 16)]), encode(literal))
    return data[1:-1].decode("utf-8", "surrogateescape")


def fail(offset: int, message: str, note: Diagnostic | None = None) -> NoReturn:
    raise InvalidIR(Diagnostic(offset, message, note))


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        # Where the next token starts, and where the last one ended.
        self.at = self.end = 0
        self._types: dict[str, Type] = {}
        self._expansions: dict[str, str] = {}
        self._aliases: dict[str, Attribute] = {}
        self.move_to(0)

    def match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.at)
        if found is None:
            return None
        self.end, self.at = found.end(1), found.end()
        return found[1]

    def move_to(self, end: int) -> None:
        self.at = end
        self.match(_NOTHING)

    def sees(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.at)

    def take(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.at):
            return False
        self.move_to(self.at + len(literal))
        return True

    def expect(self, literal: str, purpose: str) -> None:
        if not self.take(literal):
            self.expected(f"'{literal}' {purpose}")

    def expected(self, what: str) -> NoReturn:
        if self.at == len(self.text):
            fail(self.end, f"expected {what}, but the file ends")
        if self.sees('"') and not STRING.match(self.text, self.at):
            fail(self.at, "string literal is not closed, or has an unknown escape")
        fail(self.at, f"expected {what}, but found '{self.text[self.at]}'")

    def listed(self, element: Callable[[], _T], closer: str, what: str) -> tuple[_T, ...]:
        """Elements between commas, up to and including `closer`."""
        if self.take(closer):
            return ()
        found = [element()]
        while self.take(","):
            found.append(element())
        self.expect(closer, f"to end {what}")
        return tuple(found)

    def skip_brackets(self, opener: str, *, dialect: bool = False) -> None:
        """Skip from `opener` to its partner. In a dialect's own text, `//` starts no comment."""
        if not self.sees(opener):
            self.expected(f"'{opener}'")
        text, at = self.text, self.at + 1
        # For each open bracket: its offset, and whether it is in a dialect's text.
        opened = [(self.at, dialect)]
        while opened:
            start, dialect = opened[-1]
            found = _IN_BRACKETS.search(text, at)
            if found is None:
                fail(start, f"'{text[start]}' is never closed")
            piece, at = found[0], found.end()
            if piece in ("<=", ">="):
                if text[start] == "(" and not dialect:
                    continue  # A constraint of an affine set.
                piece, at = piece[0], at - 1
            if piece[-1] in _CLOSERS:
                opened.append((at - 1, dialect or len(piece) > 1))
            elif piece == _CLOSERS[text[start]]:
                opened.pop()
            elif piece == "//" and not dialect:
                at = text.find("\n", at) + 1 or len(text)
            elif piece == '"':
                self.at = at - 1
                self.expected("a string")
            elif len(piece) == 1:
                note = Diagnostic(start, f"to match this '{text[start]}'")
                fail(at - 1, f"expected '{_CLOSERS[text[start]]}', but found '{piece}'", note)
        self.move_to(at)

    def _dialect_symbol(self, pattern: re.Pattern[str]) -> str | None:
        start = self.at
        name = self.match(pattern)
        if name is not None:
            if self.sees("<") and self.at == self.end:
                self.skip_brackets("<", dialect=True)
            elif "." not in name and name not in self._aliases:
                fail(start, f"undefined symbol alias id '{name[1:]}'")
        return name

    def _key(self, text: str) -> str:
        room = _MAX_EXPANSION

        def replace(found: re.Match[str]) -> str:
            nonlocal room
            piece = found[0]
            if piece in self._expansions and room > 0:
                room -= len(self._expansions[piece])
                return self._expansions[piece]
            return piece if piece[0] in '"#!' else ""

        return _IN_KEY.sub(replace, text)

    def type(self) -> Type:
        start = self.at
        if self.sees("("):
            self.skip_brackets("(")
            self.expect("->", "in function type")
            if self.sees("("):
                self.skip_brackets("(")
            else:
                self.type()
        elif self.match(_SCALAR):
            pass
        elif self.match(_CONTAINER):
            self.skip_brackets("<")
        elif not self._dialect_symbol(_DIALECT_TYPE):
            self.expected("a type")
        text = self.text[start : self.end]
        if text not in self._types:
            self._types[text] = Type(text, self._key(text))
        return self._types[text]

    def signature(self) -> Signature:
        start = self.at
        if self.sees("!"):
            aliased = self._aliases.get(self.type().text)
            return (
                aliased if isinstance(aliased, Signature) else fail(start, "expected function type")
            )
        self.expect("(", "to start a function type")
        inputs = self.listed(self.type, ")", "the type list")
        self.expect("->", "in function type")
        results = self.listed(self.type, ")", "the type list") if self.take("(") else (self.type(),)
        return Signature(inputs, results)

    def location(self) -> str:
        start = self.at
        if not self.match(_LOCATION):
            return ""
        self.skip_brackets("(")
        return self.text[start : self.end]

    def attribute(self) -> Attribute:
        value: Attribute = None
        if self.sees("("):
            return self.signature()
        if self.sees(("[", "{")):
            self.skip_brackets(self.text[self.at])
        elif literal := self.match(STRING):
            value = unquote(literal)
        elif literal := self.match(_NUMBER):
            value = int(literal) if literal.isdigit() and len(literal) < 40 else None
        elif literal := self.match(_SYMBOL):
            value = SymbolRef(unquote(literal[1:]) if literal[1] == '"' else literal[1:])
            while self.take("::"):
                value = None
                if not self.match(_SYMBOL):
                    self.expected("a nested symbol reference")
        elif name := self._dialect_symbol(_DIALECT_ATTRIBUTE if self.sees("#") else _DIALECT_TYPE):
            value = self._aliases.get(name)
        elif not (self.location() or self.match(_SCALAR) or self.match(_FLAG)):
            # Any other word leads brackets, as `dense` and `affine_map` do.
            start = self.at
            word = self.match(WORD) or self.expected("an attribute value")
            if word == "distinct":
                self.skip_brackets("[")
            if not self.sees("<"):
                fail(start, f"expected an attribute value, but found '{word[:80]}'")
            self.skip_brackets("<")
        if self.take(":"):
            self.type()
            return value if isinstance(value, int) else None
        return value

    def dictionary(self) -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start = self.at
            key = self.match(WORD) or unquote(self.match(STRING) or self.expected("attribute name"))
            if not key:
                fail(start, "expected valid attribute name")
            if key in entries:
                fail(start, f"duplicate key '{key}' in dictionary attribute")
            entries[key] = self.attribute() if self.take("=") else None

        self.expect("{", "to start the attributes")
        self.listed(entry, "}", "the attributes")
        return entries

    def metadata(self) -> str:
        """Read `{-# section: {owner: {key: value}} #-}`, and return its text."""

        def entry(depth: int) -> None:
            start = self.at
            key = self.match(WORD) or self.match(STRING) or self.expected("a resource key")
            if depth == 0 and key not in ("dialect_resources", "external_resources"):
                fail(start, f"unknown key '{key[:80]}' in file metadata dictionary")
            self.expect(":", "after a resource key")
            if depth < 2:
                self.expect("{", "to start the resources")
                self.listed(lambda: entry(depth + 1), "}", "the resources")
            elif not (self.match(STRING) or self.match(_FLAG)):
                self.expected("a resource value")

        start = self.at
        self.expect("{-#", "to start the file metadata")
        self.listed(lambda: entry(0), "#-}", "the file metadata")
        return self.text[start : self.end]

    def alias_definition(self) -> str:
        """Read `#name = attribute` or `!name = type`, and return its text."""
        start = self.at
        kind, pattern = (
            ("type", _DIALECT_TYPE) if self.sees("!") else ("attribute", _DIALECT_ATTRIBUTE)
        )
        name = self.match(pattern) or self.expected("an alias name")
        if name in self._aliases:
            fail(start, f"redefinition of {kind} alias id '{name[1:]}'")
        if "." in name:
            fail(start, f"{kind} names with a '.' are reserved for dialect-defined names")
        self.expect("=", f"in {kind} alias definition")
        body = self.at
        if kind == "type":
            self.type()  # Only to refuse what is none: `attribute` also understands a signature.
            self.move_to(body)
        self._aliases[name] = self.attribute()
        if self.end - body <= _MAX_EXPANSION:
            expansion = self._key(self.text[body : self.end])
            if len(expansion) <= _MAX_EXPANSION:
                self._expansions[name] = expansion
        return self.text[start : self.end]
