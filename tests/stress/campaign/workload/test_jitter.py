import threading

from repro._catalog.runtimes import RUNTIMES, serial_loop
from repro._catalog.shapes import run_shape
from stress._campaign.workload import jitter


def pauses_by_item(loop, seed, shape=(3, 2, 2)):
    slept, found = threading.local(), {}

    def visit(path):
        found[path] = vars(slept).pop("seconds", 0)

    run_shape(
        jitter.with_pauses(loop, seed, 2, lambda s: setattr(slept, "seconds", s)), shape, visit
    )
    return found


def on_new_threads(order):
    def loop(n, body):
        for index in order(range(n)):
            thread = threading.Thread(target=body, args=(index,))
            thread.start()
            thread.join()

    return loop


def test_pauses_depend_on_the_seed_and_not_on_the_order_of_items():
    forwards = [pauses_by_item(on_new_threads(list), seed) for seed in range(4)]
    assert forwards == [pauses_by_item(on_new_threads(reversed), seed) for seed in range(4)]
    assert len({tuple(pauses.values()) for pauses in forwards}) == 4


def test_some_seeds_hold_back_the_caller():
    assert any(any(pauses_by_item(serial_loop, seed).values()) for seed in range(20))


def test_a_long_loop_pauses_only_a_few_items():
    with RUNTIMES["stdlib"].open(2) as loop:
        pauses = pauses_by_item(loop, 0, (500,))
    assert 0 < sum(map(bool, pauses.values())) < 30


def test_switch_intervals_span_three_orders_of_magnitude():
    intervals = [jitter.switch_interval(seed) for seed in range(200)]
    assert 5e-6 <= min(intervals) < 1e-5
    assert 2e-3 < max(intervals) <= 5e-3
