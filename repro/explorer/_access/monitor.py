"""Getting called at the lines and instructions that matter, as a controlled thread reaches them.

By `sys.monitoring` where there is one: only the chosen instructions slow down, and `settrace` with
instruction events can crash 3.12 while another thread starts. On 3.11, by `sys.settrace`.
"""

import sys
import weakref
from _thread import get_ident
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import CodeType, FrameType
from typing import Any

from repro.explorer._access.decode import sites_of
from repro.explorer._access.detector import Detector
from repro.explorer._access.findings import Findings
from repro.explorer._access.lines import Lines, is_loop_on_one_line, line_step, shared_offsets
from repro.explorer._access.operands import CAN_READ_FRAMES, UnreadableCode
from repro.explorer._access.scope import Owner, Scope
from repro.explorer._access.sites import Site, Sites, call_sites, of_attribute
from repro.explorer._access.written import LOOKUP
from repro.explorer._runtime import CONTROLLED, ControlledThread, Run, program_frames

_monitoring: Any = getattr(sys, "monitoring", None)


class _Code:
    """What is to be done in one code object."""

    def __init__(self, reference: "weakref.ref[CodeType]") -> None:
        self.reference = reference
        self.by_lines = False
        self.step_offsets: frozenset[int] = frozenset()  # the instructions that are steps
        self.lock_free = False
        self.decoded = False  # That waits until the code runs beside another thread.
        self.sites: Sites | None = None
        self.site_at: dict[int, Site] = {}
        self.events = 0  # those of `sys.monitoring` that are on for it
        self.tracer: Callable[[FrameType, str, object], Any] | None = None


