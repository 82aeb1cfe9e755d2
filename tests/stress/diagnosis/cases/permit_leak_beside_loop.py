"""An error skips release() in a function that an event loop runs on its threads."""

import asyncio
import threading

slots = threading.Semaphore(1)


def handle(n):
    slots.acquire()  # blame
    if n == 0:
        raise OSError("refused")
    slots.release()


async def main():
    for n in range(2):
        await asyncio.gather(asyncio.to_thread(handle, n), return_exceptions=True)


asyncio.run(main())
