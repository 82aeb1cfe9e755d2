"""An idle worker puts each connection back in its queue after a request."""

import queue
import socketserver
import threading


class S:
    conns = queue.Queue()

    def next(self):
        return self.conns.get()

    def work(self):
        while True:
            c = self.next()
            self.conns.put(c)


threading.Thread(target=S().work, daemon=True).start()


class H(socketserver.BaseRequestHandler):
    def handle(self):
        S.conns.put(self.request)


socketserver.TCPServer(("127.0.0.1", 0), H).serve_forever()
