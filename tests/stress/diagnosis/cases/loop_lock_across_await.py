"""A coroutine holds a thread lock across an await, and a second one asks for it."""

import asyncio
import threading

lock = threading.Lock()


async def update():
    with lock:  # blame
        await asyncio.sleep(0)


async def main():
    await asyncio.gather(update(), update())


asyncio.run(main())
