"""A service whose health check fails, and says why, once some of its threads are stuck.

The server goes on answering while two of its threads are deadlocked, so a check that only asks for
a page would pass for ever. This one reads the watchdog's latest result, which costs nothing.
"""

import http.client
import http.server
import threading

import stress

accounts, ledger = threading.Lock(), threading.Lock()
both_started = threading.Barrier(2)
reported = threading.Event()


def pay():
    with accounts:
        both_started.wait()
        with ledger:
            pass


def audit():
    with ledger:
        both_started.wait()
        with accounts:  # the opposite order
            pass


class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hang = watchdog.hang
        self.send_response(503 if hang else 200)
        self.end_headers()
        self.wfile.write((hang.explain() if hang else "ok").encode())

    def log_message(self, *args):
        pass


def check(server):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", "/health")
    with connection.getresponse() as response:
        print(response.status, response.read().decode())
    return response.status


# A real service would wait about 30 seconds, and leave `on_hang` to log the report.
with (
    stress.watch(after=0.3, on_hang=lambda found: reported.set()) as watchdog,
    http.server.HTTPServer(("127.0.0.1", 0), Health) as server,
):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    assert check(server) == 200
    for work in (pay, audit):
        threading.Thread(target=work, name=work.__name__, daemon=True).start()
    reported.wait()
    assert check(server) == 503
    server.shutdown()
