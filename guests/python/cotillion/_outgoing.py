"""One outgoing request, over `wasi:http`. The host makes the connection, and any TLS."""

import socket
from collections.abc import Iterable
from contextlib import suppress

from componentize_py_types import Err, Ok
from cotillion_world import http, outgoing

from ._bodies import Reader, Writer, entries, fields, wait

Headers = list[tuple[str, str]]

ERRORS: dict[str, type[OSError]] = {
    "ConnectionRefused": ConnectionRefusedError,
    "ConnectionTimeout": TimeoutError,
    "DnsError": socket.gaierror,
    "HttpRequestDenied": PermissionError,
}


def send(
    method: str, origin: str, target: str, headers: Headers, body: Iterable[bytes] | None, timeout: float | None
) -> tuple[int, Headers, Reader]:
    """`timeout` is for each wait, as a socket's is."""
    scheme, _, authority = origin.partition("://")
    if any(name.lower() == "host" and not authority.lower().startswith(it.lower()) for name, it in headers):
        raise ValueError("a component cannot send a Host header that differs from the URL's host")
    request = http.OutgoingRequest(fields(headers))
    writer = None if body is None else Writer(request.body(), timeout)
    try:
        request.set_method(http.Method_Other(method))
        request.set_scheme(http.Scheme_Https() if scheme == "https" else http.Scheme_Http())
        request.set_authority(authority)
        request.set_path_with_query(target)
        with outgoing.handle(request, None) as future:
            # If the server has answered or failed already, that is the outcome.
            with suppress(BrokenPipeError):
                if writer and body is not None:
                    for chunk in body:
                        writer.write(bytes(chunk))
                    writer.close(is_finished=True)
            wait(future.subscribe(), timeout)
            outcome = future.get()
        assert isinstance(outcome, Ok), "it is ready, and is taken once"
        if isinstance(outcome.value, Err):
            raise outcome.value
    except Err as error:
        code = type(error.value).__name__.removeprefix("ErrorCode_") if error.value else "InvalidRequest"
        raise ERRORS.get(code, ConnectionError)(f"the request to {origin} failed: {code}") from None
    finally:
        if writer:
            writer.close()
    with outcome.value.value as response:
        return response.status(), entries(response.headers()), Reader(response.consume(), timeout)
