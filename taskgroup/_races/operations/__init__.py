"""What each operation does to a frame. `flow` handles the jumps."""

from taskgroup._races.operations import data, functions, variables  # noqa: F401  (fill the table)
from taskgroup._races.operations.table import OPERATIONS

__all__ = ["OPERATIONS"]
