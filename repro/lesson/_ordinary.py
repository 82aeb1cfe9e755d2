"""The same hang in ordinary Python, and its cure. The lesson runs both and shows their source."""


def hangs() -> None:
    from concurrent.futures import ThreadPoolExecutor

    def task(n: int) -> int:
        inner = pool.submit(abs, n)
        return inner.result()

    with ThreadPoolExecutor(2, "worker") as pool:
        first = pool.submit(task, 1)
        second = pool.submit(task, 2)
        first.result()
        second.result()


def finishes() -> None:
    from taskgroup import ThreadPoolExecutor

    def task(n: int) -> int:
        inner = pool.submit(abs, n)
        return inner.result()

    with ThreadPoolExecutor(2, "worker") as pool:
        first = pool.submit(task, 1)
        second = pool.submit(task, 2)
        first.result()
        second.result()
