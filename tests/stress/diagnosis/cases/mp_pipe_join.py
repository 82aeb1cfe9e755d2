"""The parent joins a child that is sending more than a two-way Pipe can hold."""

import multiprocessing

ours, theirs = multiprocessing.Pipe()
child = multiprocessing.get_context("fork").Process(target=theirs.send, args=(b"x" * 9_000_000,))
child.start()
child.join()  # blame
ours.recv()
