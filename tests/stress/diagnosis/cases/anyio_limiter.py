"""Needs anyio. Sync handlers call back into the loop for work that needs another worker thread."""

import threading

import anyio
import anyio.from_thread
import anyio.to_thread

both = threading.Barrier(2)


async def load():
    return await anyio.to_thread.run_sync(int)


def handler():
    both.wait()
    return anyio.from_thread.run(load)  # blame


async def main():
    anyio.to_thread.current_default_thread_limiter().total_tokens = 2
    async with anyio.create_task_group() as group:
        for _ in range(2):
            group.start_soon(anyio.to_thread.run_sync, handler)
        await anyio.sleep(600)


anyio.run(main)
