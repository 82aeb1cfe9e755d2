"""What a program's source adds to a dump of it.

A lock is C code and leaves no frame, and a plain `Lock` does not know its holder. The `with` blocks
around each frame's line show both. What is read here is stored in the dump, so saved evidence does
not depend on the files.
"""

from stress._diagnosis.source.annotate import with_source

__all__ = ["with_source"]
