"""One server waits for another in the same process, which is slow."""

import http.server
import threading
import time
import urllib.request

fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Back(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(60)


class Front(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        fetch(f"http://127.0.0.1:{b.server_port}/")


b, f = (http.server.HTTPServer(("127.0.0.1", 0), h) for h in (Back, Front))
for s in (b, f):
    threading.Thread(target=s.serve_forever, daemon=True).start()
fetch(f"http://127.0.0.1:{f.server_port}/")
