"""A thread waits for a child whose output nobody reads, beside an idle event loop."""

import asyncio
import subprocess
import threading


def job():
    subprocess.call(["seq", "1000000"], stdout=subprocess.PIPE)  # blame


async def main():
    threading.Thread(target=job, daemon=True).start()
    await asyncio.sleep(1000)


asyncio.run(main())
