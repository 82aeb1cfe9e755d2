"""Two stages feed each other through bounded queues, and both are full."""

import queue
import threading

urls, pages = queue.Queue(1), queue.Queue(1)


def fetch():
    while True:
        pages.put(urls.get())  # blame


def parse():
    while True:
        page = pages.get()
        for link in range(9):
            urls.put((page, link))  # blame


urls.put("start")
threading.Thread(target=fetch, daemon=True).start()
parse()