class Monitor:
    """Watches the code of one session. Lines of the modules that `tags` names are steps.

    Accesses are watched once `watch` has been called, and in any run that has switch points.
    """

    def __init__(
        self,
        tags: Iterable[str],
        instructions: bool,
        library: tuple[str, ...],
        lock_free: tuple[str, ...],
    ) -> None:
        self.lines = Lines(tags, instructions) if tags else None
        self.findings = Findings()
        self.watching = False
        self._learns = False
        self._watches_library = False
        self._scope = Scope(library, lock_free)
        self._codes: dict[int, _Code] = {}  # by address, since hashing a code object is slow
        self._tool: int | None = None

    def install(self, undo: ExitStack) -> None:
        self._undo = undo
        if self.lines is not None:
            self._restart()

    def watch(self, *, learn: bool, library: bool = False) -> None:
        """Call it between runs. `learn`: find switch points. `library`: watch its code too."""
        self._learns = learn
        if not CAN_READ_FRAMES:
            self.findings.error = UnreadableCode("this version of Python is too new for it")
        elif (self.watching, self._watches_library) != (True, library):
            self.watching, self._watches_library = True, library
            self._restart()

    def attach(self, run: Run, explains: bool = False) -> None:
        """Call it before the run starts. `explains`: keep its races for a report."""
        if (run.points or explains) and not self.watching:
            self.watch(learn=False)
        if self.findings.written.missed:
            self._restart()
        if self.watching and run.observer is None:
            run.observer = Detector(
                run,
                self._scope,
                self.findings,
                self._watch_running_frames,
                learns=self._learns and not explains,
                explains=explains,
            )
        if not _monitoring and (self.lines or self.watching):
            run.tracer = self._begin_tracing

    def _code(self, code: CodeType, me: ControlledThread) -> _Code:
        known = self._codes.get(id(code))
        if known is not None and (known.decoded or me.tracker is None or me.atomic):
            return known
        wanted = me.tracker is not None and not me.atomic
        me.atomic += 1  # What follows may run code that would take steps.
        try:
            known = known or self._add(code)
            if wanted and not known.decoded:
                self._decode(code, known)
            self._instrument(code, known)
        finally:
            me.atomic -= 1
        return known

    def _add(self, code: CodeType) -> _Code:
        codes, address = self._codes, id(code)
        known = codes[address] = _Code(weakref.ref(code, lambda _: codes.pop(address, None)))
        if self.lines is not None and self.lines.covers(code):
            known.by_lines = not self.lines.instructions
            known.step_offsets = frozenset() if known.by_lines else shared_offsets(code)
        known.lock_free = self._scope.is_lock_free(code)
        owner = self._scope.owner(code.co_filename)
        trusted = owner is Owner.TRUSTED or (owner is Owner.LIBRARY and not self._watches_library)
        known.decoded = not self.watching or (trusted and not self._scope.is_runner(code))
        return known

    def _decode(self, code: CodeType, known: _Code) -> None:
        known.decoded = True
        try:
            sites = sites_of(code, code.co_filename)
        except Exception as error:
            self._blame_self(error)
            return
        if self._scope.is_runner(code):
            known.site_at = call_sites(sites)
        else:
            known.sites = sites
            known.site_at = {at: site for at, site in sites.at.items() if self._is_needed(site)}

    def _is_needed(self, site: Site) -> bool:
        """A search leaves out reads of names that no thread writes. A replay cannot know those."""
        written = self.findings.written
        searches = self._learns or self._watches_library
        if not searches or site.reads is None or site.new or site.reads in written.anywhere:
            return True
        if site.effect is of_attribute:
            if LOOKUP in written.anywhere:
                return True
            written.ignored.add(LOOKUP)
        written.ignored.add(site.reads)
        return False

    def _instrument(self, code: CodeType, known: _Code) -> None:
        by_instructions = bool(known.site_at or known.step_offsets)
        if not (by_instructions or known.by_lines):
            return
        if not _monitoring:
            known.tracer = self._local_tracer(known)
            return
        events = _monitoring.events
        # From 3.13 a line that shares its number with the start of its function, or with a yield,
        # loses its event once the code is warm, unless starts and resumptions stay monitored.
        known.events = events.PY_RESUME
        known.events |= events.INSTRUCTION if by_instructions else 0
        known.events |= events.LINE | events.JUMP if known.by_lines else 0
        _monitoring.set_local_events(self._tool, code, known.events)

    def _watch_running_frames(self) -> None:
        """The first thread starts another, from functions that it entered unwatched."""
        me = CONTROLLED[get_ident()]
        atomic, me.atomic = me.atomic, 0
        for frame in program_frames(sys._getframe()):
            known = self._code(frame.f_code, me)
            if known.tracer is not None:
                frame.f_trace = self._trace_frame(frame, known)
        me.atomic = atomic
        if not _monitoring:
            sys.settrace(self._on_call)

    def _enter(self, known: _Code, me: ControlledThread, frame: FrameType, offset: int) -> None:
        if me.tracker is None or me.atomic or me.run.outcome is not None:
            return
        if known.lock_free and me.index:
            self.findings.lock_free = True
        if known.sites is not None:
            try:
                me.tracker.enter(known.sites, frame, offset > known.sites.start)
            except Exception as error:
                self._blame_self(error)

    def _blame_self(self, error: Exception) -> None:
        """An error in here must not look like the program's, unless its stack is nearly full."""
        self.findings.error = error.with_traceback(None)
        if isinstance(error, RecursionError):
            raise RecursionError(*error.args)

    def _restart(self) -> None:
        """Decide anew what is to be done in each code object."""
        self._forget_codes()
        self.findings.written.ignored.clear()
        self.findings.written.missed = False
        if _monitoring:
            if self._tool is None:
                self._register()
            _monitoring.restart_events()

    def _forget_codes(self) -> None:
        for known in list(self._codes.values()):
            if known.events and (code := known.reference()) is not None:
                _monitoring.set_local_events(self._tool, code, 0)
        self._codes.clear()

    def _register(self) -> None:
        tool = next((n for n in (4, 3, 5, 2, 1, 0) if _monitoring.get_tool(n) is None), None)
        if tool is None:
            raise RuntimeError("cannot watch the program: sys.monitoring has no free tool id")
        events, disable = _monitoring.events, _monitoring.DISABLE

        def on_start(code: CodeType, offset: int) -> object:
            me = CONTROLLED.get(get_ident())
            if me is None:
                return None
            known = self._code(code, me)
            if known.sites is not None or (known.lock_free and not self.findings.lock_free):
                self._enter(known, me, sys._getframe(1), offset)
            elif known.decoded and not known.events:
                return disable
            return None

        def on_throw(code: CodeType, offset: int, error: BaseException) -> None:
            if (me := CONTROLLED.get(get_ident())) is not None:
                self._code(code, me)

        def on_jump(code: CodeType, source: int, destination: int) -> None:
            if is_loop_on_one_line(code, source, destination):
                line_step()

        def on_instruction(code: CodeType, offset: int) -> object:
            known = self._codes.get(id(code))
            if known is None:  # Some other thread was here as the code was forgotten.
                return None
            if offset in known.step_offsets:
                line_step()
            if (site := known.site_at.get(offset)) is None:
                return disable if known.decoded and offset not in known.step_offsets else None
            if (me := CONTROLLED.get(get_ident())) is not None and me.tracker is not None:
                try:
                    me.tracker.visit(site, sys._getframe(1))
                except Exception as error:
                    self._blame_self(error)
            return None

        self._tool = tool
        _monitoring.use_tool_id(tool, "repro.explore")
        self._undo.callback(_monitoring.free_tool_id, tool)
        for event, callback in (
            (events.PY_START, on_start),
            (events.PY_RESUME, on_start),
            (events.PY_THROW, on_throw),
            (events.LINE, lambda code, line: line_step()),
            (events.JUMP, on_jump),
            (events.INSTRUCTION, on_instruction),
        ):
            _monitoring.register_callback(tool, event, callback)
            self._undo.callback(_monitoring.register_callback, tool, event, None)
        self._undo.callback(self._forget_codes)
        _monitoring.set_events(tool, events.PY_START | events.PY_RESUME | events.PY_THROW)
        self._undo.callback(_monitoring.set_events, tool, 0)

    def _begin_tracing(self) -> None:
        me = CONTROLLED[get_ident()]
        if self.lines is not None or me.index or me.tracker is not None:
            sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        known = self._codes.get(id(frame.f_code))
        if (
            known is not None
            and known.decoded
            and not (known.tracer or known.sites or known.lock_free)
        ):
            return None
        if (me := CONTROLLED.get(get_ident())) is None:
            return None
        known = self._code(frame.f_code, me)
        self._enter(known, me, frame, frame.f_lasti)
        return known.tracer and self._trace_frame(frame, known)

    @staticmethod
    def _trace_frame(frame: FrameType, known: _Code) -> Any:
        frame.f_trace_lines = known.by_lines
        frame.f_trace_opcodes = bool(known.site_at or known.step_offsets)
        return known.tracer

    def _local_tracer(self, known: _Code) -> Callable[[FrameType, str, object], None]:
        site_at, step_offsets = known.site_at, known.step_offsets

        # Returning None keeps a frame's tracer.
        def on_access(frame: FrameType, event: str, arg: object) -> None:
            if frame.f_lasti not in site_at or event != "opcode":
                return
            if (me := CONTROLLED.get(get_ident())) is not None and me.tracker is not None:
                try:
                    me.tracker.visit(site_at[frame.f_lasti], frame)
                except Exception as error:
                    self._blame_self(error)

        def on_step(frame: FrameType, event: str, arg: object) -> None:
            if event == "line" or (event == "opcode" and frame.f_lasti in step_offsets):
                line_step()
            on_access(frame, event, arg)

        return on_step if known.by_lines or step_offsets else on_access
