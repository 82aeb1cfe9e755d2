"""Well-known hangs, each beside its corrected twin."""

import threading
from concurrent.futures import ThreadPoolExecutor


def together(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _nested_submit(outer, inner):
    def parent():
        return inner.submit(int).result()

    for future in [outer.submit(parent) for _ in range(2)]:
        future.result()


def starvation():
    with ThreadPoolExecutor(2) as pool:
        _nested_submit(pool, pool)


def starvation_corrected():
    with ThreadPoolExecutor(1) as inner, ThreadPoolExecutor(2) as outer:
        _nested_submit(outer, inner)


def lock_cycle(corrected=False):
    a = threading.Lock()
    b = threading.Lock()

    def forward():
        with a, b:
            pass

    def backward():
        with b, a:
            pass

    together(forward, forward if corrected else backward)


def lock_cycle_corrected():
    lock_cycle(corrected=True)


def lost_wakeup(corrected=False):
    changed = threading.Condition()
    ready = []

    def consumer():
        if not ready:
            with changed:
                if not (corrected and ready):
                    changed.wait()

    def producer():
        with changed:
            ready.append(True)
            changed.notify()

    together(consumer, producer)


def lost_wakeup_corrected():
    lost_wakeup(corrected=True)


def bounded_buffer(corrected=False):
    changed = threading.Condition()
    wake = changed.notify_all if corrected else changed.notify
    buffer = []

    def put():
        with changed:
            while buffer:
                changed.wait()
            buffer.append(1)
            wake()

    def take():
        with changed:
            while not buffer:
                changed.wait()
            buffer.pop()
            wake()

    together(put, put, take, take)


def bounded_buffer_corrected():
    bounded_buffer(corrected=True)


def philosophers(corrected=False, seats=3):
    forks = [threading.Lock() for _ in range(seats)]
    meals = [0] * seats

    def philosopher(seat):
        first, second = seat, (seat + 1) % seats
        if corrected:
            first, second = sorted((first, second))
        with forks[first], forks[second]:
            meals[seat] += 1

    together(*(lambda seat=seat: philosopher(seat) for seat in range(seats)))
    assert meals == [1] * seats


def philosophers_corrected(seats=3):
    philosophers(corrected=True, seats=seats)
