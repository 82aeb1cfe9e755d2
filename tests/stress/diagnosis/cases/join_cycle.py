"""stop() joins a thread while it holds the lock that the thread needs. A server listens."""

import socketserver
import threading


class Poller:
    def __init__(self):
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        self._stopping.wait()
        with self._lock:  # blame
            pass

    def stop(self):
        with self._lock:
            self._stopping.set()
            self._thread.join()  # blame


threading.Thread(target=Poller().stop, daemon=True).start()
socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever()
