"""What can happen in a run apart from its steps, and how it can end."""

from typing import Literal

# What may happen to the running thread apart from a switch: the garbage collector runs on it, or
# it is held up while the clock moves on.
Event = Literal["collect", "delay"]

Outcome = Literal[
    "finished",
    "deadlock",
    "failure",
    "paused",  # the chooser asked to stop
    "misfit",  # the plan names a thread that cannot run, or the run strayed from an earlier one
    "endless",  # over MAX_STEPS
    "spinning",  # running, but taking no step
    "blocked",  # waiting for something that is not controlled
    "foreign",  # a thread that is not controlled used a controlled object
    "stopped",  # out of time, or interrupted
]
