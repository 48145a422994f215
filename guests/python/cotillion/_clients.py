"""Sends the requests of `urllib`, `requests` and `httpx` through the host, since this Python has no `ssl`."""

import http.client
import io
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import IO, Any

from . import _ssl_stand_in
from ._bodies import MOST_AT_ONCE, Reader
from ._outgoing import send

# The origins that `allow.connect` has turned out to cover, and `allow.http` not.
over_sockets: set[str] = set()


class Exchange:
    """Stands in for the socket of one request: it takes that as HTTP/1.1 text, and gives the response as such."""

    def __init__(self, scheme: str, connection: http.client.HTTPConnection):
        self._address, self._sent = (connection.host, connection.port), io.BytesIO()
        host = f"[{connection.host}]" if ":" in connection.host else connection.host.encode("idna").decode()
        port = "" if connection.port == connection.default_port else f":{connection.port}"
        self._origin, self._response = f"{scheme}://{host}{port}", list[IO[bytes] | TimeoutError]()
        self.sendall = self._sent.write
        self.settimeout(connection.timeout)

    def settimeout(self, timeout: object) -> None:
        self._timeout = timeout if isinstance(timeout, int | float) else socket.getdefaulttimeout()

    def close(self) -> None:
        pass

    def complete(self) -> None:
        """Makes the request. A timeout is kept until the response is asked for, where a socket would have it."""
        try:
            self._response = self._response or [self._exchange()]
        except TimeoutError as error:
            self._response = [error]

    def makefile(self, mode: str) -> IO[bytes]:
        self.complete()
        if isinstance(response := self._response.pop(), TimeoutError):
            raise response
        return response

    def _exchange(self) -> IO[bytes]:
        if self._origin in over_sockets:
            return self._over_socket()
        self._sent.seek(0)
        method, target, _ = self._sent.readline().decode("latin-1").split(" ")
        message = http.client.parse_headers(self._sent)
        body = list(chunks(self._sent)) if message["transfer-encoding"] else [self._sent.read()]
        try:
            status, headers, reader = send(
                method, self._origin, target, list(message.items()), body if any(body) else None, self._timeout
            )
        except PermissionError:
            if self._origin.startswith("https"):
                raise
            return self._over_socket()
        # In HTTP/1.0 a body with no length runs to the end, and the connection is not used again.
        lines = [f"HTTP/1.0 {status} {http.client.responses.get(status, '')}", *map(": ".join, headers), "", ""]
        return io.BufferedReader(Prefixed("\r\n".join(lines).encode("latin-1"), reader))

    def _over_socket(self) -> IO[bytes]:
        with socket.create_connection(self._address, self._timeout) as connection:
            over_sockets.add(self._origin)
            connection.sendall(self._sent.getvalue().replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            return connection.makefile("rb")


def chunks(body: IO[bytes]) -> Iterator[bytes]:
    while size := int(body.readline(), 16):
        yield body.read(size + 2)[:size]


class Prefixed(io.RawIOBase):
    def __init__(self, head: bytes, body: Reader):
        self._head, self._body = io.BytesIO(head), body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._head.readinto(buffer) or self._body.readinto(buffer)

    def close(self) -> None:
        self._body.close()
        super().close()


def connection_class(base: Any, scheme: str) -> Any:
    class Connection(base):  # type: ignore[misc]
        default_port = 443 if scheme == "https" else 80
        is_verified, is_connected = True, False

        def __init__(self, host: str, port: int | None = None, *timeout: Any, **options: Any):
            if options.get("cert_file"):
                raise NotImplementedError("a component cannot send a client certificate")
            super().__init__(host, port, *timeout[:1], **{key: options[key] for key in options.keys() & {"timeout"}})

        def connect(self) -> None:
            self.sock = Exchange(scheme, self)

        def request(self, *args: Any, **kwargs: Any) -> None:
            super().request(*args, **kwargs)
            # `urllib` takes only an error here for a failure to connect.
            if base is standard_connection:
                self.sock.complete()

    return Connection


standard_connection = http.client.HTTPConnection


def install() -> None:
    if find_spec("urllib3"):
        urllib3 = import_module("urllib3")
        for pool in (urllib3.HTTPConnectionPool, urllib3.HTTPSConnectionPool):
            pool.ConnectionCls = connection_class(urllib3.connection.HTTPConnection, pool.scheme)
    for scheme in ("http", "https"):
        setattr(http.client, f"{scheme.upper()}Connection", connection_class(standard_connection, scheme))
    # It looks for `HTTPSConnection` as it loads, and then for `ssl`.
    setattr(http.client, "_create_https_context", lambda _: None)  # noqa: B010
    if find_spec("httpx"):
        install_httpx(import_module("httpx"))
    # These have found no `ssl` by now, and do without.
    if find_spec("requests"):
        import_module("requests")
    sys.modules["ssl"] = _ssl_stand_in


def install_httpx(httpx: Any) -> None:
    @contextmanager
    def own_errors(otherwise: type[Exception]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise (httpx.ReadTimeout if isinstance(error, TimeoutError) else otherwise)(str(error)) from error

    class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, reader: Reader):
            self.read, self.close = reader.read, reader.close

        def __iter__(self) -> Iterator[bytes]:
            with own_errors(httpx.ReadError):
                yield from iter(lambda: self.read(MOST_AT_ONCE), b"")

        async def __aiter__(self) -> Any:
            for chunk in self:
                yield chunk

    class Transport(httpx.BaseTransport, httpx.AsyncBaseTransport):  # type: ignore[misc]
        def __init__(self, *_: object, **__: object):
            pass

        def handle_request(self, request: Any) -> Any:
            url, content, timeout = request.url, request.read(), request.extensions.get("timeout", {}).get("read")
            origin, target = f"{url.scheme}://{url.netloc.decode()}", url.raw_path.decode()
            sent = [(name.decode(), value.decode("latin-1")) for name, value in request.headers.raw]
            with own_errors(httpx.ConnectError):
                status, headers, reader = send(
                    request.method, origin, target, sent, [content] if content else None, timeout
                )
            received = [(name.encode(), value.encode("latin-1")) for name, value in headers]
            return httpx.Response(status, headers=received, stream=Stream(reader))

        async def handle_async_request(self, request: Any) -> Any:
            await request.aread()
            return self.handle_request(request)

    for module in (httpx, httpx._client):
        module.HTTPTransport = module.AsyncHTTPTransport = Transport
