"""Saved dumps, as people paste them.

`content` tries each reader. `embedded_json` finds the JSON of py-spy or a campaign. Any other dump
goes through one reader: `text` undoes what logs and terminals did to it, `stacks` collects the
frames that `syntax` recognises, `threads` groups them into dumps, and `completeness` says what is
missing.
"""

from stress._diagnosis.readers.files import MAX_MEGABYTES, read, read_file
from stress._diagnosis.readers.pyspy_json import read_py_spy_json

__all__ = ["MAX_MEGABYTES", "read", "read_file", "read_py_spy_json"]
