"""Serves `wasi:http/incoming-handler` with a WSGI application (PEP 3333)."""

import io
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment
from wsgiref.util import is_hop_by_hop

from componentize_py_types import Err, Ok
from wit_world.imports import http_types as http
from wit_world.imports.streams import OutputStream, StreamError_Closed

from ._errors import describe
from ._exports import Export

if TYPE_CHECKING:
    from _typeshed import OptExcInfo

# The most that `blocking-write-and-flush` takes.
WRITE_SIZE = 4096


class IncomingHandler(Export):
    def handle(self, request: http.IncomingRequest, response_out: http.ResponseOutparam) -> None:
        assert self.component._http is not None, "checked when the component was built"
        response = Response(response_out)
        with request, request.consume() as body, RequestBody(body) as reader:
            try:
                respond(self.component._http, environ(request, reader), response)
            except Exception as error:
                print(describe(error), file=sys.stderr)
                response.fail()


def respond(application: WSGIApplication, env: WSGIEnvironment, response: "Response") -> None:
    chunks = application(env, response.start)
    try:
        for chunk in chunks:
            response.write(chunk)
        response.finish()
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


class RequestBody(io.RawIOBase):
    def __init__(self, body: http.IncomingBody):
        self._stream = body.stream()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = b""
        try:
            while len(buffer) and not data:
                data = self._stream.blocking_read(len(buffer))
        except Err as error:
            if not isinstance(error.value, StreamError_Closed):
                raise ConnectionError("the request's body was cut short") from None
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            self._stream.__exit__(None, None, None)
        super().close()


def environ(request: http.IncomingRequest, body: RequestBody) -> WSGIEnvironment:
    method = request.method()
    path, _, query = (request.path_with_query() or "/").partition("?")
    authority = request.authority() or "localhost"
    name, _, port = authority.rpartition(":")
    if not port.isdigit():
        name, port = authority, "80"
    env: WSGIEnvironment = {
        "REQUEST_METHOD": method.value
        if isinstance(method, http.Method_Other)
        else type(method).__name__.removeprefix("Method_").upper(),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "SERVER_NAME": name,
        "SERVER_PORT": port,
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BufferedReader(body),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    with request.headers() as headers:
        for header, raw in headers.entries():
            # WSGI would give `X_User` the key of `X-User`, which a proxy may have vouched for.
            if "_" in header:
                continue
            key = header.upper().replace("-", "_")
            key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
            value = raw.decode("latin-1")
            separator = "; " if key == "HTTP_COOKIE" else ", "
            env[key] = env[key] + separator + value if key in env else value
    env["HTTP_HOST"] = authority
    return env


class Response:
    """Holds the head back until there is a byte to send, so that an error can still be a 500."""

    def __init__(self, out: http.ResponseOutparam):
        self._out = out
        self._head: tuple[int, list[tuple[str, bytes]]] | None = None
        self._sent: tuple[http.OutgoingBody, OutputStream] | None = None

    def start(
        self, status: str, headers: list[tuple[str, str]], exc_info: "OptExcInfo | None" = None
    ) -> Callable[[bytes], None]:
        if self._sent and exc_info and exc_info[1]:
            raise exc_info[1]
        fields = [(k, v.encode("latin-1")) for k, v in headers if not is_hop_by_hop(k)]
        self._head = int(status[:3]), fields
        return self.write

    def write(self, data: bytes) -> None:
        if not isinstance(data, bytes):
            raise TypeError(f"a WSGI application must yield bytes, not {type(data).__name__}")
        for at in range(0, len(data), WRITE_SIZE):
            _, stream = self._send_head()
            stream.blocking_write_and_flush(data[at : at + WRITE_SIZE])

    def finish(self) -> None:
        body, stream = self._send_head()
        stream.__exit__(None, None, None)
        http.OutgoingBody.finish(body, None)

    def fail(self) -> None:
        """Answers 500 or, once the head is out, leaves the body visibly unfinished."""
        if self._sent:
            body, stream = self._sent
            stream.__exit__(None, None, None)
            body.__exit__(None, None, None)
        else:
            self._head = 500, []
            self.finish()

    def _send_head(self) -> tuple[http.OutgoingBody, OutputStream]:
        if not self._sent:
            if not self._head:
                raise RuntimeError("the WSGI application did not call start_response")
            status, fields = self._head
            response = http.OutgoingResponse(http.Fields.from_list(fields))
            response.set_status_code(status)
            body = response.body()
            http.ResponseOutparam.set(self._out, Ok(response))
            self._sent = body, body.write()
        return self._sent
