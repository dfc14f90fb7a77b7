"""A relay in front of the real search server, which can go away, drop a reply, or demand TLS and a login."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay:
    def __init__(self, target, tls=None, authorization=None):
        self.target = target.removeprefix("http://")
        self.authorization = authorization
        self.fault = lambda path, body: None  # Returns None, "refuse", "lose reply" or a status.
        self.bulks = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.relay = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """Clients hang up on a bad certificate, on purpose."""


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        relay = self.server.relay
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fault = relay.fault(self.path, body)
        if relay.authorization and self.headers["Authorization"] != relay.authorization:
            fault = 401
        if fault == "refuse":
            return
        status, data = fault, b"{}"
        if not isinstance(fault, int):
            upstream = HTTPConnection(relay.target)
            upstream.request(self.command, self.path, body, {"Content-Type": self.headers["Content-Type"]})
            reply = upstream.getresponse()
            status, data = reply.status, reply.read()
            upstream.close()
            if self.path.startswith("/_bulk"):
                relay.bulks.append(body)
        if fault != "lose reply":
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass
