"""Serves `wasi:http/incoming-handler` with a WSGI application (PEP 3333)."""

import io
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment

from componentize_py_types import Ok
from cotillion_world import http

from ._bodies import Reader, Writer, entries, fields
from ._errors import describe, log_error

if TYPE_CHECKING:
    from _typeshed import OptExcInfo


def serve(application: WSGIApplication, request: http.IncomingRequest, out: http.ResponseOutparam) -> None:
    with request, Reader(request.consume()) as reader:
        env = environ(request, reader)
        response = Response(out, is_head=env["REQUEST_METHOD"] == "HEAD")
        try:
            respond(application, env, response)
        except ClientLeft:
            pass
        except BaseException as error:
            log_error(describe(error))
        response.abandon()


def respond(application: WSGIApplication, env: WSGIEnvironment, response: "Response") -> None:
    chunks = application(env, response.start)
    try:
        for chunk in chunks:
            response.write(chunk)
        response.finish()
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def environ(request: http.IncomingRequest, body: Reader) -> WSGIEnvironment:
    method, is_secure = request.method(), isinstance(request.scheme(), http.Scheme_Https)
    path, _, query = (request.path_with_query() or "/").partition("?")
    authority = request.authority() or "localhost"
    name, _, port = authority.rpartition(":")
    if not port.isdigit():
        name, port = authority, "443" if is_secure else "80"
    env: WSGIEnvironment = {
        "REQUEST_METHOD": method.value
        if isinstance(method, http.Method_Other)
        else type(method).__name__.removeprefix("Method_").upper(),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path.encode(), "latin-1"),
        "QUERY_STRING": query.encode().decode("latin-1"),
        "SERVER_NAME": name,
        "SERVER_PORT": port,
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if is_secure else "http",
        "wsgi.input": io.BufferedReader(body),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for header, value in entries(request.headers()):
        # WSGI would give `X_User` the key of `X-User`, which a proxy may have vouched for.
        if "_" in header:
            continue
        key = header.upper().replace("-", "_")
        key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
        separator = "; " if key == "HTTP_COOKIE" else ", "
        env[key] = env[key] + separator + value if key in env else value
    env["HTTP_HOST"], env["REMOTE_ADDR"] = authority, env.get("HTTP_COTILLION_CLIENT_ADDRESS", "")
    return env


class ClientLeft(BrokenPipeError):
    pass


class Response:
    """Holds the head back until there is a byte to send, so that an error can still be a 500."""

    def __init__(self, out: http.ResponseOutparam, *, is_head: bool):
        self._out, self._has_body = out, not is_head
        self._head: tuple[int, http.Fields] | None = None
        self._body: Writer | None = None

    def start(
        self, status: str, headers: list[tuple[str, str]], exc_info: "OptExcInfo | None" = None
    ) -> Callable[[bytes], None]:
        if self._body and exc_info and exc_info[1]:
            raise exc_info[1]
        if not 200 <= (code := int(status[:3])) < 600:
            raise ValueError(f"{status} is not the status of a response")
        self._head = code, fields(headers)
        return self.write

    def write(self, data: bytes) -> None:
        if not isinstance(data, bytes):
            raise TypeError(f"a WSGI application must yield bytes, not {type(data).__name__}")
        if data and (body := self._send_head()) and self._has_body:
            try:
                body.write(data)
            except BrokenPipeError:
                raise ClientLeft from None

    def finish(self) -> None:
        body = self._send_head()
        # The Content-Length of a response with no body is that of the body that it stands for.
        with suppress(*[] if self._has_body else [ValueError]):
            body.close(is_finished=True)

    def abandon(self) -> None:
        """If it is not finished: answers 500 or, once the head is out, cuts the body."""
        if self._body:
            self._body.close()
        else:
            self._head = 500, fields([])
            self.finish()

    def _send_head(self) -> Writer:
        if not self._body:
            if not self._head:
                raise RuntimeError("the WSGI application did not call start_response")
            status, headers = self._head
            response = http.OutgoingResponse(headers)
            response.set_status_code(status)
            self._body, self._has_body = Writer(response.body()), self._has_body and status not in (204, 304)
            http.ResponseOutparam.set(self._out, Ok(response))
        return self._body
