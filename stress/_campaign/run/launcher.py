"""A script that runs `main()` of the module in its first argument, from this copy of the package.

It is a file, and not the text of a `-c`, so that a diagnosis knows its frame for one of ours.
"""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    home = str(Path(__file__).parents[3])
    if home not in sys.path:
        sys.path.insert(0, home)
    importlib.import_module(sys.argv.pop(1)).main()
