"""A loopback web server whose replies can be throttled, cut, stalled or refused."""

import hashlib
import re
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

_CHUNK = 64 << 10


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Fault:
    """What happens to one reply."""

    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None
    stall_after: int | None = None
    then: Callable[[], object] = lambda: None


@dataclass
class Seen:
    method: str
    target: str
    headers: dict[str, str]
    time: float
    port: int
    bytes_sent: int = 0
    body: bytes = b""

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.target).path)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))


class WebServer(ThreadingHTTPServer):
    """Serves what `put` was given. Each GET takes the next of `faults`, if there is one.

    `route` comes before both. It may answer a request in their place, or add headers to theirs.
    """

    request_queue_size = 128

    def __init__(self, certificate: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.files: dict[str, tuple[bytes, str]] = {}
        self.faults: deque[Fault] = deque()
        self.route: Callable[[Seen], Fault | None] = lambda seen: None
        self.seen: list[Seen] = []
        self.bytes_per_second = float("inf")
        self.features = {"head", "ranges", "etag", "length"}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def put(self, name: str, data: bytes) -> str:
        self.files[f"/{name}"] = (data, f'"{hashlib.sha1(data).hexdigest()}"')
        return f"{self.url}/{name}"

    def gets(self) -> list[Seen]:
        return [seen for seen in self.seen if seen.method == "GET"]

    def bytes_sent(self) -> int:
        return sum(seen.bytes_sent for seen in self.seen)

    def server_close(self) -> None:
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: WebServer

    def handle(self) -> None:
        with suppress(OSError):  # Clients may hang up whenever they like.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _next_fault(self) -> Fault:
        if self.command == "HEAD":
            return Fault() if "head" in self.server.features else Fault(status=501)
        return self.server.faults.popleft() if self.server.faults else Fault()

    def _answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, time.monotonic(), self.client_address[1])
        seen.body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.seen.append(seen)
        routed = self.server.route(seen) or Fault()
        fault = routed if routed.status else self._next_fault()
        if fault.status:
            status, headers, body = fault.status, dict(fault.headers), memoryview(fault.body)
        else:
            status, headers, body = self._look_up()
            headers |= routed.headers
        fault.then()
        chunked = not {"length", "hang-up"} & self.server.features
        if chunked:
            headers["Transfer-Encoding"] = "chunked"
        elif "length" in self.server.features:
            headers["Content-Length"] = str(len(body))
        else:
            headers["Connection"] = "close"
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self._send_body(body, fault, chunked, seen)

    do_GET = do_HEAD = do_POST = do_PUT = _answer

    def _look_up(self) -> tuple[int, dict[str, str], memoryview]:
        name = unquote(urlsplit(self.path).path)
        if name not in self.server.files:
            return 404, {}, memoryview(b"")
        data, etag = self.server.files[name]
        headers = {"ETag": etag} if "etag" in self.server.features else {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        same_version = self.headers.get("If-Range", etag) == etag
        if not wanted or not same_version or "ranges" not in self.server.features:
            return 200, headers, memoryview(data)
        first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        if first >= len(data):
            return 416, {"Content-Range": f"bytes */{len(data)}"}, memoryview(b"")
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return 206, headers, memoryview(data)[first : last + 1]

    def _send_body(self, body: memoryview, fault: Fault, chunked: bool, seen: Seen) -> None:
        limit = fault.stall_after if fault.cut_after is None else fault.cut_after
        body = body[:limit]
        for start in range(0, len(body), _CHUNK):
            chunk = body[start : start + _CHUNK]
            seen.bytes_sent += len(chunk)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
            if pause := len(chunk) / self.server.bytes_per_second:
                time.sleep(pause)
        if fault.stall_after is not None:
            self.server.closing.wait()
        if limit is not None:
            self.close_connection = True
        elif chunked:
            self.wfile.write(b"0\r\n\r\n")
