"""Exit joins a child process that waits for more work."""

import multiprocessing as mp


def f(q):
    q.get()  # blame


if __name__ == "__main__":
    forking = mp.get_context("fork")
    q = forking.Queue()
    forking.Process(target=f, args=(q,)).start()
