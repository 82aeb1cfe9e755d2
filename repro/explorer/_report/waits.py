"""The part of a deadlock's report that says who waits for whom."""

from repro.explorer._record import Trace
from repro.explorer._report.layout import WIDTH, fit, paragraph, place


def who_waits_for_whom(trace: Trace) -> list[str]:
    assert trace.hang is not None
    lines = ["", "Who waits for whom:"]
    for wait in sorted(trace.hang.waits, key=lambda wait: wait.idle):
        thread = trace.threads[wait.thread]
        text = f"  {thread.name} waits {wait.what}" + (" (idle)" if wait.idle else "")
        lines += paragraph(text)
        if thread.frames and not wait.idle:
            lines.append(fit(f"      {place(thread)}", WIDTH))
    return lines
