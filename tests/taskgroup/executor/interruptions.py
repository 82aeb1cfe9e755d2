"""Interrupt the main thread at each point of the executor's code in turn.

    python -m tests.taskgroup.executor.interruptions ACTION

The interpreter runs signal handlers as a function starts and after a call into C, which are the
moments that a profile function sees. Each action is what a handler or a finalizer might do.
"""

import faulthandler
import itertools
import os
import sys
import threading
from concurrent.futures import wait
from contextlib import suppress

import taskgroup
from taskgroup import DeadlockError, ThreadPoolExecutor

LIBRARY = os.path.dirname(taskgroup.__file__)


def ctrl_c(pool, accepted):
    raise KeyboardInterrupt


def shutdown(pool, accepted):
    pool.shutdown()


def cancel(pool, accepted):
    pool.shutdown(wait=False, cancel_futures=True)


def submit(pool, accepted):
    with suppress(RuntimeError):
        accepted.append(pool.submit(int))


def submit_and_wait(pool, accepted):
    with suppress(DeadlockError), ThreadPoolExecutor(1) as other:
        accepted.append(other.submit(int))
        accepted[-1].result()


def exercise(pool, accepted):
    def nested():
        with suppress(RuntimeError):  # refused by `cancel_futures`
            wait([pool.submit(int)])

    for fn in [int, nested, int, int]:
        accepted.append(pool.submit(fn))
    accepted[-1].cancel()
    wait(accepted[:1])
    for future in accepted[1:3]:
        with suppress(Exception):
            future.result()
    accepted.append(pool.submit(int))
    pool.shutdown()


def interrupt_at(point, action):
    """Returns False if the program has fewer points than that."""
    pool, accepted, events, fired = ThreadPoolExecutor(2), [], itertools.count(), []

    def profile(frame, event, _):
        real = event in ("call", "c_return")
        code = frame.f_code
        # The interpreter drops whatever `__del__` raises.
        inside = code.co_filename.startswith(LIBRARY) and code.co_name != "__del__"
        if real and inside and next(events) == point:
            fired.append(True)
            action(pool, accepted)

    try:
        sys.setprofile(profile)
        exercise(pool, accepted)
        assert action is not ctrl_c or not fired, "the interrupt was swallowed"
    except KeyboardInterrupt:
        with suppress(RuntimeError):
            assert pool.submit(lambda: pool.submit(int, 7).result()).result() == 7
    except RuntimeError as error:
        assert "after shutdown" in str(error)
    finally:
        sys.setprofile(None)
    assert not wait(accepted).not_done
    pool.shutdown()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    return bool(fired)


def main(name):
    for point in itertools.count():
        faulthandler.dump_traceback_later(20, exit=True)
        if not interrupt_at(point, globals()[name]):
            print(point)
            return


if __name__ == "__main__":
    main(sys.argv[1])
