"""A request's handler stops the server, and so waits for its own thread."""

import http.server
import socket


class H(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.shutdown()  # blame


s = http.server.HTTPServer(("127.0.0.1", 0), H)
c = socket.create_connection(s.server_address)
c.sendall(b"GET / HTTP/1.0\r\n\r\n")
s.serve_forever()
