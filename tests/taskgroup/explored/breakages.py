"""Wrong versions of the pool's methods, each with a program that shows what then goes wrong."""

import threading
from collections import namedtuple

from taskgroup._core.pool import Pool
from taskgroup._core.scope import Scope
from taskgroup._core.shards import Shard
from taskgroup._groups.limited import LimitedGroup
from taskgroup._loops.loop import Loop
from taskgroup._loops.stream import StreamLoop
from tests.taskgroup.explored import programs

Breakage = namedtuple("Breakage", "owner name method program verdict")
ALL = []


def replaces(owner, name, program, verdict):
    return lambda method: ALL.append(Breakage(owner, name, method, program, verdict))


@replaces(Scope, "leave", programs.flat, "deadlock")
def a_thread_leaves_without_waking_the_owner(self, frame):
    self.inside.pop(frame, None)


@replaces(Scope, "must_sleep", programs.inner_loop_is_parallel, "deadlock")
def a_waiter_sleeps_without_looking_again(self, until, index):
    return True


@replaces(Pool, "find", programs.second_loop_is_parallel, "deadlock")
def a_worker_sleeps_without_looking_again(self, wanted=None, find=Pool.find):
    is_about_to_sleep = self.idle and "worker" in threading.current_thread().name
    return None if is_about_to_sleep else find(self, wanted)


@replaces(Shard, "_with_work", programs.spawn_as_the_group_is_unlisted, "deadlock")
def a_scope_is_unlisted_without_looking_again(self, work):
    if work.has_work():
        return work
    self.ready.pop(work, None)
    return None


@replaces(Scope, "find_beneath", programs.lock_across_an_inner_loop, "deadlock")
def a_waiter_helps_with_unrelated_work(self, index):
    return self.pool.find()


@replaces(Scope, "wake_waiters_above", programs.inner_loop_is_parallel, "deadlock")
def new_work_does_not_wake_the_waiters_above_it(self):
    pass


@replaces(Loop, "finished", programs.flat, "failure")
def a_loop_returns_while_an_item_runs(self):
    return not self.unclaimed()


class TwoStepPop(dict):
    def pop(self, key, default):
        value = self.get(key, default)
        dict.pop(self, key, None)
        return value


@replaces(StreamLoop, "__init__", programs.streamed, "failure")
def a_claim_takes_two_steps(self, *args, init=StreamLoop.__init__):
    init(self, *args)
    self.waiting = TwoStepPop()


@replaces(Loop, "_lower_bound", programs.failure, "failure")
def a_failure_stops_lower_items_too(self, index):
    self.bound = -1


@replaces(StreamLoop, "go_solo_if_quick", programs.solo_consumer, "deadlock")
def nobody_watches_an_owner_that_goes_solo(self):
    self.solo = True


@replaces(LimitedGroup, "_lender", programs.lent_permit, "deadlock")
def a_waiting_task_does_not_lend_its_permit(self, task, waiter):
    return None


@replaces(LimitedGroup, "newly_awaited", programs.permit_lent_through_another_group, "deadlock")
def a_new_lender_wakes_nobody(self, task):
    pass
