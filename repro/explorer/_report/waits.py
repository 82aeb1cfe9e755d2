"""The part of a deadlock's report that says who waits for whom."""

from collections.abc import Iterator, Sequence

from repro._support import printable
from repro.explorer._record import Call, Trace, own_frame
from repro.explorer._report.layout import WIDTH, fit, line_of, paragraph, place

_INDENT = " " * 6
_MAX_CALLS = 10  # without a remark


def who_waits_for_whom(trace: Trace) -> list[str]:
    assert trace.hang is not None
    lines = ["", "Who waits for whom:"]
    for wait in sorted(trace.hang.waits, key=lambda wait: wait.idle):
        thread = trace.threads[wait.thread]
        text = f"  {thread.name} waits {wait.what}" + (" (idle)" if wait.idle else "")
        lines += paragraph(text)
        details: list[str] = []
        if wait.calls:
            details += _calls(wait.calls)
        elif thread.frames and not wait.idle:
            details.append(place(thread))
            if (own := own_frame(thread.frames)) and line_of(own) != place(thread):
                details.append(f"called from {line_of(own)}")
        details += [
            f"it took {printable(name)} at {line_of(frame)}"
            for name, frame in wait.holds
            if not (wait.calls and name == thread.target)
        ]
        lines += [fit(_INDENT + detail, WIDTH) for detail in details]
    return lines


def _calls(calls: Sequence[Call]) -> Iterator[str]:
    """Outermost first, as in a traceback. Libraries' frames are left out, as are long stretches."""
    plain = [at for at, call in enumerate(calls) if not (call.remark or call.frame.library)]
    shown = plain if len(plain) <= _MAX_CALLS else plain[: _MAX_CALLS // 2]
    in_gap = False
    for at, call in enumerate(calls):
        if call.remark:
            yield line_of(call.frame)
            yield f"    ^ {printable(call.remark)}"
        elif at in shown:
            yield line_of(call.frame)
        elif not in_gap:
            yield "..."
        in_gap = not call.remark and at not in shown
