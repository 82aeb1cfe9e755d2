"""A controlled scheduler for unmodified threaded code, and searches over its choices.

The entry points are `repro.explore` and `repro.replay`. From the bottom up:

    _actors, _scheduler    one run: real threads, one at a time, and who goes next
    _locks, _conditions, _queues, _threads, _clock, _lines    what the program calls: the steps
    _patches, _services, _adopt    putting those in the place of the real things, and back
    _outsiders    noticing the locks and threads that stayed real
    _session      starting, watching and tearing down runs
    _strategies   which schedules to run; _search turns their outcomes into a verdict
    _trace, _recorder, _waits    one run as data; _report and _perfetto present it
"""
