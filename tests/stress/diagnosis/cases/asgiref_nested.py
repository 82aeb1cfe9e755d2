"""Needs asgiref. Sync code calls a coroutine that needs a thread of the same pool."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import async_to_sync, sync_to_async

both = threading.Barrier(2)


async def inner():
    await sync_to_async(abs, thread_sensitive=False)(1)


def view():
    both.wait()
    async_to_sync(inner)()  # blame


async def main():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    await asyncio.gather(*[sync_to_async(view, thread_sensitive=False)() for _ in range(2)])


asyncio.run(main())
