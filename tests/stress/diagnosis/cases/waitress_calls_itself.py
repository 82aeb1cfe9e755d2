"""Needs waitress. Each of its two threads has sent a request to the same server."""

import threading
import urllib.request

import waitress

both = threading.Barrier(2)
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def get(p):
    return fetch(f"http://127.0.0.1:{srv.effective_port}{p}")  # blame


def app(e, start):
    if e["PATH_INFO"] == "/":
        both.wait()
        get("/in")
    start("200 OK", [])
    return [b""]


srv = waitress.create_server(app, listen="127.0.0.1:0", threads=2)
for _ in range(2):
    threading.Thread(target=get, args=("/",), daemon=True).start()
srv.run()
