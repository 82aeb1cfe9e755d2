"""The only consumer dies with an item in hand."""

import queue
import threading

jobs = queue.Queue()
jobs.put(0)
threading.Thread(target=lambda: jobs.get() and jobs.task_done()).start()
jobs.join()  # blame
