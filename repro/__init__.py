"""Make a hang happen every time, and explain it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from repro._explore import explore, replay
    from repro.explorer import Result

__all__ = ["Result", "explore", "replay"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the commands that do not explore do not pay for it.
    if name not in __all__:
        raise AttributeError(f"module 'repro' has no attribute {name!r}")
    from repro import _explore

    return getattr(_explore, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
