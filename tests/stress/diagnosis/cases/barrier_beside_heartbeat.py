"""Three workers wait at a barrier for a fourth task, which is queued. A heartbeat ticks."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(3)
gate = threading.Barrier(4)


def step():
    gate.wait()  # blame


def beat():
    while True:
        time.sleep(0.5)


threading.Thread(target=beat, daemon=True).start()
for f in [pool.submit(step) for _ in range(4)]:
    f.result()
