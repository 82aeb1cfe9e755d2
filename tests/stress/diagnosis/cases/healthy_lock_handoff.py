"""Plain Locks are taken in one thread and released by another, which is only slow."""

import threading
import time

done, turn = threading.Lock(), threading.Lock()


def finish(lock):
    time.sleep(600)
    lock.release()


def wait_for_helper():
    with done:
        threading.Thread(target=finish, args=(done,)).start()
        done.acquire()


def hand_back():
    time.sleep(600)
    turn.release()


def take_turn():
    with turn:
        pass


threading.Thread(target=wait_for_helper).start()
with turn:
    threading.Thread(target=hand_back).start()
    take_turn()
