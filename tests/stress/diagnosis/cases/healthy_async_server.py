"""An asyncio server in an ordinary thread, with idle pools and consumers. The script returns."""

import asyncio
import queue
import threading

jobs, wanted = queue.Queue(), threading.Condition()


def consume():
    while True:
        job = jobs.get()
        if not job():
            jobs.put(job)


def refresh():
    while True:
        with wanted:
            wanted.wait()
            wanted.notify_all()


async def serve():
    server = await asyncio.start_server(lambda *_: jobs.put(int), "127.0.0.1")
    await server.serve_forever()


for target in (consume, consume, refresh, refresh):
    threading.Thread(target=target).start()
threading.Thread(target=asyncio.run, args=(serve(),)).start()
