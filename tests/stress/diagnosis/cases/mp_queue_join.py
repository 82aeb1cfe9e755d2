"""The parent joins a child before it empties the queue that the child fills."""

import multiprocessing


def produce(results):
    results.put(b"x" * 1_000_000)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    child = context.Process(target=produce, args=(results,))
    child.start()
    child.join()  # blame
    results.get()
