"""A module maps over a Pool while it is imported, and pickling its function needs that import."""

import multiprocessing


def f(x):
    return x


if __name__ == "__main__":
    __import__("import_pool_pickle")
else:
    with multiprocessing.get_context("fork").Pool(1) as p:
        p.map(f, [1])  # blame
