"""A stand-in for the hub on loopback, which is also a proxy with a certificate of its own."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

LARGE = 2**20


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's protocol as a download uses. It refuses what it does not hold.

    The server's `faults` lists, for "lookup", "size" and "weights", what befalls the next such
    requests: "drop", "stall" or a status.
    """

    COMMIT = "a" * 40

    def do_CONNECT(self):
        """It connects to nothing, and answers within the tunnel itself."""
        self.send_response(200)
        self.end_headers()
        with suppress(OSError), self.server.tls.wrap_socket(self.request, True) as tunnel:
            Hub(tunnel, self.client_address, self.server)

    def do_GET(self):
        parts = urlparse(self.path).path.removeprefix("/api/models").split("/")[1:]
        files = self.server.repos.get("/".join(parts[:2]))
        if files is None or self.server.status:
            return self.send_error(self.server.status or 403)
        self.server.asked.append(parts[-1])
        if parts[2:3] == ["resolve"]:
            body = files["/".join(parts[4:])].read_bytes()
            kind = "size" if self.command == "HEAD" else "weights" if len(body) > LARGE else None
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": parts[1], "sha": self.COMMIT, "siblings": siblings}).encode()
            kind = "lookup"
        waiting = self.server.faults.get(kind)
        fault = waiting.pop(0) if waiting else None
        if isinstance(fault, int):
            return self.send_error(fault)
        if not fault or kind == "weights":
            self._send(body, kind, is_cut=bool(fault))
        if fault == "stall":
            self.server.released.wait()

    do_HEAD = do_GET

    def _send(self, whole, kind, is_cut):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        body = whole[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(whole).hexdigest())
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.end_headers()
        if kind == "weights":
            body = self.server.spoil(body[: 2 * LARGE] if is_cut else body)
            self.server.sent += len(body)
            self.server.starts.append(start)
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(repos):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.asked, server.starts, server.sent = repos, [], [], 0
        server.status, server.faults, server.spoil = None, {}, lambda body: body
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.released = threading.Event()  # ends every stall
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
