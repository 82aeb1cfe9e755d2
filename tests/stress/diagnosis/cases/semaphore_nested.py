"""Each request holds a permit and asks for another, while a reporter goes its rounds."""

import json
import threading
import time

permits, both = threading.BoundedSemaphore(2), threading.Barrier(2)


def lookup():
    with permits:  # blame
        pass


def request():
    with permits:
        both.wait()
        lookup()


for _ in range(2):
    threading.Thread(target=request, daemon=True).start()
while True:
    json.dumps(threading.active_count())
    time.sleep(30)
