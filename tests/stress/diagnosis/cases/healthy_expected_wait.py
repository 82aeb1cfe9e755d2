"""A standby waits for a lease that nobody is seen to hold, and says that this is by design."""

import threading

import stress

lease = threading.Semaphore(0)
with stress.expected_wait():  # noqa: SIM117
    with lease:
        pass
