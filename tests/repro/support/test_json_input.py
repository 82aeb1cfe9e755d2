import re
from dataclasses import dataclass, field
from typing import Literal

import pytest

from repro._support import InputError, decode, from_json, parse_json


@dataclass
class Record:
    kind: Literal["a", "b"]
    seconds: float = 0.0
    numbers: tuple[int, ...] | None = None
    extra: dict[str, object] = field(default_factory=dict)


def test_records_are_built_with_their_defaults_and_unknown_keys_are_ignored():
    data = [{"kind": "a", "new": 1}, {"kind": "b", "seconds": 2, "numbers": [3], "extra": {"k": 4}}]
    assert from_json(list[Record], data, "it") == [Record("a"), Record("b", 2, (3,), {"k": 4})]


@pytest.mark.parametrize(
    ("data", "path"),
    [
        ({}, "kind"),
        ({"kind": ["a"]}, "kind"),
        ({"kind": "a", "numbers": [1, True]}, "numbers[1]"),
        ({"kind": "a", "extra": None}, "extra"),
    ],
)
def test_a_wrong_value_is_named(data, path):
    with pytest.raises(InputError, match=re.escape(f"the file is damaged: {path} is")):
        from_json(Record, data, "the file")


@pytest.mark.parametrize("item", ["{}", "[]", '{"":0}', '"ab"'])
def test_json_that_would_fill_the_memory_is_not_parsed(item):
    with pytest.raises(ValueError, match="nearly empty"):
        parse_json("[" + f"{item}," * 1_100_000 + "0]")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_read_with_or_without_a_mark(encoding):
    assert decode("Thread é".encode(encoding)) == "Thread é"
