"""The bodies and headers of `wasi:http`, in either direction."""

import io
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from wsgiref.util import is_hop_by_hop

from componentize_py_types import Err
from cotillion_world import clock, http, poll, streams

MOST_AT_ONCE = 65536


def wait(pollable: poll.Pollable, timeout: float | None) -> None:
    with pollable:
        if timeout is None:
            return pollable.block()
        with clock.subscribe_duration(round(timeout * 1e9)) as timer:
            if 0 not in poll.poll([pollable, timer]):
                raise TimeoutError("timed out")


def fields(headers: Iterable[tuple[str, str]]) -> http.Fields:
    """Leaves out those that are the host's to set."""
    own = [(k, v) for k, v in headers if not is_hop_by_hop(k) and k.lower() not in ("host", "proxy-connection")]
    try:
        return http.Fields.from_list([(name.encode().decode(), value.encode("latin-1")) for name, value in own])
    except Err:
        raise ValueError(f"one of these headers is not valid: {', '.join(name for name, _ in own)}") from None


def entries(headers: http.Fields) -> list[tuple[str, str]]:
    with headers:
        return [(name, value.decode("latin-1")) for name, value in headers.entries()]


class Reader(io.RawIOBase):
    def __init__(self, body: http.IncomingBody, timeout: float | None = None):
        handles, self._timeout = ExitStack(), timeout
        self._stream = handles.enter_context(handles.enter_context(body).stream())
        # The collector would free the handles in any order, and a parent that goes before its child traps.
        self._release = weakref.finalize(self, handles.close)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._release.alive:
            raise ValueError("the body has been closed")
        try:
            while not (data := self._stream.read(min(len(buffer), MOST_AT_ONCE))) and len(buffer):
                wait(self._stream.subscribe(), self._timeout)
        except Err as error:
            # Every body ends here. The traceback is in a cycle, which would keep the handler's locals.
            error.with_traceback(None)
            if isinstance(error.value, streams.StreamError_Closed):
                return 0
            raise ConnectionError("the body was cut short") from None
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._release()
        super().close()


class Writer:
    """A body that is closed before it is finished is cut, so that its reader can tell."""

    def __init__(self, body: http.OutgoingBody, timeout: float | None = None):
        self._handles: tuple[http.OutgoingBody, streams.OutputStream] | None = body, body.write()
        self._timeout = timeout

    def write(self, data: bytes) -> None:
        if not self._handles:
            raise ValueError("the body has ended")
        stream, at = self._handles[1], 0
        try:
            while at < len(data):
                if room := stream.check_write():
                    stream.write(data[at : at + room])
                    at += room
                else:
                    wait(stream.subscribe(), self._timeout)
        except Err as error:
            if isinstance(error.value, streams.StreamError_Closed):
                raise BrokenPipeError("the other side has stopped reading") from None
            raise ValueError("the body is longer than its Content-Length") from None

    def close(self, *, is_finished: bool = False) -> None:
        if not self._handles:
            return
        (body, stream), self._handles = self._handles, None
        stream.__exit__(None, None, None)
        if not is_finished:
            body.__exit__(None, None, None)
            return
        try:
            http.OutgoingBody.finish(body, None)
        except Err:
            raise ValueError("the body is shorter than its Content-Length") from None
