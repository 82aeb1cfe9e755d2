"""A crawler: work that makes more work, under one limit and one deadline.

It serves a small site on the loopback interface, and crawls that. One page fails at its first
request, to show a retry.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import taskgroup
from taskgroup import Context, PerThread, TaskGroup

PAGES = 30


def fetch(connection: HTTPConnection, path: str) -> str:
    for pause in (0.01, 0.1, 1.0):
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read().decode()
        if response.status == 200:
            return body
        taskgroup.sleep(pause)  # unlike time.sleep, this ends when the crawl is stopped
    raise OSError(f"{path} answered {response.status}")


def crawl(host: str, port: int) -> dict[str, str]:
    """Every page that can be reached from the first, by its path."""
    pages: dict[str, str] = {}
    seen, lock = {"/0"}, threading.Lock()

    def visit(path: str) -> None:
        page = fetch(connection.get(), path)
        links = set(re.findall(r'href="(.*?)"', page))
        with lock:
            pages[path] = page
            links -= seen
            seen.update(links)
        for link in links:
            group.spawn(visit, link)

    # The context supplies the threads. The group's limit holds for the whole crawl, at any depth.
    with (
        Context(8, name="crawler"),
        PerThread(lambda: closing(HTTPConnection(host, port, timeout=30))) as connection,
        TaskGroup(limit=4, timeout=60) as group,
    ):
        group.spawn(visit, "/0")
    return pages


@contextmanager
def site() -> Iterator[int]:
    """Serve pages that link to each other, and give the port."""
    failures = {"/7": 503}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            number = int(self.path[1:])
            links = [0, *(n for n in (2 * number + 1, 2 * number + 2) if n < PAGES)]
            body = "".join(f'<a href="/{link}">next</a>' for link in links).encode()
            self.send_response(failures.pop(self.path, 200))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


if __name__ == "__main__":
    with site() as port:
        found = crawl("127.0.0.1", port)
    assert len(found) == PAGES
    print(f"crawled {len(found)} pages")
