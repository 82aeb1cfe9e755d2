"""A coroutine is given to an event loop that has stopped."""

import asyncio
import threading

loop = asyncio.new_event_loop()
t = threading.Thread(target=loop.run_forever)
t.start()
loop.call_soon_threadsafe(loop.stop)
t.join()
asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()  # blame
