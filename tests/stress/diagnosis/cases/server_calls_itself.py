"""Every worker of a server has sent a request to that same server."""

import http.server
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(2)
both = threading.Barrier(2)
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class S(http.server.HTTPServer):
    def process_request(self, r, a):
        pool.submit(lambda: (self.finish_request(r, a), self.shutdown_request(r)))


class H(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/":
            both.wait()
            fetch(url + "inner").read()  # blame
        self.send_response(200)
        self.end_headers()


s = S(("127.0.0.1", 0), H)
url = f"http://127.0.0.1:{s.server_port}/"
for _ in range(2):
    threading.Thread(target=fetch, args=(url,), daemon=True).start()
s.serve_forever()
