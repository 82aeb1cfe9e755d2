"""The side of the probe that stays outside: arming a command, and asking its processes."""

import ast
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

DIRECTORY_VARIABLE = "TASKGROUP_PROBE"
_HOOK = str(Path(__file__).resolve().with_name("hook"))


def environment(
    directory: str | os.PathLike[str],
    *,
    base: Mapping[str, str] | None = None,
    switch_interval: float | None = None,
) -> dict[str, str]:
    """A copy of the environment in which every Python arms a probe as it starts.

    `directory` must exist and be private. A Python run with -I, -E or -S gets no probe.
    """
    env = dict(os.environ if base is None else base)
    others = env.get("PYTHONPATH")
    env["PYTHONPATH"] = _HOOK + os.pathsep + others if others else _HOOK
    env[DIRECTORY_VARIABLE] = os.path.abspath(directory)
    env.setdefault("PYTHON_TLBC", "0")  # for py-spy's line numbers; only 3.14t and later read it
    if switch_interval is not None:
        env["TASKGROUP_SWITCH_INTERVAL"] = repr(switch_interval)
    return env


def ask(
    pids: Iterable[int], directory: str | os.PathLike[str], timeout: float = 5.0
) -> dict[int, dict[str, Any] | None]:
    """Get a snapshot from each armed process; None from one that did not answer in time.

    Usually blocks for 0.1 s. A process cannot answer if it is stopped, if C code holds its GIL,
    or if it has become another program.
    """
    folder, token = Path(directory), os.urandom(8).hex()
    answers: dict[int, dict[str, Any] | None] = {
        pid: None for pid in pids if (folder / f"{pid}.armed").exists()
    }
    unasked, unanswered = set(answers), set(answers)
    deadline = time.monotonic() + timeout
    while unanswered and time.monotonic() < deadline:
        for pid in list(unanswered):
            answer = folder / f"{pid}.{token}"
            if pid in unasked and _post(folder / f"{pid}.ask", token):
                unasked.remove(pid)
            elif answer.exists():
                answers[pid] = ast.literal_eval(answer.read_text("ascii"))
                answer.unlink()
                unanswered.remove(pid)
            elif not (folder / f"{pid}.armed").exists() or not _has_probe(pid):
                del answers[pid]
                unanswered.remove(pid)
        if unanswered:
            time.sleep(0.005)
    for pid in unanswered - unasked:
        with suppress(OSError):
            (folder / f"{pid}.ask").unlink()
    return answers


def _post(request: Path, token: str) -> bool:
    """Make the request appear whole, unless another client's is waiting."""
    draft = request.with_suffix(f".{token}.draft")
    try:
        draft.write_text(token)
        os.link(draft, request)
    except OSError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


def _has_probe(pid: int) -> bool:
    """False if the process was killed, or replaced its program, and so left its mark behind."""
    import psutil  # here, since armed children import this package and do not need it

    try:
        return psutil.Process(pid).num_threads() > 1
    except psutil.Error:
        return False
