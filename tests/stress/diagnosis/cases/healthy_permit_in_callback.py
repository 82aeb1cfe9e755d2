"""A callback on an idle event loop will give the permit back."""

import asyncio
import threading

sem = threading.BoundedSemaphore(1)
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def send():
    sem.acquire()
    asyncio.run_coroutine_threadsafe(asyncio.sleep(60), loop).add_done_callback(
        lambda f: sem.release()
    )


while True:
    send()
