"""Keeping the end of a process's output."""

import os
import re
import threading

KEPT_BYTES = 32 * 1024

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


class OutputTail:
    """A pipe that never stays full, and keeps only the end of what goes through it.

    Hand `fd` to a child, and close it.
    """

    def __init__(self) -> None:
        source, self.fd = os.pipe()
        # Bytes seen, and the last of them. Only the thread writes, and replaces the pair whole.
        self._kept = (0, b"")
        self._thread = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._thread.start()

    def _drain(self, source: int) -> None:
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(65536):
                seen, last = self._kept
                self._kept = (seen + len(chunk), (last + chunk)[-KEPT_BYTES:])

    def text(self) -> str:
        """Call it once the writers have ended. One that could not be ended is given a second."""
        self._thread.join(1)
        seen, last = self._kept
        text = _COLOURS.sub("", last.decode(errors="backslashreplace")).replace("\r\n", "\n")
        if seen > len(last):
            return f"[{seen - len(last):,} earlier bytes were not kept]\n{text}"
        return text
