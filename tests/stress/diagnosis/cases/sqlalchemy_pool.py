"""Needs sqlalchemy. Each task holds a connection and asks for a second. The wait has a timeout."""

import threading

import sqlalchemy

engine = sqlalchemy.create_engine(
    "sqlite://", poolclass=sqlalchemy.QueuePool, pool_size=2, max_overflow=0, pool_timeout=600
)
both = threading.Barrier(2)


def audit():
    with engine.connect():  # blame
        pass


def request():
    with engine.connect():
        both.wait()
        audit()


for _ in range(2):
    threading.Thread(target=request, daemon=True).start()
threading.Event().wait()
