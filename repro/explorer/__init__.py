"""A controlled scheduler for unmodified threaded code, and searches over its choices.

The entry points are `repro.explore` and `repro.replay`. From the bottom up:

    _scheduler    one run: real threads, one at a time, and who goes next
    _locks, _threads, _clock, _lines    what the program calls, each announcing a step
    _patches, _adopt    putting those in the place of the real things, and back
    _session      starting, watching and tearing down runs
    _strategies   which schedules to run; _search turns their outcomes into a verdict
    _trace, _recorder, _waits    one run as data; _report and _perfetto present it
"""
