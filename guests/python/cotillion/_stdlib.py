"""Fills the gaps that WASI leaves in the standard library."""

import asyncio
import hashlib
import hmac
import json
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import accumulate
from typing import Any, NoReturn

import cotillion_world
from cotillion_world import NATIVE

from ._errors import unicode
from ._files import opened

real_emit, real_temporary_file = logging.StreamHandler.emit, tempfile.TemporaryFile
real_expanduser, real_raw_decode = os.path.expanduser, json.JSONDecoder.raw_decode

NOT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.?)*+"?|[^][{}"]++)++', re.DOTALL)
DEPTHS = {"[": 1, "{": 1, "]": -1, "}": -1}


class Loop(asyncio.BaseEventLoop):
    """Tasks and timers, with no sockets and no threads."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, timeout: float | None) -> list[None]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and a component has nothing that could wake one")
        time.sleep(timeout)
        return []

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        async def run() -> object:
            return func(*args)

        return self.create_task(run())


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """RFC 8018, section 5.2."""
    if iterations < 1 or (dklen is not None and dklen < 1):
        raise ValueError("the iterations and the key's length must be greater than 0")
    password, size = bytes(password), hashlib.new(hash_name).digest_size
    key = b""
    while len(key) < (dklen or size):
        digest, block = bytes(salt) + (len(key) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            digest = hmac.digest(password, digest, hash_name)
            block ^= int.from_bytes(digest)
        key += block.to_bytes(size)
    return key[:dklen]


def scrypt(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError("a component's Python has no OpenSSL, and so no scrypt; it has pbkdf2_hmac")


def temporary_file(mode: str = "w+b", *args: Any, **options: Any) -> Any:
    """It is in memory, unless it is given a folder."""
    if options.get("dir"):
        return real_temporary_file(mode, *args, **options)
    options |= zip(("buffering", "encoding", "newline"), args, strict=False)
    return opened(b"", None, mode, *map(options.get, ("encoding", "errors", "newline")))


def expanduser(path: Any) -> Any:
    """Packages look for their settings at home, and `pathlib` raises if there is none."""
    path = real_expanduser(path)
    return re.sub(r"^~(?=/|$)", "/nonexistent", path) if isinstance(path, str) else path


def emit(self: "logging.StreamHandler[Any]", record: logging.LogRecord) -> None:
    """What would go to the console becomes one entry in the host's log, with its level."""
    # Flask's handler has a proxy for its stream.
    if self.stream not in (sys.stdout, sys.stderr):
        return real_emit(self, record)
    try:
        host = cotillion_world.logging
        host.log(host.Level(min(record.levelno // 10, 5)), "", unicode(self.format(record)))
    except Exception:
        self.handleError(record)


def raw_decode(self: json.JSONDecoder, s: str, idx: int = 0) -> tuple[Any, int]:
    """The C scanner would use up the host's stack before Python noticed, and any client can send such a text."""
    limit = sys.getrecursionlimit()
    if s.count("[", idx) + s.count("{", idx) > limit:
        brackets = NOT_BRACKETS.sub("", s[idx:])
        if max(accumulate(map(DEPTHS.__getitem__, brackets)), default=0) > limit:
            raise RecursionError("maximum recursion depth exceeded while decoding JSON")
    return real_raw_decode(self, s, idx)


class NativeCode:
    """A finder. A package that can do without its native module catches the error."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name in NATIVE:
            package = name.partition(".")[0]
            message = f"the package {package} has native code ({name}), which cannot run in a component"
            raise ModuleNotFoundError(f"{message}: use a package that is pure Python", name=name)


def install() -> None:
    sys.meta_path.insert(0, NativeCode)
    # For async exports, componentize-py leaves a loop running for ever, beside which `asyncio.run` refuses to.
    if not cotillion_world.WORLD["is_async"]:
        import_module("componentize_py_async_support")
        asyncio.events._set_running_loop(None)
        asyncio.set_event_loop(Loop())
    for module, name, value in (
        (asyncio, "new_event_loop", Loop),
        (asyncio.events, "new_event_loop", Loop),
        (hashlib, "pbkdf2_hmac", pbkdf2_hmac),
        (hashlib, "scrypt", scrypt),
        (json.JSONDecoder, "raw_decode", raw_decode),
        (os.path, "expanduser", expanduser),
        (tempfile, "TemporaryFile", temporary_file),
    ):
        setattr(module, name, value)


def end_build() -> None:
    """The host's log cannot be reached before this, and no file can be written after it."""
    setattr(logging.StreamHandler, "emit", emit)  # noqa: B010
    sys.dont_write_bytecode = True
