"""What both commands and both tools share."""

from repro._support.errors import InputError
from repro._support.json_input import check_version, decode, from_json, parse_json
from repro._support.package_names import release_package_names
from repro._support.text import counted, listed, printable
from repro._support.wait_graph import WaitGraph

__all__ = [
    "InputError",
    "WaitGraph",
    "check_version",
    "counted",
    "decode",
    "from_json",
    "listed",
    "parse_json",
    "printable",
    "release_package_names",
]
